"""Sizes that only a loop or a branch finds."""

import numpy as np
import pytest

from support.onnx_text import ints, normal

SCALARS = {"yes": np.array(True), "forever": np.array(2**63 - 1), "zero": np.array(0)}
SCALARS |= {"one": np.array(1), "last": np.array(-1), "level": np.float32(0.3)}
SCALARS |= {"first": ints(0), "second": ints(1), "end": ints(-1), "two": ints(2)}

# The values of row i of x that are above the level.
CHOSEN = (
    "row = Gather (x, i)  good = Greater (row, level)  chosen = Compress <axis = 0> (row, good)"
)
# A loop over the rows of x, which either has a count or ends by its condition.
ROWS = "rows = Shape <end = 1> (x)  n = Squeeze (rows)  some = Less (zero, n)"
ENDINGS = {
    "counted": ("n, yes", "go = Identity (c)"),
    "conditional": ("forever, some", "done = Add (i, one)  go = Less (done, n)"),
}


@pytest.fixture(params=ENDINGS)
def over_rows(request, matches_runtime):
    """`nodes` has LOOP for a loop's first two inputs, and GO for the nodes of its condition."""

    def check(nodes, weights=None, outputs="y", counts=(5, 1)):
        inputs, condition = ENDINGS[request.param]
        nodes = ROWS + " " + nodes.replace("LOOP", inputs).replace("GO", condition)
        first, *more = ({"x": normal(count, 6)} for count in counts)
        for given in (first, *more):
            given["x"][:1, 0] = 1
        first["x"][2] = -1
        weights = SCALARS | (weights or {})
        matches_runtime(nodes, first, weights, outputs, dynamic={"x": ["r", 6]}, more=more)

    return check


def test_ragged_pieces_join_a_tensor_on_any_axis(over_rows):
    nodes = f"""y, z = Loop (LOOP, flat, wide) <body = b (int64 i, bool c, v, w) => (go, a, b) {{
        {CHOSEN}  GO
        a = Concat <axis = 0> (v, chosen)
        line = Unsqueeze (chosen, first)  minus = Neg (line)  both = Concat <axis = 0> (line, minus)
        b = Concat <axis = 1> (w, both) }}>"""
    over_rows(nodes, {"flat": normal(0), "wide": normal(2, 1)}, "y, z", (5, 1, 0))


def test_a_branch_decides_whether_to_append_and_an_inner_loop_how_often(over_rows):
    nodes = f"""y = Loop (LOOP, start) <body = b (int64 i, bool c, v) => (go, w) {{
        {CHOSEN}  GO
        k = Size (chosen)
        w = Loop (k, yes, v) <body = inner (int64 j, bool d, s) => (on, t) {{
            on = Identity (d)  item = Gather (chosen, j)  top = Gather <axis = 1> (s, end)
            least = ReduceMin <keepdims = 0> (top)  is_new = Greater (item, least)
            t = If (is_new) <
                then_branch = grow () => (g) {{
                    e = Sub (top, item)  g = Concat <axis = 1> (s, e) }},
                else_branch = keep () => (h) {{ h = Identity (s) }}> }}> }}>"""
    over_rows(nodes, {"start": abs(normal(2, 1))})


def test_values_shrink_trade_places_and_keep_what_they_were(over_rows):
    nodes = f"""y, z, u = Loop (LOOP, p, q, p) <body = b (int64 i, bool c, v, w, o) =>
        (go, a, b, old) {{
        {CHOSEN}  GO
        b = Concat <axis = 0> (v, chosen)
        a = Slice (w, second, far)
        old = Identity (v) }}>"""
    over_rows(nodes, {"p": normal(3), "q": normal(9), "far": ints(99)}, "y, z, u")


def test_one_value_is_continued_in_two_ways(over_rows):
    nodes = f"""y, z = Loop (LOOP, p, p) <body = b (int64 i, bool c, v, w) => (go, a, b) {{
        {CHOSEN}  GO
        a = Concat <axis = 0> (v, chosen)
        b = Concat <axis = 0> (v, row, w) }}>"""
    over_rows(nodes, {"p": normal(3)}, "y, z")


def test_a_cache_grows_under_attention(over_rows):
    nodes = """y, keys = Loop (LOOP, h, none) <body = b (int64 i, bool c, q, past) =>
        (go, next, k) {
        GO  row = Gather (x, i)  key = Add (q, row)
        k = Concat <axis = 1> (past, key)
        turned = Transpose <perm = [0, 2, 1]> (k)  scores = MatMul (q, turned)
        shares = Softmax (scores)  next = MatMul (shares, k) }>"""
    over_rows(nodes, {"h": normal(2, 1, 6), "none": normal(2, 0, 6)}, "y, keys")


def test_a_sequence_of_ragged_pieces_is_joined_and_indexed(over_rows):
    nodes = f"""none = SequenceEmpty ()
        all = Loop (LOOP, none) <body = b (int64 i, bool c, seq(float[?, ?]) old) => (go, new) {{
            {CHOSEN}  GO
            piece = Mul (chosen, column)  new = SequenceInsert (old, piece) }}>
        y = ConcatFromSequence <axis = 1> (all)
        z = SequenceAt (all, zero)
        length = SequenceLength (all)
        longer = SequenceInsert (all, column, zero)  shorter = SequenceErase (longer)
        u = ConcatFromSequence <axis = 1> (shorter)"""
    over_rows(nodes, {"column": normal(2, 1)}, "y, z, length, u")


def test_a_loop_reads_the_sequence_that_it_appends_to_at_times(over_rows):
    nodes = """start = SequenceConstruct (p)
        all = Loop (LOOP, start) <body = b (int64 i, bool c, seq(float[?]) old) => (go, new) {
            GO  row = Gather (x, i)  latest = SequenceAt (old, last)  sum = Add (row, latest)
            top = ReduceMax <keepdims = 0> (row)  is_high = Greater (top, level)
            new = If (is_high) <then_branch = a () => (t) { t = SequenceInsert (old, sum) },
                                else_branch = k () => (e) { e = Identity (old) }> }>
        y = ConcatFromSequence <axis = 1, new_axis = 1> (all)"""
    over_rows(nodes, {"p": normal(6)})


def test_a_sequence_whose_tensors_differ_on_several_axes_is_mapped(over_rows):
    nodes = f"""none = SequenceEmpty ()
        all = Loop (LOOP, none) <body = b (int64 i, bool c, seq(float[?, ?]) old) => (go, new) {{
            {CHOSEN}  GO
            longer = Concat <axis = 0> (chosen, row)  tall = Unsqueeze (longer, second)
            piece = Mul (tall, chosen)  new = SequenceInsert (old, piece) }}>
        sums = SequenceMap (all) <body = m (float[?, ?] t) => (float[?] s) {{
            s = ReduceSum <keepdims = 0> (t, first) }}>
        y = ConcatFromSequence <axis = 0> (sums)
        z = SequenceAt (all, zero)"""
    over_rows(nodes, outputs="y, z")


def test_what_is_stacked_has_a_size_that_only_the_body_finds(over_rows):
    nodes = """y, z = Loop (LOOP) <body = b (int64 i, bool c) => (go, picked, again) {
        GO  row = Gather (x, i)  top = Gather (x, zero)  good = Greater (top, level)
        picked = Compress <axis = 0> (row, good)  again = Neg (row) }>"""
    over_rows(nodes, outputs="y, z")


def test_a_sequence_that_only_the_run_finds_even_is_stacked(over_rows):
    nodes = """none = SequenceEmpty ()
        all = Loop (LOOP, none) <body = b (int64 i, bool c, seq(float[?]) old) => (go, new) {
            GO  row = Gather (x, i)  top = Gather (x, zero)  good = Greater (top, level)
            picked = Compress <axis = 0> (row, good)  new = SequenceInsert (old, picked) }>
        y = ConcatFromSequence <axis = 1, new_axis = 1> (all)"""
    over_rows(nodes)


def test_a_loop_goes_on_until_nothing_is_left(matches_runtime):
    nodes = """left, y = Loop ("", yes, x, none) <body = b (int64 i, bool c, v, kept) =>
        (go, rest, more) {
        top = ReduceMax (v)  more = Concat <axis = 0> (kept, top)
        gap = Sub (top, v)  far = Greater (gap, level)  rest = Compress <axis = 0> (v, far)
        k = Size (rest)  go = Less (zero, k) }>"""
    weights = SCALARS | {"none": normal(0)}
    matches_runtime(
        nodes, {"x": normal(20)}, weights, dynamic={"x": ["n"]}, more=[{"x": normal(1)}]
    )


EACH_PIECE = """count = SequenceLength (pieces)  none = SequenceEmpty ()
    all = Loop (count, yes, none) <body = b (int64 i, bool c, seq(float[?, ?]) old) => (go, new) {
        go = Identity (c)  piece = SequenceAt (pieces, i)  shares = Softmax <axis = 1> (piece)
        new = SequenceInsert (old, shares) }>
    y = ConcatFromSequence <axis = 1> (all)
    z = SequenceAt (pieces, last)"""


@pytest.mark.parametrize(("size", "others"), [("n", [8, 3]), (1030, [])])
def test_the_last_piece_of_a_split_is_shorter(matches_runtime, size, others):
    first, *more = ({"x": normal(2, n)} for n in [10 if others else size, *others])
    nodes = "pieces = SplitToSequence <axis = 1> (x, four)" + EACH_PIECE
    weights = SCALARS | {"four": np.array(4)}
    matches_runtime(nodes, first, weights, "y, z", dynamic={"x": [2, size]}, more=more)


def test_a_split_has_as_many_lengths_as_the_run_gives(matches_runtime):
    first, second = ({"x": normal(2, 9), "lengths": ints(*k)} for k in ([2, 1, 4, 2], [9]))
    nodes = "pieces = SplitToSequence <axis = 1> (x, lengths)" + EACH_PIECE
    matches_runtime(nodes, first, SCALARS, "y, z", dynamic={"lengths": ["k"]}, more=[second])


def test_branches_give_sequences_of_different_lengths(matches_runtime):
    nodes = """all = If (c) <
        then_branch = a () => (t) { good = Greater (x, level)  p = Compress <axis = 0> (x, good)
                                    t = SequenceConstruct (p, x) },
        else_branch = b () => (e) { e = SequenceEmpty () }>
        more = SequenceInsert (all, x)  y = ConcatFromSequence <axis = 0> (more)"""
    first, second = ({"x": normal(9), "c": np.array(c)} for c in (True, False))
    matches_runtime(nodes, first, SCALARS, more=[second])


@pytest.mark.parametrize("taken", [True, False])
@pytest.mark.parametrize(
    "impossible",
    [
        "Reshape (x, two)",
        "Add (x, three)",
        "MatMul (x, three)",
        "Gather (x, nine)",
        "Gather (three, past)",
        "Concat <axis = 1> (x, x)",
        "Conv (x, three)",
    ],
)
def test_a_branch_that_cannot_run_is_not_taken(gives_for_each, impossible, taken):
    sides = ["() => (r) { r = Neg (x) }", f"() => (r) {{ r = {impossible} }}"][
        :: 1 if taken else -1
    ]
    nodes = f"y = If (c) <then_branch = a {sides[0]}, else_branch = b {sides[1]}>"
    x = normal(5)
    weights = {"two": ints(2), "three": normal(3), "nine": ints(9), "past": ints(0, 9)}
    gives_for_each(nodes, [({"x": x, "c": np.array(taken)}, [-x])], weights=weights)


def test_a_loop_without_turns_need_not_fit_its_shapes(gives_for_each):
    nodes = """y = Loop (zero, yes, x) <body = b (int64 i, bool c, v) => (go, w) {
        go = Identity (c)  w = Reshape (v, two) }>"""
    x = normal(5)
    gives_for_each(nodes, [({"x": x}, [x])], weights=SCALARS)
