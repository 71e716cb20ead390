"""Checks a case folder on the GPU, and keeps the evidence if it fails."""

import json
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gpu_check import processes
from gpu_check.report import Check
from graphc import _installation
from support.closeness import worst_error

TOLERANCES = {"fp32": 1e-4, "tf32": 1e-2, "fp16": 2e-2, "bf16": 1e-1}
HOPPER, HOPPERS_OWN = "sm_90", "sm_90a"


class CaseFailure(Exception):
    pass


class OutOfTime(Exception):
    pass


def graphc(deadline: float, *arguments: object, **variables: str) -> processes.Finished:
    done = processes.run([_installation.command(), *arguments], deadline, variables)
    if done.status is None:
        raise OutOfTime(f"{arguments[0]}: {done.problem}")
    if done.problem:
        raise CaseFailure(f"{arguments[0]}: {done.explanation()}")
    return done


@dataclass(frozen=True)
class Case:
    name: str
    folder: Path
    work: Path  # holds its artifact and its results

    @property
    def artifact(self) -> Path:
        return self.work / "artifact"

    @property
    def inputs(self) -> list[Path]:
        return sorted(self.folder.glob("in[0-9]*.npz"), key=lambda file: int(file.stem[2:]))

    @property
    def description(self) -> dict[str, Any]:
        return dict(json.loads((self.folder / "case.json").read_text()))

    @property
    def precision(self) -> str:
        flags = self.description.get("flags", [])
        return str(flags[flags.index("--precision") + 1]) if "--precision" in flags else "fp32"

    def compile(self, architecture: str, deadline: float) -> None:
        case = self.description
        models = case["model"] if isinstance(case["model"], list) else [case["model"]]
        arguments = [*(self.folder / model for model in models), *case.get("flags", [])]
        arguments += ["--weights", self.folder / case["weights"]] if "weights" in case else []
        arguments += [word for link in case.get("links", []) for word in ("--link", link)]
        arguments += [] if "--arch" in arguments else ["--arch", architecture]
        self.work.mkdir(parents=True, exist_ok=True)
        graphc(deadline, "compile", *arguments, "-o", self.artifact)

    def run_arguments(self, given: Path) -> list[object]:
        state = ["--state", self.work / "state.npz"] if self.description.get("stateful") else []
        return ["run", self.artifact, "--device", "cuda", "-i", given, *state]

    def run_all(self, deadline: float, **variables: str) -> float:
        """Gives the worst error."""
        (self.work / "state.npz").unlink(missing_ok=True)
        errors = []
        for given in self.inputs:
            result = self.work / given.name.replace("in", "got", 1)
            graphc(deadline, *self.run_arguments(given), "-o", result, **variables)
            errors.append(self.judge(given, result))
        return max(errors)

    def judge(self, given: Path, result: Path) -> float:
        tolerance = max(self.description.get("tolerance", 0), TOLERANCES[self.precision])
        expected = given.with_name(given.name.replace("in", "out", 1))
        with np.load(result) as got, np.load(expected) as wanted:
            if len(got) != len(wanted):
                raise CaseFailure(f"it gives {len(got)} outputs, not {len(wanted)}")
            errors = {name: worst_error(got[name], wanted[str(at)]) for at, name in enumerate(got)}
        name = max(errors, key=errors.__getitem__)
        if errors[name] > tolerance:
            raise CaseFailure(
                f"with {given.name}, the error of {name} is {errors[name]:.1e}, above {tolerance}"
            )
        return errors[name]


def find_cases(top: Path, work: Path) -> list[Case]:
    folders = sorted(file.parent for file in top.resolve().rglob("case.json"))
    names = [str(folder.relative_to(top.resolve().parent)) for folder in folders]
    return [Case(name, folder, work / name) for name, folder in zip(names, folders, strict=True)]


@dataclass(frozen=True)
class Checker:
    architecture: str  # the GPU's
    evidence: Path
    deadline: float

    def check(self, group: str, case: Case) -> tuple[Check, float | None]:
        """Also gives the error of the case's artifact, if it is left with one that is right."""
        # Hopper's own instructions are for 16-bit products.
        is_own = self.architecture == HOPPER and case.precision in ("fp16", "bf16")
        architecture = HOPPERS_OWN if is_own else self.architecture
        try:
            case.compile(architecture, self.deadline)
            return Check(group, case.name, "passed"), case.run_all(self.deadline)
        except OutOfTime as lack:
            return Check(group, case.name, "no time", str(lack)), None
        except CaseFailure as failure:
            notes = [f"for {architecture}, {failure}", self._examine(case, architecture, failure)]
        error = None
        try:
            if is_own:
                case.compile(HOPPER, self.deadline)
                error = case.run_all(self.deadline)
                notes.insert(1, f"for {HOPPER}, it is right")
        except (CaseFailure, OutOfTime) as failure:
            notes += [f"for {HOPPER}, {failure}", self._examine(case, HOPPER, failure)]
        return Check(group, case.name, "failed", "\n".join(notes)), error

    def _examine(self, case: Case, architecture: str, failure: Exception) -> str:
        kept = self.evidence / f"{case.name}.{architecture}"
        shutil.copytree(case.work, kept, dirs_exist_ok=True)
        for file in case.folder.glob("*.npz"):
            shutil.copy(file, kept)
        (kept / "failure.txt").write_text(f"{failure}\n")
        notes = []
        if case.artifact.exists():
            try:
                case.run_all(self.deadline, GRAPHC_ONE_BY_ONE="1")
                notes.append("one launch at a time, it is right")
            except (CaseFailure, OutOfTime) as again:
                notes.append(f"one launch at a time, {again}")
            if sanitizer := shutil.which("compute-sanitizer"):
                command = [sanitizer, _installation.command(), *case.run_arguments(case.inputs[0])]
                done = processes.run(command, self.deadline)
                log = f"{shlex.join(map(str, command))}\n{done.explanation()}\n"
                (kept / "compute-sanitizer.txt").write_text(log)
                notes += [line for line in log.splitlines() if "ERROR SUMMARY" in line]
        return "\n".join([*notes, f"the evidence is in {kept}"])
