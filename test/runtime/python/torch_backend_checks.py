"""torch.compile(backend="graphc") against eager PyTorch. It needs no pytest."""

import copy
import gc
import subprocess
import sys
import tempfile
import unittest
import unittest.mock
import warnings
from pathlib import Path

import torch
import transformers
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import graphc
from graphc.torch_backend import EagerWarning, PackingWarning, _packing, _region, compiled_models
from graphc.torch_backend._dump import Dump
from graphc.torch_backend._partition import Partition
from graphc.torch_backend._support import choose_device, find_eager_nodes

CLOSE = {"rtol": 1e-4, "atol": 1e-4}


@torch.library.custom_op("checks::triple", mutates_args=())
def triple(x: torch.Tensor) -> torch.Tensor:
    return x * 3


triple.register_fake(torch.empty_like)


class Compared(unittest.TestCase):
    def setUp(self):
        torch.compiler.reset()
        torch.manual_seed(0)
        self.caught = self.enterContext(warnings.catch_warnings(record=True))
        warnings.simplefilter("always", EagerWarning)
        self.earlier = compiled_models()

    def eager_warnings(self):
        return [str(each.message) for each in self.caught if each.category is EagerWarning]

    def models(self):
        return [model for model in compiled_models() if model not in self.earlier]

    def compare(self, function, *arguments, compiled=None, **tolerances):
        compiled = compiled or torch.compile(function, backend="graphc")
        with torch.no_grad():
            assert_close(compiled(*arguments), function(*arguments), **(tolerances or CLOSE))


class Backend(Compared):
    def test_a_language_model_with_graph_breaks_and_changing_shapes(self):
        sizes = {"hidden_size": 32, "intermediate_size": 64, "vocab_size": 99}
        heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "num_hidden_layers": 2}
        model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes, **heads)).eval()

        def logits(tokens, mask):
            hidden = model.model(tokens, attention_mask=mask).last_hidden_state
            if hidden.abs().sum() > 0:  # Python needs the value, so the graph breaks.
                hidden = hidden * 2
            return model.lm_head(hidden)

        compiled = torch.compile(logits, backend="graphc")
        counts = []
        for batch, length in [(2, 5), (3, 9), (4, 17), (2, 3), (2, 5)]:
            mask = torch.ones(batch, length, dtype=torch.int64)
            mask[0, -1] = 0
            self.compare(logits, torch.randint(99, (batch, length)), mask, compiled=compiled)
            counts.append(len(self.models()))
        # Dynamo traces the first shapes as they are, and the second as symbols, which serve all.
        self.assertGreaterEqual(counts[0], 2)
        self.assertEqual(counts[1:], [counts[1]] * 4)
        self.assertEqual(self.eager_warnings(), [])

    def test_generation_with_a_growing_cache(self):
        config = transformers.GPT2Config(n_embd=32, n_layer=2, n_head=2, initializer_range=0.5)
        model = transformers.GPT2LMHeadModel(config).eval()
        options = {"max_new_tokens": 8, "do_sample": False, "pad_token_id": 0}
        prompt = torch.tensor([[5, 6, 7]])
        expected = model.generate(prompt, **options)
        model.forward = torch.compile(model.forward, backend="graphc")
        assert_close(model.generate(prompt, **options), expected)
        self.assertTrue(1 <= len(self.models()) <= 3)
        self.assertEqual(self.eager_warnings(), [])

    def test_equal_graphs_compile_once_and_see_new_weights(self):
        layers = [nn.Linear(8, 8) for _ in range(2)]

        def function(x):
            x = layers[0](x).relu()
            torch._dynamo.graph_break()
            return layers[1](x).relu()

        self.compare(function, torch.randn(3, 8))
        layers[1].weight.data.mul_(-2)
        self.compare(function, torch.randn(3, 8))
        self.assertEqual(len(self.models()), 1)

    def test_unknown_operators_run_eagerly_with_one_warning(self):
        def function(x):
            y = triple(x.sin() + 1)
            return (torch.linalg.matrix_exp(y.cos()) @ triple(x).cos()).tanh()

        for size in (3, 4):
            self.compare(function, torch.rand(size, size))
        (warning,) = self.eager_warnings()
        self.assertIn("checks.triple.default", warning)
        self.assertIn("aten.linalg_matrix_exp", warning)
        self.assertTrue(self.models())

    def test_random_numbers_follow_pytorchs_seed(self):
        def function(x):
            return torch.rand_like(x.exp()) * x - torch.randn(4)

        results = []
        for each in (function, torch.compile(function, backend="graphc")):
            torch.manual_seed(1)
            results.append(each(torch.ones(4)))
        assert_close(*results)

    def test_results_alias_and_have_strides_as_in_eager_mode(self):
        def function(x, cache):
            cache[:, 1] += x[0, :, 0]
            y = x * 2
            return y, y[1].t(), x[..., 1:], y.sum(0)

        x = torch.randn(4, 3, 2).permute(2, 0, 1)
        caches = [torch.ones(4, 3) for _ in range(2)]
        results = torch.compile(function, backend="graphc")(x, caches[0])
        assert_close(results[:3], function(x, caches[1])[:3], check_stride=True)
        assert_close(*caches)
        results[0].zero_()
        self.assertFalse(results[1].any())
        self.assertEqual(results[2].data_ptr(), x[..., 1:].data_ptr())

    def test_python_numbers_that_change(self):
        def function(x, count, scale):
            return x[: x.shape[0] // 2].sum(0) * scale + torch.arange(count + 5).sum() + count

        compiled = torch.compile(function, backend="graphc", dynamic=True)
        for rows, count, scale in [(6, 3, 0.5), (9, -2, 1.5), (4, 0, -2.0), (7, 11, 0.25)]:
            self.compare(function, torch.randn(rows, 3), count, scale, compiled=compiled)

    def test_control_flow_and_sizes_that_depend_on_data(self):
        def function(x):
            y = torch.cond(x.sum() > 0, torch.sin, torch.cos, (x * 2,))
            return y[y > 0].exp() * y.max().item(), (y + 1).argmax().item()

        captures = {"capture_scalar_outputs": True, "capture_dynamic_output_shape_ops": True}
        with torch._dynamo.config.patch(**captures):
            compiled = torch.compile(function, backend="graphc", fullgraph=True)
            for x in (torch.rand(6), -torch.rand(6) * 3, torch.full((6,), -1.5)):
                self.compare(function, x, compiled=compiled)
        self.assertEqual(self.eager_warnings(), ["graphc leaves these to eager PyTorch: cond"])

    def test_a_node_that_graphc_refuses_runs_eagerly(self):
        def function(x):
            outputs, mean, _ = torch.ops.aten.native_layer_norm(x.exp(), [4], None, None, 1e-5)
            return outputs * mean, torch.ops.aten.log_sigmoid_forward(outputs)[1].abs() >= 0

        self.compare(function, torch.rand(3, 4))
        (warning,) = self.eager_warnings()
        self.assertRegex(warning, r"PyTorch: aten.log_sigmoid_forward.default \(only a backward")
        self.assertEqual(warning.count("aten."), 1)

    def test_bfloat16(self):
        x = torch.randn(4, 8, dtype=torch.bfloat16)
        self.compare(nn.Linear(8, 8).bfloat16(), x, rtol=2e-2, atol=2e-2)
        self.assertEqual(len(self.models()), 1)

    def test_a_training_step(self):
        model = nn.Sequential(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.GELU(), nn.Linear(4, 3))
        twin, x = copy.deepcopy(model), torch.randn(2, 2, 6, 6)
        model(x).square().sum().backward()
        torch.compile(twin, backend="graphc")(x).square().sum().backward()
        assert_close(twin.state_dict(), model.state_dict(), **CLOSE)
        assert_close(*([p.grad for p in each.parameters()] for each in (twin, model)), **CLOSE)

    def test_the_cuda_kernels_on_the_simulator(self):
        model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU()).eval()
        x = torch.randn(2, 3, 6, 6).to(memory_format=torch.channels_last)
        options = {"simulate": True, "precision": "fp16"}
        compiled = torch.compile(model, backend="graphc", options=options)
        self.compare(model, x, compiled=compiled, rtol=0, atol=1e-2, check_stride=True)
        self.assertEqual([each.device for each in self.models()], ["sim"])

    def test_the_attention_operators_of_cuda_tensors_compile(self):
        """No GPU is needed to trace them, with fake tensors, or to compile them."""
        aten = torch.ops.aten

        def function(x):
            x = aten._scaled_dot_product_flash_attention(x, x, x, 0.0, True)[0]
            x = aten._scaled_dot_product_efficient_attention(x, x, x, None, False)[0]
            return aten._scaled_dot_product_cudnn_attention(x, x, x, None, False)[0]

        with FakeTensorMode():
            module = make_fx(function)(torch.empty(1, 2, 8, 16, dtype=torch.half, device="cuda"))
        module.graph.eliminate_dead_code()
        device = choose_device(module.graph)
        self.assertEqual((device.type, find_eager_nodes(module.graph, device)), ("cuda", {}))
        (region,) = Partition(module, {}).regions
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (folder / "graph.txt").write_text(Dump(region).text)
        graphc.compile(folder / "graph.txt", folder / "out", options=["--emit-only"])

    def test_cuda_tensors_take_pytorchs_precision_however_it_was_set(self):
        # A process for each, since PyTorch remembers which way was used.
        script = """if True:
            import torch, unittest.mock
            from torch.fx.experimental.proxy_tensor import make_fx
            from graphc.torch_backend import _partition, _region
            {}
            with torch._subclasses.FakeTensorMode():
                module = make_fx(lambda x: x @ x)(torch.empty(4, 4, device="cuda"))
            (region,) = _partition.Partition(module, {{}}).regions
            with unittest.mock.patch.object(_region, "_build") as build:
                _region.compile_region(region, torch.device("cuda"), _region.Settings())
            print(build.call_args.args[2].precision)"""
        for setting, expected in {
            "": "fp32",
            "torch.backends.fp32_precision = 'tf32'": "tf32",
            "torch.backends.cuda.matmul.fp32_precision = 'ieee'": "fp32",
            "torch.set_float32_matmul_precision('high')": "tf32",
        }.items():
            command = [sys.executable, "-c", script.format(setting)]
            self.assertEqual(subprocess.check_output(command, text=True).strip(), expected)

    def test_a_wrong_option_is_named(self):
        with self.assertRaisesRegex(Exception, "options are precision, simulate, pack, not 'fast'"):
            torch.compile(lambda x: x + 1, backend="graphc", options={"fast": True})(torch.ones(1))


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv2d(8, 16, 3).to(memory_format=torch.channels_last)
        self.norm = nn.BatchNorm2d(16)
        self.head = nn.Linear(256, 300)
        self.eval()

    def forward(self, x):
        return self.head(self.norm(self.convolution(x)).relu().flatten(1))


class Packing(Compared):
    def setUp(self):
        super().setUp()
        self.builds = self.enterContext(
            unittest.mock.patch.object(_region, "_build", wraps=_region._build)
        )
        self.net, self.x = Network(), torch.randn(2, 8, 6, 6)
        self.compiled = torch.compile(lambda net, x: net(x), backend="graphc")

    def call(self, net=None, times=1):
        """Counts the inputs of the model that ran last: 1 if it packs all weights, 9 if none."""
        net = net or self.net
        run = graphc.Session.run_on_device
        with unittest.mock.patch.object(
            graphc.Session, "run_on_device", autospec=True, side_effect=run
        ) as runs:
            for _ in range(times):
                self.compare(lambda net, x: net(x), net, self.x, compiled=self.compiled)
        count = len(runs.call_args.args[1])
        runs.reset_mock()
        return count

    def test_every_kind_of_change_shows_in_the_next_call(self):
        net = self.net
        array = net.head.weight.detach().numpy()  # made before graphc sees the weight

        def through_numpy():
            array[150] += 1

        def swap_rows():
            net.head.weight.data[[100, 200]] = net.head.weight.data[[200, 100]]

        changes = [
            through_numpy,
            swap_rows,
            lambda: net.norm.running_var.data.mul_(2),
            lambda: net.convolution.weight.detach().neg_(),
            lambda: net.load_state_dict(Network().state_dict()),
            lambda: setattr(net.head, "bias", nn.Parameter(torch.randn(300))),
            lambda: setattr(net.head.weight, "data", torch.randn(300, 256) / 16),
        ]
        self.assertEqual((self.call(), self.builds.call_count), (1, 1))
        with unittest.mock.patch.object(_packing, "_CALLS_THAT_REPAY_PACKING", 0):
            for change in changes:
                change()
                self.assertEqual([self.call() for _ in range(4)], [9, 9, 1, 1])

    def test_the_same_bytes_in_another_layout_are_a_change(self):
        self.assertEqual(self.call(), 1)
        weight = self.net.head.weight
        weight.data = weight.data.view(256, 300).t()
        self.call(times=4)
        weight.data = torch.randn(1, 256).expand(300, 256)
        self.call(times=4)

    def test_instances_that_share_a_graph_each_have_their_own(self):
        other = Network()
        other.head.weight.share_memory_()
        counts = [self.call(net) for _ in range(3) for net in (self.net, other)]
        self.assertEqual(counts, [1, 9, 1, 9, 1, 1])
        other.head.weight.data[150] += 1
        self.assertEqual([self.call(other), self.call()], [9, 1])
        self.builds.reset_mock()
        held = len(self.models())
        self.net.head.weight = nn.Parameter(torch.randn(300, 256))
        gc.collect()
        self.assertEqual(len(self.models()), held - 1)

    def test_weights_that_keep_changing_stay_inputs(self):
        for weight, inputs in [(self.net.head.bias, 2), (self.net.head.weight, 9)]:
            for _ in range(45):
                weight.data += 0.01
                last = self.call()
            packings = sum(bool(call.args[3]) for call in self.builds.call_args_list)
            self.assertEqual((last, packings), (inputs, 2))

    def test_without_memory_or_without_the_option_nothing_is_packed(self):
        with unittest.mock.patch.object(_packing, "spare_memory", return_value=500_000):
            self.assertEqual(self.call(times=4), 9)
        self.assertEqual([each.category for each in self.caught].count(PackingWarning), 1)
        self.compiled = torch.compile(
            lambda net, x: net(x), backend="graphc", options={"pack": False}
        )
        self.assertEqual(self.call(times=4), 9)


if __name__ == "__main__":
    unittest.main()
