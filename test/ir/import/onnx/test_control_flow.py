"""Branches, loops and sequences, with conditions and lengths that change between runs."""

import numpy as np
import pytest

from support.onnx_text import ints, normal

TRUE = {"yes": np.array(True)}


def test_branches_of_different_sizes(matches_runtime):
    nodes = """y = If (c) <
        then_branch = a () => (float[?] t) { t = Concat <axis = 0> (x, x) },
        else_branch = b () => (float[?] e) { e = Neg (x) }>"""
    first, second = ({"x": normal(3), "c": np.array(c)} for c in (True, False))
    matches_runtime(nodes, first, more=[second])


def test_loop_that_stops_early_stacks_only_its_turns(matches_runtime):
    nodes = """y, all = Loop (limit, yes, x) <body = b (int64 i, bool c, float[2] v) =>
        (bool more, float[2] next, float[2] seen) {
            next = Add (v, v)
            seen = Identity (v)
            top = ReduceMax <keepdims = 0> (next)
            more = Less (top, bound)
        }>"""
    x = np.array([1, 3], np.float32)
    first, *more = ({"x": x, "limit": np.array(limit)} for limit in (100, 2, 1))
    matches_runtime(nodes, first, TRUE | {"bound": np.array(50, np.float32)}, "y, all", more=more)


@pytest.mark.parametrize("rows", [3, "n"])
def test_loop_appends_to_a_sequence(matches_runtime, rows):
    nodes = """rows = SplitToSequence <keepdims = 0> (x)
        n = SequenceLength (rows)
        none = SequenceEmpty ()
        all = Loop (n, yes, none) <body = b (int64 i, bool c, seq(float[?]) old) =>
            (bool more, seq(float[?]) new) {
                more = Identity (c)
                row = SequenceAt (rows, i)
                twice = Add (row, row)
                new = SequenceInsert (old, twice)
            }>
        y = ConcatFromSequence <axis = 0> (all)
        z = ConcatFromSequence <axis = 1, new_axis = 1> (all)"""
    matches_runtime(nodes, {"x": normal(3, 4)}, TRUE, "y, z", dynamic={"x": [rows, 4]})


def test_branch_result_whose_size_depends_on_data(matches_runtime):
    nodes = """y = If (c) <
        then_branch = a () => (int64[1, ?] t) { r = Relu (x) t = NonZero (r) },
        else_branch = b () => (int64[1, ?] e) { e = NonZero (x) }>"""
    first, second = ({"x": normal(9), "c": np.array(c)} for c in (True, False))
    matches_runtime(nodes, first, more=[second])


def test_squeeze_if_the_size_is_one(matches_runtime):
    nodes = """n = Shape <end = 1> (x)
        single = Equal (n, one)
        y = If (single) <then_branch = a () => (t) { t = Squeeze (x, zero) },
                         else_branch = b () => (e) { e = Identity (x) }>"""
    weights = {"one": ints(1), "zero": ints(0)}
    matches_runtime(nodes, {"x": normal(1, 3)}, weights, dynamic={"x": ["n", 3]})


@pytest.mark.parametrize("condition", ["Identity (c)", "Less (top, bound)"])
def test_loop_grows_its_value(matches_runtime, condition):
    nodes = f"""y, tops = Loop (limit, yes, x) <body = b (int64 i, bool c, float[2, ?] v) =>
        (bool more, float[2, ?] next, float top) {{
            total = ReduceSum (v, one)
            next = Concat <axis = 1> (v, total)
            top = ReduceMax <keepdims = 0> (next)
            more = {condition}
        }}>"""
    weights = TRUE | {"one": ints(1), "bound": np.array(50, np.float32)}
    first, *more = ({"x": abs(normal(2, n)), "limit": np.array(20 // n)} for n in (1, 3, 9))
    matches_runtime(nodes, first, weights, "y, tops", dynamic={"x": [2, "n"]}, more=more)


def test_short_loop_may_grow_its_value(matches_runtime):
    nodes = """y = Loop (n, yes, x) <body = b (int64 i, bool c, float[?] v) =>
        (bool more, float[?] next) { more = Identity (c) next = Concat <axis = 0> (v, x) }>"""
    matches_runtime(nodes, {"x": normal(5)}, TRUE | {"n": np.array(3)})


def test_scan_along_other_axes_and_backwards(matches_runtime):
    nodes = """y, all = Scan (s, x) <num_scan_inputs = 1, scan_input_axes = [1],
        scan_input_directions = [1], scan_output_axes = [-1], scan_output_directions = [1],
        body = b (float[2] v, float[2] row) => (float[2] next, float[2] seen) {
            next = Add (v, row)
            seen = Mul (v, row)
        }>"""
    inputs = {"s": normal(2), "x": normal(2, 5)}
    matches_runtime(nodes, inputs, outputs="y, all", dynamic={"x": [2, "n"]})


def test_sequence_positions_at_run_time(matches_runtime):
    nodes = """pieces = SplitToSequence (x, lengths)
        longer = SequenceInsert (pieces, x, at)
        shorter = SequenceErase (longer, one)
        y = ConcatFromSequence <axis = 0> (shorter)
        z = SequenceAt (shorter, at)"""
    first, *more = ({"x": normal(6), "at": np.array(at)} for at in (0, 2, -1))
    matches_runtime(nodes, first, {"lengths": ints(1, 2, 3), "one": np.array(1)}, "y, z", more=more)


@pytest.mark.parametrize("rows", [3, "n"])
def test_sequence_map(matches_runtime, rows):
    nodes = """rows = SplitToSequence (x)
        mapped = SequenceMap (rows, w) <body = b (float[1, 4] row, float[4] by) =>
            (float[1, 4] out) { out = Mul (row, by) }>
        y = ConcatFromSequence <axis = 1> (mapped)"""
    matches_runtime(nodes, {"x": normal(3, 4)}, {"w": normal(4)}, dynamic={"x": [rows, 4]})
