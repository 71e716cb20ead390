"""`compile --check` and `--update`."""

import random
import shutil
import subprocess

import onnx
import pytest

from support.models import HOST_OPERATOR, ModelBuilder


def model(seed=0, last="Relu"):
    b = ModelBuilder(seed)
    value = b.op(HOST_OPERATOR, b.linear(b.input("x", ["rows", 8]), 8, 8))
    return b.finish({b.op(last, value): ["rows", 8]})


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture
def check(graphc, tmp_path, monkeypatch):
    """Checks a model against golden/, which starts as the golden files of model()."""
    monkeypatch.chdir(tmp_path)

    def run(checked, *options, status=0):
        onnx.save(checked, "model.onnx")
        return graphc("compile", "model.onnx", "--check", "golden", *options, status=status)

    run(model(), "--update")
    return run


def test_a_check_needs_no_nvrtc_and_no_host_compiler_and_writes_nothing(
    check, tmp_path, monkeypatch
):
    check(model(), "--host-ops", HOST_OPERATOR, "--update")
    before = contents(tmp_path)
    monkeypatch.setenv("GRAPHC_NVRTC", "/nowhere")
    monkeypatch.setenv("CXX", "/nowhere")
    assert check(model(), "--host-ops", HOST_OPERATOR).stdout == ""
    assert contents(tmp_path) == before


def test_the_processor_of_the_machine_has_no_say(check):
    check(model(), "--target", "cpu", "--update")
    check(model(), "--target", "cpu", "--cpu", "portable")


def test_building_an_artifact_beside_it_changes_nothing(check, tmp_path):
    check(model(), "-o", "out", "--arch", "sm_90")
    assert list(tmp_path.glob("out/built/*.sm_90.cubin"))


def test_a_changed_weight_shows_as_one_hash(check):
    summary, diff = check(model(seed=1), status=1).stdout.split("\n\n", 1)
    assert "1 changed: w0" in summary
    lines = diff.splitlines()
    assert lines[:2] == ["--- golden/hashes.txt", "+++ golden/hashes.txt"]
    changed = [line for line in lines[2:] if line[0] in "+-"]
    assert [line.split()[1:3] for line in changed] == [["weight", "w0"]] * 2


def test_a_node_that_moves_to_the_host_shows_in_the_partitions(check):
    diff = check(model(), "--host-ops", HOST_OPERATOR, "--diff", status=1).stdout
    assert "\n+partition 1 on host\n" in diff
    assert "--- /dev/null\n+++ golden/kernels/host_0.cpp\n" in diff


def test_a_failed_check_starts_with_a_summary_and_stays_short(check, tmp_path):
    lines = check(model(), "--host-ops", HOST_OPERATOR, status=1).stdout.splitlines()
    summary = [" ".join(line.split()) for line in lines[: lines.index("")]]
    assert summary[1:3] == [
        f'options host_ops: default -> ["{HOST_OPERATOR}"]',
        "partitions 1 (0 on the host) -> 3 (1 on the host)",
    ]
    assert summary[3].startswith("1 moved to the host: ")
    assert {"kernels 1 -> 3", "launches 1 -> 3", "weights 1, as before"} <= set(summary)
    assert len(lines) < 60
    assert "--diff" in lines[-1]

    (tmp_path / "golden/compiled_with.json").unlink()  # as an earlier release left the folder
    check(model())
    assert '"fp32" -> "fp16"' in check(model(), "--precision", "fp16", status=1).stdout


def test_update_does_what_the_diff_says_and_keeps_other_files(check, tmp_path):
    (tmp_path / "golden/expected.npz").write_text("mine")
    changed = (model(last="Tanh"), "--host-ops", HOST_OPERATOR)
    diff = check(*changed, "--diff", status=1).stdout
    assert "+++ /dev/null" in diff
    shutil.copytree("golden", "patched/golden")
    subprocess.run(["patch", "-sp0", "-F0", "-d", "patched"], input=diff, text=True, check=True)
    assert check(*changed, "--update").stdout == ""
    assert contents(tmp_path / "golden") == contents(tmp_path / "patched/golden")
    assert (tmp_path / "golden/expected.npz").read_text() == "mine"
    check(*changed)


@pytest.mark.parametrize("edits", [1, 2, 5, 30, 200, 4000])
def test_a_diff_undoes_any_edits_with_the_fewest_lines(check, tmp_path, edits):
    chance = random.Random(edits)
    path = tmp_path / "golden/manifest.json"
    original = path.read_text()
    lines = original.splitlines(keepends=True)
    for _ in range(edits):
        at = chance.randrange(len(lines))
        lines[at : at + chance.randrange(3)] = chance.choices(lines, k=chance.randrange(5))
    path.write_text("".join(lines)[: -1 if edits % 2 else None])
    ours = check(model(), "--diff", status=1).stdout.split("\n\n", 1)[1]
    least = subprocess.run(
        ["diff", "--minimal", "-u", path, "-"], input=original, text=True, capture_output=True
    ).stdout
    if edits < 4000:  # past that, the search gives up on being the least
        assert ours.count("\n-") == least.count("\n-")
    subprocess.run(["patch", "-sp0", "-F0"], input=ours, text=True, check=True)
    assert path.read_text() == original


def test_line_ends_from_a_checkout_do_not_count(check, tmp_path):
    for name, text in contents(tmp_path / "golden").items():
        (tmp_path / "golden" / name).write_bytes(text.replace(b"\n", b"\r\n"))
    check(model())


def test_other_folders_are_refused_and_left_alone(graphc, check, tmp_path):
    graphc("compile", "model.onnx", "-o", "out", "--emit-only")
    before = contents(tmp_path)
    for options, cause in [
        (["--check", "out", "--update"], "not a folder of golden files"),
        (["--check", "missing"], "add --update"),
        (["--check", "model.onnx", "--update"], "is a file"),
        (["--check", "golden", "-o", "./golden/"], "a folder of their own"),
        (["-o", "out", "--update"], "needs --check"),
        ([], "--output is required"),
    ]:
        assert cause in graphc("compile", "model.onnx", *options, status=2).stderr
    assert contents(tmp_path) == before
