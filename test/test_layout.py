"""The rules of docs/architecture.md for where files go."""

import re
from collections import defaultdict

from support.tool import ROOT

LAYERS = ["cli", "codegen", "core", "ir", "passes", "runtime"]
MOST_UNITS = 24
CODE = {".c", ".cpp", ".cu", ".cuh", ".h", ".hpp", ".inc", ".js", ".py"}
# Folders of tests whose subject lies in several folders of source.
SUBJECTS = {"codegen/attention", "codegen/kernels", "codegen/matmul", "ir/import/limits"}


def test_no_folder_of_source_is_crowded():
    units = defaultdict(set)  # a header and its source are one
    for layer in LAYERS:
        for path in (ROOT / layer).rglob("*"):
            if path.suffix in CODE:
                units[str(path.parent.relative_to(ROOT))].add(path.stem)
    assert len(units) > len(LAYERS)
    assert {folder: len(names) for folder, names in units.items() if len(names) > MOST_UNITS} == {}


def test_only_the_table_and_the_templates_name_a_gpu_or_a_processor():
    names = re.compile(
        r"hopper|ampere|blackwell|(sm|compute)_?[0-9]{2}|\b[ahb][12]00\b|avx|vnni|\bneon|\bx86|aarch64",
        re.IGNORECASE,
    )
    allowed = {"core/target/target_table.cpp", "core/artifact/manifest_format_1.h"}
    found = {
        str(path.relative_to(ROOT))
        for layer in LAYERS
        for path in (ROOT / layer).rglob("*")
        if path.suffix in CODE and "templates" not in path.parts and names.search(path.read_text())
    }
    assert found == allowed


def test_the_tests_mirror_the_source():
    folders = {
        str(path.parent.relative_to(ROOT / "test"))
        for layer in LAYERS
        for pattern in ("test_*.py", "*_test.cpp")
        for path in (ROOT / "test" / layer).rglob(pattern)
    }
    # The simulator's tests against CUTLASS are apart because they are built only if it is there.
    strays = folders - SUBJECTS - {"runtime/sim/cutlass"}
    assert {folder for folder in strays if not (ROOT / folder).is_dir()} == set()


def test_the_paths_that_dev_names_exist():
    """Several of its commands are not run by CI."""
    start = "|".join([*LAYERS, "test", "examples", "docs", r"\.ci"])
    paths = re.findall(rf"(?<![\w/$.-])(?:{start})/[\w/*.-]*\w", (ROOT / "dev").read_text())
    assert len(paths) > 10
    assert [path for path in paths if not any(ROOT.glob(path))] == []
