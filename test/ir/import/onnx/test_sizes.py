"""Sizes that a model computes: their zeros, and their length."""

import numpy as np
import onnx
import pytest

from support.onnx_text import ints, model_from, normal


def imported(graphc, tmp_path, model):
    onnx.save(model, tmp_path / "imported.onnx")
    return graphc("inspect", tmp_path / "imported.onnx", "--ir", "--ir-after", "import").stdout


def test_a_computed_zero_copies_the_dimension(matches_runtime):
    first, *more = ({"x": normal(2, 3), "z": normal(*z)} for z in [(0, 3), (3, 2), (2, 0), (0, 0)])
    dynamic = {"x": ["a", "b"], "z": ["c", "d"]}
    matches_runtime("s = Shape (z) y = Reshape (x, s)", first, dynamic=dynamic, more=more)


def test_a_zero_from_the_input_itself_is_right_or_refused(graphc, tmp_path):
    nodes = """a = Shape <end = 1> (x) b = Shape <start = 1, end = 2> (x)
        rows = Mul (a, b) s = Concat <axis = 0> (rows, rest) y = Reshape (x, s)"""
    model = model_from(
        nodes, {"x": normal(2, 3, 4)}, {"rest": ints(-1)}, dynamic={"x": ["a", "b", 4]}
    )
    assert "f32[a*b, 4]" in imported(graphc, tmp_path, model)
    artifact = graphc.compile(tmp_path / "imported.onnx", tmp_path / "out", "--target", "cpu")
    assert graphc.run(artifact, {"x": normal(0, 3, 4)}).outputs[0].shape == (0, 4)
    # ONNX's result is [2, 0].
    np.savez(tmp_path / "in.npz", x=normal(2, 0, 4))
    assert "set allowzero" in graphc("run", artifact, "-i", tmp_path / "in.npz", status=2).stderr


# Ways to compute the padding `p` that rounds `n` up to whole windows.
PADDINGS = {
    "remainders": "r# = Mod (n#, three) d# = Sub (three, r#) p# = Mod (d#, three)",
    "negated": "d# = Neg (n#) p# = Mod (d#, three)",
    "always some": "r# = Mod (n#, three) p# = Sub (three, r#)",
    "quotient": "a# = Add (n#, two) q# = Div (a#, three) m# = Mul (q#, three) p# = Sub (m#, n#)",
    "choice": "r# = Mod (n#, three) d# = Sub (three, r#) c# = Equal (r#, zero)"
    " p# = Where (c#, zero, d#)",
}

# Pads, mixes within windows, crops by undoing the padding, and halves the length.
STAGE = """
    n# = Shape <end = 1> (x#) PADDING
    pads# = Concat <axis = 0> (zero, zero, p#, zero) padded# = Pad (x#, pads#)
    length# = Shape <end = 1> (padded#) count# = Div (length#, three)
    split# = Concat <axis = 0> (count#, three, rest) windows# = Reshape (padded#, split#)
    mixed# = Softmax <axis = 1> (windows#) flat# = Reshape (mixed#, rows)
    end# = Sub (length#, p#) cropped# = Slice (flat#, zero, end#, zero) sum# = Add (x#, cropped#)
    odd# = Mod (n#, two) evens# = Concat <axis = 0> (zero, zero, odd#, zero)
    even# = Pad (sum#, evens#)
    first# = Slice (even#, zero, open, zero, two) second# = Slice (even#, one, open, zero, two)
    NEXT = Sub (first#, second#)"""


def stages(padding, count):
    stage = STAGE.replace("PADDING", PADDINGS[padding])
    nodes = "".join(stage.replace("#", str(i)).replace("NEXT", f"x{i + 1}") for i in range(count))
    numbers = {"zero": 0, "one": 1, "two": 2, "three": 3, "rest": -1, "open": 2**63 - 1}
    weights = {name: ints(number) for name, number in numbers.items()} | {"rows": ints(-1, 2)}
    return nodes, {"x0": normal(29, 2)}, weights, f"x{count}"


@pytest.mark.parametrize("padding", PADDINGS)
def test_stages_of_padded_windows(graphc, matches_runtime, tmp_path, padding):
    dynamic = {"x0": ["n", 2]}
    more = [{"x0": normal(n, 2)} for n in (1, 24, 50)]
    matches_runtime(*stages(padding, 3), dynamic=dynamic, more=more)
    short, long = (
        imported(graphc, tmp_path, model_from(*stages(padding, count), dynamic=dynamic))
        for count in (4, 8)
    )
    assert len(long) < 4 * len(short)
    assert "read_size" not in long


def test_stages_whose_sizes_do_not_cancel(graphc, matches_runtime, tmp_path):
    def with_unknown_window(count):
        nodes, inputs, weights, output = stages("remainders", count)
        del weights["three"]
        return f"three = Shape (window) {nodes}", inputs | {"window": normal(3)}, weights, output

    dynamic = {"x0": ["n", 2], "window": ["k"]}
    more = [{"x0": normal(50, 2), "window": normal(4)}]
    matches_runtime(*with_unknown_window(4), dynamic=dynamic, more=more)
    short, long = (
        imported(graphc, tmp_path, model_from(*with_unknown_window(count), dynamic=dynamic))
        for count in (6, 12)
    )
    assert len(long) < 4 * len(short)


@pytest.mark.parametrize("chained", [False, True])
def test_nested_branches_with_sizes_from_data(graphc, matches_runtime, tmp_path, chained):
    def nested(depth, taken=0):
        nodes = "r0 = NonZero (x)"
        for level in range(1, depth + 1):
            last = f"t{level} = Identity (r{level - 1})"
            if chained:
                last = f"s{level} = Squeeze (r{level - 1}, zero) t{level} = NonZero (s{level})"
            inner = f"() => (int64[1, ?] t{level}) {{ {nodes} {last} }}"
            other = f"() => (int64[1, ?] e{level}) {{ e{level} = NonZero (x) }}"
            then, otherwise = (inner, other) if level % 2 else (other, inner)
            nodes = (
                f"r{level} = If (c{level}) <then_branch = a {then}, else_branch = b {otherwise}>"
            )
        conditions = {f"c{bit + 1}": np.array(bool(taken >> bit & 1)) for bit in range(depth)}
        return nodes, {"x": np.maximum(normal(12), 0)} | conditions, {"zero": ints(0)}, f"r{depth}"

    matches_runtime(*nested(3), more=[nested(3, taken)[1] for taken in range(1, 8)])
    short, long = (imported(graphc, tmp_path, model_from(*nested(depth))) for depth in (6, 12))
    assert len(long) < 5 * len(short)


def test_a_long_chain_of_else_branches(gives_for_each):
    nodes = "r0 = Identity (x)"
    for level in range(1, 21):
        nodes = f"""c{level} = Equal (which, n{level}) r{level} = If (c{level}) <
            then_branch = a () => (float[?] t{level}) {{ t{level} = Tile (x, n{level}) }},
            else_branch = b () => (float[?] r{level - 1}) {{ {nodes} }}>"""
    x = normal(5)
    calls = [({"x": x, "which": ints(n)}, [np.tile(x, max(n, 1))]) for n in (0, 1, 11, 20)]
    gives_for_each(nodes, calls, "r20", weights={f"n{n}": ints(n) for n in range(1, 21)})
