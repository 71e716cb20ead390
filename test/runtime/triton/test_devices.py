"""Instances on two GPUs, and the tensors that pass between the steps of an ensemble."""

import re
import shutil
import time

import pytest

from support.served_models import TABLE_BYTES, VOCABULARY, WIDTH, encode, pool, tokens
from support.tool import assert_close
from support.triton import PROTOCOLS, RefusalError

pytestmark = pytest.mark.slow

ENSEMBLE = """
    max_batch_size: {}
    input [{{ name: "ids" data_type: TYPE_INT64 dims: [-1] }}]
    output [{{ name: "pooled" data_type: TYPE_FP32 dims: [32] }}]
    ensemble_scheduling {{ step [
      {{ model_name: "{}" model_version: -1
         input_map {{ key: "ids" value: "ids" }}
         output_map {{ key: "hidden" value: "hidden" }} }},
      {{ model_name: "{}" model_version: -1
         input_map {{ key: "hidden" value: "hidden" }}
         output_map {{ key: "pooled" value: "pooled" }} }}
    ] }}
"""
PLACES = {
    "cpu": ("cpu", "kind: KIND_CPU"),
    "gpu0": ("cuda", "kind: KIND_GPU gpus: [0]"),
    "gpu1": ("cuda", "kind: KIND_GPU gpus: [1]"),
}


def memory_after_each_instance(server, load):
    """Gives the model, and by device what the driver said was in use."""
    while any(one.get("state") == "UNLOADING" for one in server.ask("repository/index", {})):
        time.sleep(0.05)
    start = len(server.log.read_text())
    model = load()
    held = re.findall(r"device (\d) holds (\d+) bytes", server.log.read_text()[start:])
    return model, [[int(size) for gpu, size in held if gpu == str(device)] for device in range(2)]


def test_each_named_gpu_has_its_instances_and_one_copy_of_the_weights(server, serve, at_once):
    def load(gpus):
        instances = f"kind: KIND_GPU count: 3 gpus: {gpus}"
        return memory_after_each_instance(server, lambda: serve("encoder", "cuda", "", instances))

    _, before = load([0, 1])
    model, after = load([0, 1])
    _, last = load([1])
    assert [len(sizes) for sizes in after + last] == [3, 3, 0, 3]
    for earlier, sizes in [*zip(before, after, strict=True), (after[1], last[1])]:
        assert all(TABLE_BYTES <= size - earlier[-1] < 1.1 * TABLE_BYTES for size in sizes)

    def launches(device):
        return server.metric("graphc_kernel_launches_total", model=model, device=device)

    given = [tokens(seed, 2, 4) for seed in range(12)]
    for _ in range(20):  # the server chooses the instances
        replies = at_once("grpc", model, [({"ids": ids},) for ids in given])
        for reply, ids in zip(replies, given, strict=True):
            assert_close([reply["hidden"]], [encode(ids)["hidden"]], 1e-4)
        if launches("gpu0") and launches("gpu1"):
            return
    pytest.fail("a GPU ran nothing")


def test_an_old_version_leaves_nothing_on_the_gpu(server, serve, artifact):
    model, held = serve("encoder", "cuda"), []
    for version in range(2, 6):
        server.client().infer(model, {"ids": tokens(0, 1, 4)})
        shutil.copytree(artifact("encoder", "cuda"), server.repository / model / str(version))
        held.append(memory_after_each_instance(server, lambda: server.load(model))[1])
    assert held[0][0]
    assert held == held[:1] * 4


def test_an_artifact_that_is_replaced_on_disk_is_never_mixed_in(server, serve, artifact, tmp_path):
    # The server looks for newer files, so it misses a link that is turned to older ones.
    older = shutil.copytree(artifact("retrained", "cuda"), tmp_path / "older")
    newer = shutil.copytree(artifact("encoder", "cuda"), tmp_path / "newer")
    current = tmp_path / "current"
    current.symlink_to(newer)
    model = serve("encoder", "cuda")
    (server.repository / model / "2").symlink_to(current)
    for path in (server.repository / model / "2").iterdir():
        path.touch()
    server.load(model)
    current.unlink()
    current.symlink_to(older)

    config = server.repository / model / "config.pbtxt"
    config.write_text(config.read_text().replace("gpus: [0]", "gpus: [0, 1]"))
    with pytest.raises(RefusalError, match="was replaced"):
        server.load(model)
    shutil.rmtree(newer)
    ids = tokens(0, 1, 4)
    reply = server.client().infer(model, {"ids": ids})
    assert_close([reply.outputs["hidden"]], [encode(ids)["hidden"]], 1e-4)


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize(
    ("first", "second"),
    [("cpu", "cpu"), ("gpu1", "gpu1"), ("gpu0", "gpu1"), ("gpu1", "cpu"), ("cpu", "gpu0")],
)
@pytest.mark.parametrize("rows", [1, 3])
def test_an_ensemble(server, serve, at_once, first, second, protocol, rows):
    batches = (
        f"max_batch_size: {rows} dynamic_batching {{ max_queue_delay_microseconds: 200000000 }}"
    )
    steps = [
        serve("encoder", PLACES[first][0], f"max_batch_size: {rows}", PLACES[first][1]),
        serve("pooler", PLACES[second][0], batches, PLACES[second][1]),
    ]
    model = serve(None, config=ENSEMBLE.format(rows, *steps))
    given = [tokens(seed, 1, 5) for seed in range(rows + 1)]
    given[0][0, 0] = VOCABULARY
    refusal, *replies = at_once(protocol, model, [({"ids": ids},) for ids in given])
    assert "out of range" in refusal
    for reply, ids in zip(replies, given[1:], strict=True):
        assert_close([reply["pooled"]], [pool(encode(ids)["hidden"])], 1e-4)

    def copied(step, route):
        return server.metric("graphc_copied_bytes_total", model=steps[step], route=route)

    hidden = rows * 5 * WIDTH * 4
    assert copied(0, "device_to_host") == 0
    assert copied(1, "host_to_device") == (hidden if first == "cpu" != second else 0)
    assert copied(1, "between_devices") == (hidden if (first, second) == ("gpu0", "gpu1") else 0)
    assert copied(1, "device_to_host") == (hidden if first != "cpu" == second else 0)
