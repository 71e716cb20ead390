"""What a new user types first: --help, --version, `operators` and `doctor`."""

import json
import re

from support.tool import ROOT


def test_every_command_has_an_example_that_uses_its_own_options_and_a_page(graphc):
    commands = re.findall(r"^  (\w+) ", graphc("--help").stdout.split("Commands:")[1], re.M)
    manual = (ROOT / "docs/cli.md").read_text()
    assert {"compile", "run", "inspect", "verify", "doctor"} <= set(commands)
    for command in set(commands) - {"graphc"}:
        options, example = graphc(command, "--help").stdout.split("Example:")
        own_lines = re.findall(rf"graphc {command}\b.*", example)
        assert own_lines
        assert all(option in options for option in re.findall(r"--[a-z-]+", " ".join(own_lines)))
        assert f"`{command}`" in manual


def test_the_version_is_the_projects(graphc):
    version = re.search(r"project\(graphc VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
    assert graphc("--version").stdout == f"graphc {version}\n"


def test_operators_are_listed_for_people_and_as_json(graphc):
    listed = json.loads(graphc("operators", "--json").stdout)
    assert "Conv" in listed["onnx"]
    assert "aten.add.Tensor" in listed["pytorch"]
    rows = [line.split() for line in graphc("operators").stdout.splitlines()]
    assert rows == [[format, name] for format, names in listed.items() for name in names]


def test_doctor_says_what_is_missing_and_what_to_do(graphc, monkeypatch):
    assert re.search(r"compile for CUDA +yes", graphc("doctor").stdout)
    monkeypatch.setenv("GRAPHC_NVRTC", "/nowhere")
    monkeypatch.setenv("CXX", "/nowhere")
    report = graphc("doctor", status=3).stdout
    assert re.search(r"NVRTC +missing.*\n.*install the CUDA Toolkit", report)
    assert re.search(r"host compiler +missing.*install g\+\+", report)
    assert re.search(r"compile for the CPU +no", report)
