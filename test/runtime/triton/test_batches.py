"""Requests that share a run, and requests that fail alone."""

import numpy as np
import pytest

from support.served_models import TYPES, VOCABULARY, encode, tokens
from support.tool import assert_close
from support.triton import PROTOCOLS, RefusalError

pytestmark = pytest.mark.slow
everywhere = pytest.mark.parametrize(
    ("target", "protocol"), [(target, one) for target in ("cpu", "cuda") for one in PROTOCOLS]
)

# The server waits until it has all eight rows.
BATCHES_OF_8 = "max_batch_size: 8 dynamic_batching { max_queue_delay_microseconds: 200000000 }"


def check(outputs, ids, names=("hidden", "score")):
    assert sorted(outputs) == list(names)
    expected = encode(ids) | {"score": encode(ids)["score"][:, None]}
    assert_close([outputs[name] for name in names], [expected[name] for name in names], 1e-4)


@everywhere
def test_the_requests_of_a_batch_become_one_run(server, serve, at_once, target, protocol):
    model = serve("encoder", target, BATCHES_OF_8)
    given = [tokens(seed, rows, 5) for seed, rows in enumerate([1, 3, 2, 2])]
    wanted = [("hidden", "score"), ("hidden",), ("score",), ("hidden", "score")]
    requests = [({"ids": ids}, names) for ids, names in zip(given, wanted, strict=True)]
    for outputs, ids, names in zip(at_once(protocol, model, requests), given, wanted, strict=True):
        check(outputs, ids, names)
    assert server.metric("nv_inference_exec_count", model=model) == 1
    assert server.metric("nv_inference_count", model=model) == 8
    assert server.metric("nv_inference_request_success", model=model) == 4
    assert server.metric("nv_inference_compute_infer_duration_us", model=model) > 0
    assert server.metric("graphc_kernel_launches_total", model=model) > 0
    assert server.metric("graphc_session_bytes", model=model) > 0


@everywhere
def test_a_bad_request_fails_alone(server, serve, at_once, target, protocol):
    model = serve("encoder", target, BATCHES_OF_8)
    given = [tokens(seed, 1, 5) for seed in range(8)]
    given[2][0, 3] = given[5][0, 0] = VOCABULARY
    replies = at_once(protocol, model, [({"ids": ids},) for ids in given])
    for index, (reply, ids) in enumerate(zip(replies, given, strict=True)):
        if index in (2, 5):
            assert "out of range" in reply
        else:
            check(reply, ids)
    assert server.metric("graphc_batch_splits_total", model=model) >= 3
    assert server.metric("nv_inference_request_failure", model=model) == 2


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_each_length_in_a_batch_has_one_run(server, serve, at_once, target):
    model = serve("encoder", target, BATCHES_OF_8)
    given = [tokens(seed, 1, 3 + seed % 3) for seed in range(8)]
    for reply, ids in zip(
        at_once("grpc", model, [({"ids": ids},) for ids in given]), given, strict=True
    ):
        check(reply, ids)
    assert server.metric("nv_inference_exec_count", model=model) == 3


def test_nothing_is_batched_unless_the_configuration_asks(server, serve, at_once):
    model = serve("encoder")
    given = [tokens(seed, 2, 4) for seed in range(4)]
    for reply, ids in zip(
        at_once("http", model, [({"ids": ids},) for ids in given]), given, strict=True
    ):
        assert_close([reply["hidden"], reply["score"]], list(encode(ids).values()), 1e-4)
    assert server.metric("nv_inference_exec_count", model=model) == 4


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_wrong_requests_are_refused_and_leave_the_model_well(server, serve, protocol):
    model, client = serve("encoder", "cpu", "max_batch_size: 4"), server.client(protocol)
    ids = tokens(0, 2, 3)
    for inputs, outputs, message in [
        ({"ids": ids.astype(np.int32)}, (), "INT32"),
        ({"ids": np.array([[b"cat"]], object)}, (), "BYTES"),
        ({"ids": ids[0]}, (), "shape"),
        ({"ids": ids, "more": ids}, (), "more"),
        ({"other": ids}, (), "other"),
        ({"ids": ids}, ("logits",), "logits"),
        ({"ids": tokens(0, 5, 3)}, (), "batch-size"),
        ({"ids": tokens(0, 0, 3)}, (), "byte size"),
        ({"ids": tokens(0, 0, 0)}, (), "no rows"),
    ]:
        with pytest.raises(RefusalError, match=message):
            client.infer(model, inputs, outputs)
    check(client.infer(model, {"ids": ids}).outputs, ids)


@everywhere
def test_scalars_defaults_and_empty_tensors(server, serve, target, protocol):
    model, client = serve("oddity", target), server.client(protocol)

    def run(x, flags, **more):
        inputs = {"x": x, "gain": [2], **more}
        inputs = {name: np.array(values, np.float16) for name, values in inputs.items()}
        outputs = client.infer(model, inputs | {"flags": np.array(flags, bool)}).outputs
        return [outputs[name].tolist() for name in ("y", "places", "count")]

    assert run([1, 2], [0, 1, 1], shift=[5]) == [[7, 9], [[1, 2]], [2]]
    assert run([1, 2], [0, 0]) == [[102, 104], [[]], [0]]
    assert run([], []) == [[], [[]], [0]]


def test_every_type(server, serve):
    inputs = {f"x_{name}": np.array([0, 1, 100]).astype(name) for name in TYPES}
    outputs = server.client().infer(serve("reverser"), inputs).outputs
    for name in TYPES:
        np.testing.assert_array_equal(outputs[f"y_{name}"], inputs[f"x_{name}"][::-1], strict=True)
