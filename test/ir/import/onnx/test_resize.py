"""Sizes and pixels of Resize on which the rounding of floats has a say."""

import numpy as np
import pytest


def rows(*lengths):
    return [{"x": np.arange(length, dtype=np.float32)} for length in lengths]


@pytest.mark.parametrize("rounding", ["floor", "ceil", "round_prefer_floor"])
@pytest.mark.parametrize("coordinates", ["asymmetric", "half_pixel"])
def test_nearest_pixels(matches_runtime, coordinates, rounding):
    attributes = f'coordinate_transformation_mode = "{coordinates}", nearest_mode = "{rounding}"'
    for length, size in ((20, 92), (14, 46), (26, 44), (6, 74)):
        nodes = f"s = Constant <value_ints = [{size}]> ()  y = Resize <{attributes}> (x, , , s)"
        matches_runtime(nodes, *rows(length))
    for scale in (0.35, 0.7, 0.9, 1.3, 2.3, 3.0):
        nodes = f"s = Constant <value_floats = [{scale}]> ()  y = Resize <{attributes}> (x, , s)"
        first, *more = rows(10, 50, 90, 180, 333)
        matches_runtime(nodes, first, more=more, dynamic={"x": ["n"]})
