"""Versions are swapped and servers are stopped, while clients keep asking."""

import contextlib
import os
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support.served_models import TABLE_BYTES, encode, tokens
from support.tool import ROOT
from support.triton import PATIENCE, PROTOCOLS, Client, free_ports, serving, wait_until_live

pytestmark = pytest.mark.slow

BATCHED = """max_batch_size: 16 dynamic_batching { max_queue_delay_microseconds: 200 }
             instance_group [{ kind: KIND_CPU count: 2 }]"""
SAMPLES = [tokens(seed, 1 + seed % 3, 1 + seed % 40) for seed in range(200)]


def keep_asking(make_client, clients, requests, pauses, between):
    """Calls `between` whenever a further share of the requests has been answered, while the rest
    are sent. Odd versions have the first weights. Gives the versions that answered."""
    expected = [[encode(ids, seed)["hidden"] for ids in SAMPLES] for seed in (1, 0)]
    share = requests // (pauses + 1)
    # The clients run at most one share ahead, so that each call meets a load.
    allowed, answered = threading.Semaphore(2 * share), threading.Semaphore(0)

    def ask(number):
        client, versions = make_client(number), set()
        for index in range(number, requests, clients):
            assert allowed.acquire(timeout=PATIENCE)
            sample = index * 7 % len(SAMPLES)
            try:
                reply = client.infer("model", {"ids": SAMPLES[sample]}, ["hidden"])
                hidden, right = reply.outputs["hidden"], expected[reply.version % 2][sample]
                assert hidden.shape == right.shape
                assert np.abs(hidden - right).max() < 1e-4
            except BaseException:
                answered.release(requests)
                raise
            answered.release()
            versions.add(reply.version)
        return versions

    with ThreadPoolExecutor(clients) as threads:
        asking = [threads.submit(ask, number) for number in range(clients)]
        try:
            for turn in range(pauses):
                for _ in range(share):
                    assert answered.acquire(timeout=PATIENCE)
                between(turn)
                allowed.release(share)
        finally:
            allowed.release(requests)
        return set().union(*(one.result() for one in asking))


def test_versions_are_swapped_under_load_and_memory_stays_flat(artifact, tmp_path):
    artifacts = [artifact("retrained", "cpu"), artifact("encoder", "cpu")]
    with serving(tmp_path) as server:
        server.add("model", artifacts[1], BATCHED)
        sizes = []

        def swap(turn):
            sizes.append(
                (server.resident_bytes(), len(os.listdir(f"/proc/{server.process.pid}/fd")))
            )
            shutil.rmtree(server.repository / f"model/{turn + 1}")
            server.add("model", artifacts[turn % 2], BATCHED, version=turn + 2)

        versions = keep_asking(lambda one: server.client(PROTOCOLS[one % 2]), 16, 10_000, 19, swap)
        print(
            "MiB and descriptors before each swap:", [(size >> 20, files) for size, files in sizes]
        )
        assert versions == set(range(1, 21))
        # The least of several, since an old version may be on its way out.
        early, late = np.min(sizes[3:8], axis=0), np.min(sizes[-5:], axis=0)
        assert late[0] - early[0] < TABLE_BYTES
        assert late[1] <= early[1]


@contextlib.contextmanager
def balancer(folder, servers):
    """nginx, with the example's configuration."""
    (port,) = free_ports(1)
    config = (ROOT / "examples/triton/nginx.conf").read_text()
    ports = [port, *(server.ports["http"] for server in servers)]
    for written, chosen in zip((8080, 8000, 8010), ports, strict=True):
        config = config.replace(f"127.0.0.1:{written};", f"127.0.0.1:{chosen};")
    (folder / "nginx.conf").write_text(config)
    program = shutil.which("nginx") or ROOT / "build/nginx/usr/sbin/nginx"
    command = [
        program,
        "-p",
        folder,
        "-c",
        "nginx.conf",
        "-e",
        "stderr",
        "-g",
        "master_process off;",
    ]
    with (folder / "nginx.log").open("w") as log, subprocess.Popen(command, stderr=log) as process:
        try:
            wait_until_live(process, port, folder / "nginx.log")
            yield port
        finally:
            process.terminate()


@pytest.mark.parametrize("how", ["stop", "kill"])
def test_no_request_is_lost_when_one_of_two_servers_ends(artifact, tmp_path, how):
    with serving(tmp_path / "a") as first, serving(tmp_path / "b") as second:
        for server in (first, second):
            server.add("model", artifact("encoder", "cpu"), BATCHED)

        def end_the_first(turn):
            if turn == 0:
                assert first.metric("nv_inference_request_success") > 0
                getattr(first, how)()

        def make_client(_):
            return Client("http", port)

        with balancer(tmp_path, [first, second]) as port:
            keep_asking(make_client, 8, 1200, 2, end_the_first)
        assert f"127.0.0.1:{first.ports['http']}" in (tmp_path / "nginx.log").read_text()
