"""Run clang-tidy in parallel over a build's sources, skipping those already found clean.

A clean result is remembered by the content of everything that clang-tidy would read, in the user's
cache folder, so it holds for every checkout.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "graphc-clang-tidy"
# The build's flags may name warnings that only GCC has.
CLANG_TIDY = ["clang-tidy", "--quiet", "--extra-arg=-Wno-unknown-warning-option"]


@dataclass(frozen=True)
class Unit:
    source: Path
    folder: str
    command: list[str]  # without its output file; it ends in -c and the source


def read_units(build: Path) -> list[Unit]:
    units: dict[Path, Unit] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"]).resolve()
        command = shlex.split(entry["command"])
        output = command.index("-o")
        del command[output : output + 2]
        own = [] if build in source.parents else [source]
        if source.parent == build / "batches":
            own = [ROOT / name for name in re.findall(r'#include "(.*)"', source.read_text())]
        for file in own:
            units.setdefault(file, Unit(file, entry["directory"], [*command[:-1], str(file)]))
    return list(units.values())


@functools.cache
def file_digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


@functools.cache
def tool_identity() -> bytes:
    version = subprocess.check_output([CLANG_TIDY[0], "--version"], text=True)
    return repr((CLANG_TIDY, re.findall(r"version \S+", version))).encode()


def cache_entry(unit: Unit) -> Path | None:
    """Where a clean result is recorded, or None if the file does not even preprocess."""
    rule = subprocess.run(
        [*unit.command, "-M"], cwd=unit.folder, capture_output=True, text=True, check=False
    )
    if rule.returncode != 0:
        return None
    included = [
        Path(unit.folder, name) for name in shlex.split(rule.stdout.replace("\\\n", " "))[1:]
    ]
    configurations = [folder / ".clang-tidy" for folder in unit.source.parents]
    key = hashlib.sha256(tool_identity())
    key.update("\0".join(unit.command).replace(str(ROOT), "").encode())
    for path in [*included, *filter(Path.exists, configurations)]:
        key.update(file_digest(path))
    return CACHE / key.hexdigest()


def check(unit: Unit) -> str:
    entry = cache_entry(unit)
    if entry and entry.exists():
        return "unchanged"
    result = subprocess.run(
        [*CLANG_TIDY, unit.source, "--", *unit.command[1:-2]],
        cwd=unit.folder,
        capture_output=True,
        text=True,
        check=False,
    )
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return "failed"
    if entry:
        entry.touch()
    return "clean"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("paths", type=Path, nargs="*", default=[ROOT], help="files or folders")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_intermixed_args()
    build = options.build.resolve()
    units = [
        unit
        for unit in read_units(build)
        if any(unit.source.is_relative_to(path.resolve()) for path in options.paths)
    ]
    CACHE.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(options.jobs) as pool:
        outcomes = list(pool.map(check, units))
    counts = (f"{outcomes.count(name)} {name}" for name in ("clean", "unchanged", "failed"))
    print("clang-tidy:", ", ".join(counts))
    return 1 if "failed" in outcomes else 0


if __name__ == "__main__":
    sys.exit(main())
