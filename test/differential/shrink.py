"""Makes a failing case as small as it can be while it still fails."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from differential.case import Case
from differential.graph import names_read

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


def shape_arithmetic(case: Case) -> set[str]:
    """The nodes that compute from sizes alone. As inputs, their results would be another matter."""
    names: set[str] = set()
    for node in case.nodes:
        read = [name for name in names_read([node]) if not case.values[name].is_weight]
        if node.op_type == "Shape" or (read and names.issuperset(read)):
            names.add(node.name)
    return names


def with_fewest_nodes(case: Case, fails: Callable[[Case], bool]) -> Case:
    sizes = shape_arithmetic(case)

    def keeping(names: list[str]) -> Case:
        kept = set(names)
        for node in reversed(case.nodes):
            if node.name in kept:
                kept |= sizes.intersection(names_read([node]))
        return replace(case, nodes=[node for node in case.nodes if node.name in kept])

    others = [node.name for node in case.nodes if node.name not in sizes]
    return keeping(fewest(others, lambda names: fails(keeping(names)), least=1))


def shrink(case: Case, fails: Callable[[Case], bool]) -> Case:
    calls = fewest(case.calls, lambda calls: fails(replace(case, calls=calls)), least=1)
    case = with_fewest_nodes(replace(case, calls=calls), fails)
    present = [x.name for x in case.outputs() if x.name in case.exposed]
    case = replace(case, exposed=fewest(present, lambda names: fails(replace(case, exposed=names))))
    options = fewest(case.options, lambda options: fails(replace(case, options=options)))
    case = replace(case, options=options)
    static = replace(case, dynamic=False)
    return static if len(calls) == 1 and fails(static) else case
