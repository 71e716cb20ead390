"""A real Triton Inference Server on loopback, from the wheels that `./dev` unpacks."""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from support.tool import ROOT, Array, Inputs

WHEELS = ROOT / "build/triton"
HOME = WHEELS / "pytriton/tritonserver"
BACKENDS = ROOT / "build/lib/triton"
PROTOCOLS = ("http", "grpc")
PATIENCE = 300  # seconds

_opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        listeners = [stack.enter_context(socket.socket()) for _ in range(count)]
        for listener in listeners:
            listener.bind(("127.0.0.1", 0))
        return [listener.getsockname()[1] for listener in listeners]


def fetch(port: int, path: str, body: object = None) -> str:
    """Posts `body` as JSON if there is one. Raises RefusalError for an HTTP error."""
    data = None if body is None else json.dumps(body).encode()
    try:
        with _opener.open(f"http://127.0.0.1:{port}/{path}", data, PATIENCE) as response:
            return str(response.read().decode())
    except urllib.error.HTTPError as error:
        raise RefusalError(error.read().decode()) from None


def wait_until_live(process: subprocess.Popen[bytes], port: int, log: Path) -> None:
    deadline = time.monotonic() + PATIENCE
    while process.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError, RefusalError):
            fetch(port, "v2/health/live")
            return
        time.sleep(0.05)
    raise AssertionError(f"the server did not start:\n{log.read_text()}")


class RefusalError(Exception):
    pass


@dataclass(frozen=True)
class Reply:
    outputs: dict[str, Array]
    version: int


class Client:
    """NVIDIA's client for either protocol. It belongs to one thread."""

    def __init__(self, protocol: str, port: int) -> None:
        if str(WHEELS) not in sys.path:
            sys.path.append(str(WHEELS))
        from tritonclient import grpc, http, utils

        self._api, self._utils = {"http": http, "grpc": grpc}[protocol], utils
        options = {"network_timeout": PATIENCE} if protocol == "http" else {}
        self.raw = self._api.InferenceServerClient(f"127.0.0.1:{port}", **options)

    def infer(
        self, model: str, inputs: Inputs, outputs: Sequence[str] = (), **options: object
    ) -> Reply:
        given = []
        for name, array in inputs.items():
            dtype = self._utils.np_to_triton_dtype(array.dtype)
            given.append(self._api.InferInput(name, list(array.shape), dtype))
            given[-1].set_data_from_numpy(array)
        wanted = [self._api.InferRequestedOutput(name) for name in outputs] or None
        try:
            result = self.raw.infer(model, given, outputs=wanted, **options)
        except self._utils.InferenceServerException as error:
            raise RefusalError(str(error)) from None
        response = result.get_response()
        if isinstance(response, dict):
            names, version = [one["name"] for one in response["outputs"]], response["model_version"]
        else:
            names, version = [one.name for one in response.outputs], response.model_version
        return Reply({name: result.as_numpy(name) for name in names}, int(version))


class Server:
    """Starts with no model loaded. `serving` makes one, and stops it."""

    def __init__(
        self, folder: Path, options: Sequence[str], environment: Mapping[str, str], backends: Path
    ) -> None:
        self.repository, self.log = folder / "models", folder / "server.log"
        self.repository.mkdir(parents=True)
        self.ports = dict(zip([*PROTOCOLS, "metrics"], free_ports(3), strict=True))
        command = [
            str(HOME / "bin/tritonserver"),
            f"--model-repository={self.repository}",
            f"--backend-directory={backends}",
            "--model-control-mode=explicit",
            "--allow-gpu-metrics=false",
            *(f"--{service}-address=127.0.0.1" for service in self.ports),
            *(f"--{service}-port={port}" for service, port in self.ports.items()),
            *options,
        ]
        assert Path(command[0]).exists(), "run ./dev test-slow, which unpacks the server"
        with self.log.open("w") as log:
            variables = {**os.environ, **environment}
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=variables)
        self._was_killed = False

    def client(self, protocol: str = "grpc") -> Client:
        return Client(protocol, self.ports[protocol])

    def ask(self, path: str, body: object = None) -> Any:
        return json.loads(fetch(self.ports["http"], f"v2/{path}", body) or "null")

    def add(self, name: str, artifact: Path | None, config: str = "", version: int = 1) -> None:
        """Puts a version in the repository and loads it. An ensemble has no artifact."""
        folder = self.repository / name / str(version)
        if artifact:
            shutil.copytree(artifact, folder, copy_function=os.link)
        else:
            folder.mkdir(parents=True)
        kind = 'backend: "graphc"' if artifact else 'platform: "ensemble"'
        (folder.parent / "config.pbtxt").write_text(f"{kind}\n{config}\n")
        self.load(name)

    def load(self, name: str) -> None:
        self.ask(f"repository/models/{name}/load", {})

    def metric(self, name: str, **labels: str) -> float:
        """The sum over every series that has these labels."""
        text = fetch(self.ports["metrics"], "metrics")
        series = re.findall(rf"^{name}{{(.*)}} (\S+)$", text, re.MULTILINE)
        wanted = [f'{key}="{value}"' for key, value in labels.items()]
        values = [float(value) for have, value in series if all(one in have for one in wanted)]
        assert values, f"the server has no {name} with {labels}"
        return sum(values)

    def resident_bytes(self) -> int:
        pages = Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]
        return int(pages) * os.sysconf("SC_PAGESIZE")

    def kill(self) -> None:
        self._was_killed = True
        self.process.kill()
        self.process.wait()

    def stop(self) -> None:
        if self._was_killed:
            return
        self.process.send_signal(signal.SIGTERM)
        status = self.process.wait(PATIENCE)
        assert status == 0, f"the server ended with {status}:\n{self.log.read_text()[-4000:]}"


@contextlib.contextmanager
def serving(
    folder: Path,
    *options: str,
    environment: Mapping[str, str] | None = None,
    backends: Path = BACKENDS,
) -> Iterator[Server]:
    server = Server(folder, options, environment or {}, backends)
    try:
        wait_until_live(server.process, server.ports["http"], server.log)
        yield server
        server.stop()
    finally:
        server.kill()
