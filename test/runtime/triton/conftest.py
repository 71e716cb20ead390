"""One server for most tests. It sees two simulated GPUs, and runs its own code for GPUs on them."""

import functools
import itertools
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import served_models
from support.tool import ROOT
from support.triton import RefusalError, serving

KINDS = {"cpu": "kind: KIND_CPU", "cuda": "kind: KIND_GPU gpus: [0]"}
_numbers = itertools.count()


@pytest.fixture(scope="session")
def artifact(tmp_path_factory):
    return functools.partial(served_models.compiled, folder=tmp_path_factory.mktemp("artifacts"))


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    environment = {
        "GRAPHC_SIM_DEVICES": "2",
        "LD_PRELOAD": str(ROOT / "build/lib/libsimulated_cuda_runtime.so"),
    }
    pools = [f"--cuda-memory-pool-byte-size={gpu}:{2 << 20}" for gpu in range(2)]
    folder = tmp_path_factory.mktemp("triton")
    with serving(
        folder, *pools, "--pinned-memory-pool-byte-size=0", environment=environment
    ) as one:
        yield one


@pytest.fixture
def serve(server, artifact):
    """Loads a model under a new name, which it gives. Without a model, that is an ensemble."""
    names = []

    def load(model, target="cpu", config="", instances=None):
        names.append(f"{model or 'ensemble'}{next(_numbers)}")
        if model and instances != "":
            config += f" instance_group [{{ {instances or KINDS[target]} }}]"
        server.add(names[-1], model and artifact(model, target), config)
        return names[-1]

    yield load
    for name in reversed(names):
        server.ask(f"repository/models/{name}/unload", {})
        shutil.rmtree(server.repository / name)


@pytest.fixture
def at_once(server):
    """Sends requests side by side. Gives each one's outputs, or the text of its refusal."""

    def send_all(protocol, model, requests):
        def send(request):
            try:
                return server.client(protocol).infer(model, *request).outputs
            except RefusalError as refusal:
                return str(refusal)

        with ThreadPoolExecutor(len(requests)) as threads:
            return list(threads.map(send, requests))

    return send_all
