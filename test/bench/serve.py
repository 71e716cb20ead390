"""MiniLM behind Triton: what the backend adds to a run, and how it stands beside ONNX Runtime."""

import os
import shutil
import sys
import sysconfig
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np

from bench import subjects
from bench.measure import Figure
from support import triton
from support.tool import ROOT, Graphc, Inputs, assert_close, reference_outputs

THREADS = 2
TOKENS, ROWS, CLIENTS = 32, 8, 8
ROUNDS, RUNS_A_TURN, SECONDS_A_TURN = 5, 12, 1.5
OUTPUT = "last_hidden_state"
SHARED_CONFIG = f"""
    max_batch_size: {ROWS} dynamic_batching {{}} instance_group [{{ kind: KIND_CPU }}]
"""
OWN_CONFIG = f'parameters {{ key: "threads" value {{ string_value: "{THREADS}" }} }}'


def backends_with_python(folder: Path) -> Path:
    shutil.copytree(triton.HOME / "backends", folder)
    (folder / "graphc").symlink_to(triton.BACKENDS / "graphc")
    stub = f"python_backend_stubs/{sysconfig.get_python_version()}/triton_python_backend_stub"
    shutil.copy(triton.HOME / stub, folder / "python")
    return folder


def python_environment() -> dict[str, str]:
    """Lets that backend, which embeds Python, find this one."""
    libraries = [sysconfig.get_config_var("LIBDIR"), str(triton.WHEELS / "nvidia_pytriton.libs")]
    return {"LD_LIBRARY_PATH": ":".join(libraries), "PYTHONHOME": sys.base_prefix}


def add_peer(server: triton.Server, model: Path, inputs: Inputs) -> None:
    version = server.repository / "peer/1"
    version.mkdir(parents=True)
    # That backend ignores PYTHONPATH.
    packages = f"import sys; sys.path.append({sysconfig.get_path('purelib')!r})\n"
    source = Path(__file__).with_name("triton_peer.py").read_text()
    (version / "model.py").write_text(packages + source)
    (version / "model.onnx").symlink_to(model)
    ports = [f'input {{ name: "{name}" data_type: TYPE_INT64 dims: [-1] }}' for name in inputs]
    ports.append(f'output {{ name: "{OUTPUT}" data_type: TYPE_FP32 dims: [-1, -1] }}')
    config = "\n".join(['backend: "python"', SHARED_CONFIG, *ports])
    (version.parent / "config.pbtxt").write_text(config)
    server.load("peer")


def compute_time(server: triton.Server, artifact: Path, batch: Inputs) -> Figure:
    """The server's time includes the backend's copies of inputs and outputs."""
    os.environ["GRAPHC_HOME"] = str(ROOT / "build")
    sys.path.append(str(ROOT / "runtime/python"))
    import graphc

    session, client = graphc.load(artifact).session(threads=THREADS), server.client()

    def total_ms() -> float:
        times = server.ask("models/own/stats")["model_stats"][0]["inference_stats"]
        parts = ("compute_input", "compute_infer", "compute_output")
        return sum(int(times[part]["ns"]) for part in parts) / 1e6

    def served_ms() -> float:
        before = total_ms()
        client.infer("own", batch)
        return total_ms() - before

    def direct_ms() -> float:
        start = time.perf_counter()
        session.run(batch)
        return 1000 * (time.perf_counter() - start)

    served: list[float] = []
    direct: list[float] = []
    for _ in range(ROUNDS):
        served += [served_ms() for _ in range(RUNS_A_TURN)]
        direct += [direct_ms() for _ in range(RUNS_A_TURN)]
    remark = f"{median(served):.2f} ms against {median(direct):.2f}, for {ROWS} rows"
    ratio = median(served) / median(direct)
    return Figure("the server's compute time over the C API's", ratio, remark=remark)


def latencies_under_load(server: triton.Server, model: str, row: Inputs) -> list[float]:
    clients = [server.client() for _ in range(CLIENTS)]
    end = time.perf_counter() + SECONDS_A_TURN

    def keep_asking(client: triton.Client) -> list[float]:
        seconds = []
        while (start := time.perf_counter()) < end:
            client.infer(model, row)
            seconds.append(time.perf_counter() - start)
        return seconds

    with ThreadPoolExecutor(CLIENTS) as threads:
        return [one for seconds in threads.map(keep_asking, clients) for one in seconds]


def serve(folder: Path) -> Iterator[Figure]:
    """MiniLM behind Triton, on two threads: 8 gRPC clients on this machine, 32 tokens a request"""
    subject = subjects.minilm()
    row = {name: array[:, :TOKENS] for name, array in subject.inputs.items()}
    batch = {name: array.repeat(ROWS, axis=0) for name, array in row.items()}
    artifact = Graphc().compile(subject.path, folder / "artifact", "--target", "cpu")
    backends = backends_with_python(folder / "backends")
    names = {"own": "graphc", "peer": "ONNX Runtime"}
    remarks = {"own": "", "peer": "through the Python backend; the wheel has no native one"}
    with triton.serving(folder, environment=python_environment(), backends=backends) as server:
        server.add("own", artifact, SHARED_CONFIG + OWN_CONFIG)
        add_peer(server, subject.path, row)
        for model in names:
            outputs = server.client().infer(model, batch).outputs
            assert_close([outputs[OUTPUT]], reference_outputs(subject.path, batch), 1e-4)
        yield compute_time(server, artifact, batch)

        seconds: dict[str, list[float]] = {model: [] for model in names}
        for _ in range(ROUNDS):
            for model in names:
                seconds[model] += latencies_under_load(server, model, row)
                time.sleep(0.2)  # until its threads stop spinning
    for model, name in names.items():
        rate = CLIENTS / float(np.mean(seconds[model]))
        yield Figure(f"{name}: requests a second", rate, remark=remarks[model])
        yield Figure(f"{name}: p99 latency", 1000 * float(np.percentile(seconds[model], 99)), "ms")
