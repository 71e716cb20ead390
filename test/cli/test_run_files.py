"""`graphc run` loses none of the files that it is given, and leaves none of its own."""

import fcntl
import resource
import signal
import subprocess

import numpy as np
import pytest

from support.fx_cases import CASES, write_graph
from support.tool import BINARY

POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"


@pytest.fixture(scope="module")
def artifact(graphc, tmp_path_factory):
    """Adds its input to a state, and gives the sum."""
    folder = tmp_path_factory.mktemp("files")
    statements = ["y = aten.add_.Tensor(total, x)", "return (y,)"]
    dump = write_graph(folder / "graph.py", 'total: "i32[1000]", x: "i32[1000]"', *statements)
    np.savez(folder / "weights.npz", total=np.zeros(1000, np.int32))
    options = ["--weights", folder / "weights.npz", "--target", "cpu"]
    return graphc.compile(dump, folder / "out", *options)


@pytest.fixture(autouse=True)
def _inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", np.ones(1000, np.int32))


def test_a_state_file_takes_one_step_on_real_inputs(graphc, artifact):
    graphc("run", artifact, "-i", "x.npy", "--state", "state.npy")
    assert "not written" in graphc("run", artifact, "--state", "state.npy").stderr
    graphc("run", artifact, "-i", "x.npy", "--state", "state.npy", "--repeat", 5, "-o", "y.npy")
    assert set(np.load("state.npy")) == set(np.load("y.npy")) == {2}


@pytest.mark.parametrize(
    "options",
    [
        "--expect kept.npy -o kept.npy",
        "--expect kept.npy -o link.npy",
        "--expect link.npy -o ./hard.npy",
        "--expect kept.npy --state kept.npy",
        "--expect kept.npy --trace kept.npy",
        "-i x=kept.npy -o link.npy",
        "-i kept.npy --state kept.npy",
        "--state kept.npy -o kept.npy",
        "--state new.npy -o ./new.npy",
    ],
)
def test_no_file_serves_twice(graphc, artifact, tmp_path, options):
    np.save("kept.npy", np.full(1000, 7, np.int32))
    (tmp_path / "link.npy").symlink_to("kept.npy")
    (tmp_path / "hard.npy").hardlink_to("kept.npy")
    assert "would replace" in graphc("run", artifact, *options.split(), status=2).stderr
    assert set(np.load("kept.npy")) == {7}


@pytest.mark.parametrize("dtype", [np.int64, np.float64])
def test_integers_match_wider_ones_exactly(graphc, artifact, dtype):
    for value, status in ((1, 0), (2, 1), (2**32 + 1, 1)):
        np.save("y.npy", np.full(1000, value, dtype))
        graphc("run", artifact, "-i", "x.npy", "--expect", "y.npy", "--tolerance", 1, status=status)


def test_a_killed_write_leaves_nothing_for_long(graphc, artifact, tmp_path):
    def die_in_the_write():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    command = [BINARY, "run", artifact, "-o", "y.npy"]
    killed = subprocess.run(command, preexec_fn=die_in_the_write, capture_output=True, check=False)
    assert killed.returncode == -signal.SIGXFSZ
    # These stand for the files of a file system that must name them.
    (tmp_path / ".graphc-partial-abandoned").touch()
    with (tmp_path / ".graphc-partial-running").open("w") as running:
        fcntl.flock(running, fcntl.LOCK_EX)
        graphc("run", artifact, "-o", "z.npy")
    assert {file.name for file in tmp_path.iterdir()} == {
        "x.npy",
        "z.npy",
        ".graphc-partial-running",
    }


def test_a_git_lfs_pointer_is_named(graphc, artifact, tmp_path):
    (tmp_path / "pointer").write_text(POINTER)
    commands = [("run", artifact, option) for option in ("-i", "--expect", "--state")]
    for command in [*commands, ("inspect", CASES / "cache/model.pt2", "--weights")]:
        assert "pointer is a Git LFS pointer" in graphc(*command, "pointer", status=2).stderr
