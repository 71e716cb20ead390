"""What the backend adds to a configuration, and what it refuses."""

import pytest

from support.served_models import encode, tokens
from support.tool import assert_close
from support.triton import RefusalError, serving

pytestmark = pytest.mark.slow


def ports(config):
    return {
        one["name"]: (one["data_type"], one["dims"]) for one in config["input"] + config["output"]
    }


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_naming_the_backend_is_enough(server, serve, target):
    model = serve("encoder", target, instances="")
    config = server.ask(f"models/{model}/config")
    assert config["max_batch_size"] == 0
    assert ports(config) == {
        "ids": ("TYPE_INT64", [-1, -1]),
        "hidden": ("TYPE_FP32", [-1, -1, 32]),
        "score": ("TYPE_FP32", [-1]),
    }
    ids = tokens(0, 2, 3)
    reply = server.client().infer(model, {"ids": ids})
    assert_close([reply.outputs["hidden"]], [encode(ids)["hidden"]], 1e-4)


def test_what_the_user_wrote_stays(server, serve):
    written = """max_batch_size: 4
        input [{ name: "ids" dims: [2, 3] reshape { shape: [6] } }]
        output [{ name: "score" dims: [1] reshape { shape: [] } }]"""
    model = serve("encoder", config=written)
    config = server.ask(f"models/{model}/config")
    assert ports(config) == {"ids": ("TYPE_INT64", [2, 3]), "score": ("TYPE_FP32", [1])}
    ids = tokens(0, 3, 6)
    reply = server.client().infer(model, {"ids": ids.reshape(3, 2, 3)})
    assert_close(list(reply.outputs.values()), [encode(ids)["score"][:, None]], 1e-4)


def test_dynamic_batching_alone_gets_the_servers_default_size(server, serve):
    config = server.ask(f"models/{serve('encoder', config='dynamic_batching {}')}/config")
    assert config["max_batch_size"] == 4
    assert ports(config)["hidden"] == ("TYPE_FP32", [-1, 32])


def test_a_fixed_output_size_is_held_to(server, serve):
    model = serve("encoder", config='max_batch_size: 2 output [{ name: "hidden" dims: [3, 32] }]')
    server.client().infer(model, {"ids": tokens(0, 1, 3)})
    with pytest.raises(RefusalError, match=r"'hidden' is \[4, 32\], but the configuration has"):
        server.client().infer(model, {"ids": tokens(0, 1, 4)})


def parameter(key, value):
    return f'parameters {{ key: "{key}" value {{ string_value: "{value}" }} }}'


@pytest.mark.parametrize(
    ("model", "config", "message"),
    [
        ("encoder", 'input [{ name: "text" }]', "`name` of an input is 'text'.*'ids'"),
        ("encoder", 'output [{ name: "logits" }]', "`name` of an output is 'logits'"),
        ("encoder", 'input [{ name: "ids" data_type: TYPE_STRING }]', "`data_type` of input 'ids'"),
        ("encoder", 'input [{ name: "ids" dims: [-1] }]', "`dims` of input 'ids'"),
        ("encoder", 'input [{ name: "ids" dims: [17, -1] }]', "`dims` of input 'ids'.*1 to 16"),
        ("encoder", 'output [{ name: "hidden" dims: [-1, -1, 31] }]', "`dims` of output 'hidden'"),
        ("encoder", 'input [{ name: "ids" optional: true }]', "`optional`"),
        ("encoder", "max_batch_size: 17", "`max_batch_size` is 17.*1 to 16"),
        ("encoder", parameter("threads", "many"), "`threads` is 'many'"),
        ("encoder", parameter("device", "tpu"), "`device` is 'tpu'"),
        ("encoder", 'default_model_filename: "elsewhere"', "elsewhere"),
        ("oddity", "max_batch_size: 4", "`max_batch_size`.*input 'gain'"),
        ("recaller", "dynamic_batching {}", "`sequence_batching` in place of"),
    ],
)
def test_a_contradiction_is_refused_by_its_field(serve, model, config, message):
    with pytest.raises(RefusalError, match=message):
        serve(model, config=config)


def test_a_cuda_artifact_is_refused_on_the_cpu(serve):
    with pytest.raises(RefusalError, match="`instance_group` of KIND_GPU"):
        serve("encoder", "cuda", instances="kind: KIND_CPU")


def test_a_server_without_gpus_or_leave_to_complete(artifact, tmp_path):
    whole = """input [{ name: "ids" data_type: TYPE_INT64 dims: [-1, -1] }]
               output [{ name: "hidden" data_type: TYPE_FP32 dims: [-1, -1, 32] }]"""
    no_gpus = {"CUDA_VISIBLE_DEVICES": ""}
    options = ["--disable-auto-complete-config", "--backend-config=graphc,device=sim"]
    with serving(tmp_path, *options, environment=no_gpus) as server:
        with pytest.raises(RefusalError, match="lacks the `input` 'ids'"):
            server.add("bare", artifact("encoder", "cpu"))
        with pytest.raises(RefusalError, match=r"no GPU is usable.*`device` as sim"):
            server.add("stranded", artifact("encoder", "cuda"), whole + parameter("device", "cuda"))
        server.add("simulated", artifact("encoder", "cuda"), whole)
        ids = tokens(0, 2, 3)
        reply = server.client().infer("simulated", {"ids": ids})
        assert_close([reply.outputs["hidden"]], [encode(ids)["hidden"]], 1e-4)
