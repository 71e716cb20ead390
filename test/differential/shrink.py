"""Makes a failing case as small as it can be while it still fails."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from differential.case import Case

T = TypeVar("T")


def fewest(items: Sequence[T], fails: Callable[[list[T]], bool], least: int = 0) -> list[T]:
    """Drops runs of items, halving their length, until no single item can go."""
    kept = list(items)
    run = max(len(kept) // 2, 1)
    while True:
        before = len(kept)
        for end in range(before, 0, -run):
            trial = kept[: max(end - run, 0)] + kept[end:]
            if len(trial) >= least and fails(trial):
                kept = trial
        if run == 1 and len(kept) == before:
            return kept
        run = max(run // 2, 1)


def shrink(case: Case, fails: Callable[[Case], bool]) -> Case:
    calls = fewest(case.calls, lambda calls: fails(replace(case, calls=calls)), least=1)
    case = replace(case, calls=calls)
    nodes = fewest(case.nodes, lambda nodes: fails(replace(case, nodes=nodes)), least=1)
    case = replace(case, nodes=nodes)
    present = [x.name for x in case.outputs() if x.name in case.exposed]
    case = replace(case, exposed=fewest(present, lambda names: fails(replace(case, exposed=names))))
    options = fewest(case.options, lambda options: fails(replace(case, options=options)))
    case = replace(case, options=options)
    static = replace(case, dynamic=False)
    return static if len(calls) == 1 and fails(static) else case
