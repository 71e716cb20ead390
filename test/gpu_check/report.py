"""The results. Each is on the disk as soon as it is known, since a visit may end at any moment."""

import dataclasses
import json
import statistics
import threading
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

WAYS = ("eager", "torch.compile", "graphc", "tuned")
OUR_WAYS = ("graphc", "tuned")
LINES_SHOWN = 30

Verdict = Literal["passed", "failed", "skipped", "no time"]


@dataclass(frozen=True)
class Check:
    group: str
    name: str
    verdict: Verdict
    detail: str = ""


@dataclass(frozen=True)
class Outcome:
    milliseconds: float | None = None
    error: float | None = None  # as `graphc run --expect` measures it
    problem: str = ""
    failed: bool = False  # otherwise the problem is a lack of time


OUT_OF_TIME = Outcome(problem="the time ran out; raise --seconds")


@dataclass
class Row:
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    # For each launch: its time on the GPU, beside the simulator's counts.
    launches: list[dict[str, Any]] = field(default_factory=list)
    # Of a step of generation: the weights and the cache, and the memory's peak in bytes a second.
    step_bytes: int | None = None
    peak_bandwidth: int | None = None

    def milliseconds(self, way: str) -> float | None:
        return self.outcomes.get(way, Outcome()).milliseconds


def cell(outcome: Outcome | None) -> str:
    if outcome is None:
        return "-"
    if outcome.problem:
        return "FAILED" if outcome.failed else "no time"
    return "ok" if outcome.milliseconds is None else f"{outcome.milliseconds:.3f}"


class Report:
    def __init__(self, files: list[Path], rehearsal: bool) -> None:
        self._files = files
        self._rehearsal = rehearsal
        self._lock = threading.Lock()
        self._checks: list[Check] = []
        self._rows: dict[str, Row] = {}
        self._is_complete = False

    @property
    def passed(self) -> bool:
        """PyTorch's own failures are shown, but are not graphc's."""
        outcomes = [pair for row in self._rows.values() for pair in row.outcomes.items()]
        return (
            self._is_complete
            and all(check.verdict in ("passed", "skipped") for check in self._checks)
            and not any(outcome.failed for way, outcome in outcomes if way in OUR_WAYS)
        )

    def add_check(self, check: Check) -> None:
        with self._lock:
            is_first = all(other.verdict != "failed" for other in self._checks)
            self._checks.append(check)
            self._save()
            if check.verdict == "failed":
                lines = check.detail.splitlines()[: LINES_SHOWN if is_first else 1]
                print(f"FAILED {check.group}: {check.name}:", "\n    ".join(lines), flush=True)

    def add_outcome(self, name: str, way: str, outcome: Outcome) -> None:
        if self._rehearsal:
            outcome = dataclasses.replace(outcome, milliseconds=None)
        with self._lock:
            self._rows.setdefault(name, Row()).outcomes[way] = outcome
            self._save()
            print(f"{name}, {way}: {cell(outcome)} {outcome.problem}".rstrip(), flush=True)

    def add_launches(self, name: str, launches: list[dict[str, Any]]) -> None:
        if self._rehearsal:
            launches = [{**launch, "milliseconds": None} for launch in launches]
        with self._lock:
            self._rows.setdefault(name, Row()).launches = launches
            self._save()

    def add_traffic(self, name: str, step_bytes: int, peak_bandwidth: int | None) -> None:
        with self._lock:
            row = self._rows.setdefault(name, Row())
            row.step_bytes, row.peak_bandwidth = step_bytes, peak_bandwidth
            self._save()

    def print_group(self, group: str) -> None:
        checks = [check for check in self._checks if check.group == group]
        counts = Counter(check.verdict for check in checks)
        print(f"{group}:", ", ".join(f"{count} {verdict}" for verdict, count in counts.items()))
        for check in (check for check in checks if check.verdict == "skipped"):
            print(f"  skipped {check.name}: {check.detail}")
        print(end="", flush=True)

    def finish(self) -> None:
        self._is_complete = True
        self._save()
        if self._rows:
            self._print_latencies()
            self._print_bandwidths()
        if any(row.launches for row in self._rows.values()):
            self._print_counts()
        if first := next((check for check in self._checks if check.verdict == "failed"), None):
            lines = first.detail.splitlines()[:LINES_SHOWN]
            print(f"\nThe first failure was {first.group}: {first.name}:", "\n    ".join(lines))

    def _print_latencies(self) -> None:
        print("\nMedian milliseconds of a run, and graphc's error.")
        if self._rehearsal:
            print("A rehearsal: graphc ran on the simulator and PyTorch on the CPU, so no times.")
        width = max(map(len, self._rows))
        print(" " * width + "".join(f"{way:>15}" for way in WAYS) + f"{'error':>10}")
        for name, row in self._rows.items():
            cells = "".join(f"{cell(row.outcomes.get(way)):>15}" for way in WAYS)
            error = row.outcomes.get("graphc", Outcome()).error
            print(f"{name:<{width}}{cells}{'' if error is None else f'{error:.1e}':>10}")
        for way in OUR_WAYS:
            rows = self._rows.values()
            pairs = [(row.milliseconds("torch.compile"), row.milliseconds(way)) for row in rows]
            if ratios := [theirs / ours for theirs, ours in pairs if theirs and ours]:
                mean = statistics.geometric_mean(ratios)
                print(
                    f"{way}: {mean:.2f} times torch.compile's speed "
                    f"(geometric mean of {len(ratios)})"
                )

    def _print_bandwidths(self) -> None:
        for name, row in self._rows.items():
            for way in WAYS:
                if not (row.step_bytes and (milliseconds := row.milliseconds(way))):
                    continue
                rate, peak = 1000 * row.step_bytes / milliseconds, row.peak_bandwidth
                share = f", {rate / peak:.0%} of the memory's bandwidth" if peak else ""
                speed = f"{1000 / milliseconds:.0f} steps/s, {rate / 1e9:.0f} GB/s"
                print(f"{name}, {way}: {speed}{share}")

    def _print_counts(self) -> None:
        print("\nThe kernels' milliseconds on the GPU, beside the simulator's counts.")
        width = max(map(len, self._rows))
        counts = ("bytes", "instructions", "flops")
        print(" " * width + "".join(f"{title:>18}" for title in ("launches", "ms", *counts)))
        for name, row in ((name, row) for name, row in self._rows.items() if row.launches):
            times = [launch["milliseconds"] for launch in row.launches]
            shown = cell(Outcome(None if None in times else sum(times)))
            totals = (sum(launch[count] for launch in row.launches) for count in counts)
            cells = "".join(f"{total:>18,}" for total in totals)
            print(f"{name:<{width}}{len(row.launches):>18}{shown:>18}{cells}")

    def _save(self) -> None:
        results = {
            "rehearsal": self._rehearsal,
            "complete": self._is_complete,
            "passed": self.passed,
            "checks": [dataclasses.asdict(check) for check in self._checks],
            "models": {name: dataclasses.asdict(row) for name, row in self._rows.items()},
        }
        for file in self._files:
            partial = file.with_name(file.name + ".partial")
            partial.write_text(json.dumps(results, indent=1) + "\n")
            partial.replace(file)
