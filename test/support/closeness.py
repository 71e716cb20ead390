"""The rule by which `graphc run --expect` judges an output, as docs/cli.md gives it.

It needs only NumPy. core/tensor/compare.cpp is the original, and test/cli holds the two together.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

REACH = 4
GAP = 32
NOISE = 1e-6
LOUDEST = 100

# Fewer elements may be flat by chance.
FEWEST_TO_JUDGE = 8


def typical(magnitudes: Array) -> Array:
    """Of each row: the upper quartile without zeros and NaN, and less if zeros prevail."""
    count = (magnitudes > 0).sum(-1, keepdims=True)
    zeros = (magnitudes == 0).sum(-1, keepdims=True)
    position = np.maximum(zeros + (count - 1) * 3 // 4, 0)
    quartile = np.nan_to_num(np.take_along_axis(np.sort(magnitudes), position, -1))
    return np.asarray(quartile * np.sqrt(np.minimum(2 * count / np.maximum(count + zeros, 1), 1)))


def yardsticks(expected: Array) -> Array:
    """For each element, the size that its error is a share of."""
    own = np.where(np.isfinite(expected), np.abs(expected.astype(np.float64)), np.nan)
    if own.size == 0:
        return own
    top = np.nanmax(own, initial=0)
    rest = np.where(own < NOISE * min(top, LOUDEST), 0, own).reshape(
        -1, own.shape[-1] if own.ndim else 1
    )
    while top >= GAP * max(below := rest[rest < top / REACH].max(initial=0), 1):
        top = below
    rest[rest > top] = np.nan
    usual = np.maximum(typical(rest), typical(rest.ravel()))
    scale = np.minimum(REACH * np.fmax(rest, usual), top) if top > 0 else np.ones_like(rest)
    return np.asarray(np.fmax(own, scale.reshape(own.shape)))


def errors(got: Array, expected: Array) -> Array:
    """For each element. It is infinite where an integer, a NaN or an infinity differs."""
    if expected.dtype.kind != "f":
        return np.where(got == expected, 0, np.inf)
    with np.errstate(all="ignore"):
        shares = np.abs(got.astype(np.float64) - expected) / yardsticks(expected)
    same = (got == expected) | (np.isnan(got) & np.isnan(expected))
    return np.where(same, 0, np.where(np.isfinite(shares), shares, np.inf))


def worst_error(got: Array, expected: Array) -> float:
    """The least tolerance at which `got` passes."""
    return float(errors(got, expected).max(initial=0)) if got.shape == expected.shape else np.inf


def pairs_of(actual: Sequence[Array], expected: Sequence[Array]) -> Iterator[tuple[Array, Array]]:
    """Types and shapes must be equal."""
    for index, pair in enumerate(zip(actual, expected, strict=True)):
        got, wanted = map(np.asarray, pair)
        if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
            raise AssertionError(
                f"output {index} is {got.dtype}{got.shape}, expected {wanted.dtype}{wanted.shape}"
            )
        yield got, wanted


def is_flat(expected: Array, tolerance: float) -> bool:
    """Whether it is constant or saturated: its two extremes and their mean would pass for it."""
    if expected.dtype.kind != "f":
        limits = np.iinfo(expected.dtype) if expected.dtype.kind in "iu" else None
        # Zeros and ones, as of a mask, do tell something.
        saturated = limits and np.isin(expected, [limits.min, limits.max]).all()
        return bool(saturated or (expected == expected.flat[0]).all())
    exact = expected.astype(np.float64)
    finite = exact[np.isfinite(exact)]
    if finite.size == 0:
        return True
    low, high = finite.min(), finite.max()
    middle, quarter = low / 2 + high / 2, high / 4 - low / 4
    levels = np.select([exact < middle - quarter, exact > middle + quarter], [low, high], middle)
    return worst_error(np.where(np.isfinite(exact), levels, exact), expected) <= tolerance


def assert_telling(expected: Sequence[Array], tolerance: float) -> None:
    """Flat outputs, or a tolerance so wide that they seem so, hide what was computed."""
    judged = [array for array in map(np.asarray, expected) if array.size >= FEWEST_TO_JUDGE]
    if judged and all(is_flat(array, tolerance) for array in judged):
        raise AssertionError(
            f"the expected outputs are constant or saturated, at a tolerance of {tolerance}; "
            "choose other inputs or weights, or pass flat=True if that is the point"
        )


def assert_close(
    actual: Sequence[Array], expected: Sequence[Array], tolerance: float, flat: bool = False
) -> None:
    """Also refuses expected values that many a wrong computation would give, unless `flat`."""
    for index, (got, wanted) in enumerate(pairs_of(actual, expected)):
        shares = errors(got, wanted)
        if off := np.count_nonzero(shares > tolerance):
            at = tuple(map(int, np.unravel_index(shares.argmax(), shares.shape)))
            raise AssertionError(
                f"output {index} has error {shares[at]:.1e} at {at}: {got[at]}, expected "
                f"{wanted[at]} ({off} of {shares.size} elements are beyond {tolerance})"
            )
    if not flat:
        assert_telling(expected, tolerance)


def assert_each_close(
    actual: Sequence[Array], expected: Sequence[Array], rtol: float, atol: float
) -> None:
    """The rule of ONNX's test runner, by which an element's neighbours excuse nothing."""
    for index, (got, wanted) in enumerate(pairs_of(actual, expected)):
        near = np.isclose(got, wanted, rtol, atol, True) if got.dtype.kind == "f" else got == wanted
        if not near.all():
            at = tuple(map(int, np.unravel_index(near.argmin(), near.shape)))
            raise AssertionError(
                f"output {index} has {got[at]} at {at}, expected {wanted[at]} ({(~near).sum()} of "
                f"{near.size} elements are beyond rtol {rtol} and atol {atol})"
            )
