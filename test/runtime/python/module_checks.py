"""graphc.compile of PyTorch's modules. It needs no pytest."""

import tempfile
import unittest

import torch
from torch import nn
from torch.testing import assert_close

import graphc


class Modules(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)
        self.module = nn.Sequential(nn.Linear(4, 3), nn.GELU()).eval()
        self.x = torch.randn(2, 4)

    def loaded(self, module, **keywords):
        folder = self.enterContext(tempfile.TemporaryDirectory())
        model = graphc.load(graphc.compile(module, folder, target="cpu", **keywords))

        def run(*args):
            tensors = [each.detach() for each in args if torch.is_tensor(each)]
            outputs = model.run(dict(zip(model.inputs, tensors, strict=True)))
            return [torch.from_numpy(output) for output in outputs.values()]

        return run

    def test_modules_are_exported(self):
        for module, inputs in [
            (self.module, self.x),
            (torch.fx.symbolic_trace(self.module), (self.x,)),
            (torch.compile(self.module, backend="eager"), {"input": self.x}),
        ]:
            assert_close(
                self.loaded(module, example_inputs=inputs)(-self.x), [self.module(-self.x)]
            )

    def test_sizes_may_vary(self):
        shapes = ({0: torch.export.Dim("batch")},)
        run = self.loaded(self.module, example_inputs=(self.x,), dynamic_shapes=shapes)
        x = torch.randn(5, 4)
        assert_close(run(x), [self.module(x)])

    def test_a_backend_can_compile_what_it_is_handed(self):
        def backend(graph, inputs):
            return self.loaded(graph, example_inputs=inputs)

        compiled = torch.compile(self.module, backend=backend, dynamic=True, fullgraph=True)
        for x in (self.x, torch.randn(5, 4)):
            assert_close(compiled(x), self.module(x))

    def test_mistakes_are_named(self):
        for model, inputs, message in [
            (self.module, None, "pass example_inputs"),
            (self.module, torch.ones(2, 5), "cannot trace the module"),
            ("model.onnx", self.x, "go with one torch.nn.Module"),
        ]:
            with self.assertRaisesRegex(graphc.InputError, message):
                self.loaded(model, example_inputs=inputs)


if __name__ == "__main__":
    unittest.main()
