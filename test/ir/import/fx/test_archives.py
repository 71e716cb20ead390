"""The containers: archive layouts, damaged files, and pickles that want to run code."""

import json
import os
import pickle
import shutil
import zipfile
from pathlib import Path

import pytest

from support.archives import entries_of, zipped
from support.cases import evaluator_failures
from support.fx_cases import CASES
from support.tool import Graphc

MODEL = CASES / "stored_layouts/model.pt2"
PROGRAM = "archive/models/model.json"


def refusal(graphc, tmp_path, content, *options):
    (tmp_path / "model").write_bytes(content)
    return graphc("inspect", tmp_path / "model", *options, status=2).stderr


def test_bare_infinity_is_read(graphc, tmp_path):
    entries = entries_of(CASES / "reductions/model.pt2")
    assert b'"Infinity"' in entries[PROGRAM]
    entries[PROGRAM] = entries[PROGRAM].replace(b'"Infinity"', b"Infinity")
    (tmp_path / "model").write_bytes(zipped(entries))
    expected = graphc("inspect", CASES / "reductions/model.pt2", "--ir").stdout
    assert graphc("inspect", tmp_path / "model", "--ir").stdout == expected


def test_entries_past_4_gb_are_read(tmp_path):
    case = shutil.copytree(MODEL.parent, tmp_path / "case")
    with zipfile.ZipFile(case / "model.pt2", "w") as archive:
        archive.writestr("archive/.data/version", "6")
        archive.start_dir = 2**32  # where the next entry goes; the hole takes no disk space
        for name, content in entries_of(MODEL).items():
            archive.writestr(name, content)
    assert (case / "model.pt2").stat().st_size > 2**32
    assert evaluator_failures(case) == {}


def test_damaged_archives_are_refused(graphc, tmp_path):
    assert "zip" in refusal(graphc, tmp_path, MODEL.read_bytes()[:-100])
    entries = entries_of(MODEL)
    cut = {**entries, PROGRAM: entries[PROGRAM][:500]}
    assert "JSON is malformed" in refusal(graphc, tmp_path, zipped(cut))
    short = {name: data[:8] if "/weight_" in name else data for name, data in entries.items()}
    assert "do not fit its 8 stored bytes" in refusal(graphc, tmp_path, zipped(short))
    program = json.loads(entries[PROGRAM])
    program["schema_version"]["major"] = 9
    newer = {**entries, PROGRAM: json.dumps(program)}
    assert "schema version 9" in refusal(graphc, tmp_path, zipped(newer))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ((CASES / "text_readable/weights.pt").read_bytes(), "a PyTorch checkpoint"),
        (pickle.dumps({}, 2), "a PyTorch checkpoint"),
        (zipped({"m/data.pkl": b"", "m/constants.pkl": b""}), "a TorchScript archive"),
        ((CASES / "cache/in0.npz").read_bytes(), "a NumPy .npz file"),
        (b"import torch\n", "holds no FX graph"),
    ],
    ids=["checkpoint", "pickle", "torchscript", "npz", "source"],
)
def test_other_files_are_named(graphc, tmp_path, content, message):
    assert message in refusal(graphc, tmp_path, content)


@pytest.mark.parametrize("protocol", [2, 4])
def test_a_pickle_never_runs(graphc, tmp_path, protocol):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    weights = tmp_path / "weights.pt"
    for saved in (MakesFolder(), {"table": MakesFolder()}):
        weights.write_bytes(zipped({"w/data.pkl": pickle.dumps(saved, protocol)}))
        message = refusal(graphc, tmp_path, MODEL.read_bytes(), "--weights", weights)
        assert "asks to run posix.mkdir" in message
    assert not (tmp_path / "ran").exists()


def test_an_archive_names_only_its_own_entries(graphc: Graphc, tmp_path: Path) -> None:
    entries = entries_of(MODEL)
    table = "archive/data/weights/model_weights_config.json"
    config = json.loads(entries[table])
    weight = next(iter(config["config"].values()))
    (tmp_path / "outside").write_bytes(entries["archive/data/weights/" + weight["path_name"]])
    for path in (str(tmp_path / "outside"), "../../../outside"):
        weight["path_name"] = path
        changed = zipped({**entries, table: json.dumps(config)})
        assert "has no entry" in refusal(graphc, tmp_path, changed)


def test_an_archive_is_never_unpacked(graphc: Graphc, tmp_path: Path) -> None:
    (tmp_path / "in").mkdir()
    escapes = {"../escaped": b"x", str(tmp_path / "escaped"): b"x"}
    (tmp_path / "in/model").write_bytes(zipped(entries_of(MODEL) | escapes))
    graphc.compile(tmp_path / "in/model", tmp_path / "out", "--emit-only")
    assert not list(tmp_path.rglob("escaped"))


def test_a_truncated_pickle_is_refused(graphc, tmp_path):
    entries = entries_of(CASES / "text_readable/weights.pt")
    (name,) = (name for name in entries if name.endswith("data.pkl"))
    for length in range(0, len(entries[name]), 37):
        (tmp_path / "weights.pt").write_bytes(zipped({**entries, name: entries[name][:length]}))
        options = ["--weights", tmp_path / "weights.pt"]
        assert "the pickle is damaged" in refusal(graphc, tmp_path, MODEL.read_bytes(), *options)
