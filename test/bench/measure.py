"""The cost of a graphc command, and how figures are printed."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from support.tool import Graphc


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    megabytes: float


class Meter:
    """Runs graphc under GNU time. A direct child's peak memory would include this process's."""

    def __init__(self, folder: Path) -> None:
        self._report = folder / "cost.txt"
        self.graphc = Graphc(prefix=["time", "--format=%e %U %S %M", f"--output={self._report}"])

    def last(self) -> Cost:
        seconds, user, system, kibibytes = map(float, self._report.read_text().split())
        return Cost(seconds, user + system, kibibytes * 1024 / 1e6)


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str = ""
    remark: str = ""


def duration(name: str, cost: Cost) -> Figure:
    return Figure(name, cost.seconds, "s", f"{cost.cpu_seconds:.1f} CPU s")


def print_figures(figures: Iterable[Figure]) -> None:
    for figure in figures:
        value = f"{figure.value:.{0 if isinstance(figure.value, int) else 2}f}"
        line = f"  {figure.name:46}{value:>9} {figure.unit:4}{figure.remark}"
        print(line.rstrip(), flush=True)
