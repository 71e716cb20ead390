"""What the check and the process of each model tell each other."""

from collections.abc import Iterable
from dataclasses import dataclass, field

MODELS = ("bert", "gpt2", "vit", "resnet", "llama_decode")
WAYS = ("eager", "torch.compile", "graphc", "tuned")


@dataclass(frozen=True)
class Job:
    model: str
    batches: list[int]
    ways: list[str]
    rehearsal: bool
    folder: str
    # As time.time() gives them.
    prepared_by: float
    timed_by: float


@dataclass(frozen=True)
class Outcome:
    milliseconds: float | None = None
    error: float | None = None  # as a share of an output's largest magnitude
    problem: str = ""
    failed: bool = False  # otherwise the problem is a lack of time


OUT_OF_TIME = Outcome(problem="the time ran out; raise --seconds")


@dataclass
class Row:
    model: str
    batch: int
    outcomes: dict[str, Outcome] = field(default_factory=dict)

    def milliseconds(self, way: str) -> float | None:
        return self.outcomes.get(way, Outcome()).milliseconds

    @staticmethod
    def merged(rows: Iterable["Row"]) -> list["Row"]:
        whole: dict[tuple[str, int], Row] = {}
        for row in rows:
            whole.setdefault((row.model, row.batch), row).outcomes.update(row.outcomes)
        return list(whole.values())
