"""Carried states give what passing the caches by hand does, however a session uses them."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import graphc as package
from support.decoders import LAYERS, VOCABULARY, ByHand, decoder, empty_caches
from support.onnx_text import ints, model_from, normal, reseed
from support.tool import assert_close, reference_outputs

TOLERANCE = 1e-4
TOKENS = np.random.default_rng(1).integers(VOCABULARY, size=(3, 320))
LONGEST = 310


@pytest.fixture(scope="module", params=["cuda", "cpu"])
def build(request, graphc, tmp_path_factory):
    def compile_and_load(model, **options):
        folder = tmp_path_factory.mktemp("artifact")
        package.compile(model, folder, target=request.param, arch=["sm_80"], **options)
        return package.load(folder, graphc.device)

    return compile_and_load


@pytest.fixture(scope="module", params=["concat", "grouped"])
def source(request):
    return decoder(grouped=request.param == "grouped")


@pytest.fixture(scope="module")
def model(build, source):
    return build(source, carry="auto", dims={"past": (0, LONGEST)})


def feed(tokens, total):
    return {"tokens": tokens, "mask": np.ones((len(tokens), total), np.int64)}


def step(session, tokens, start, end):
    return session.run(feed(tokens[:, start:end], end))["logits"]


def fresh(source, tokens):
    """The logits of all the tokens in one run."""
    inputs = feed(tokens, tokens.shape[1]) | empty_caches(source, len(tokens))
    return reference_outputs(source, inputs)[0]


def assert_states_close(session, expected):
    assert_close([session.state(name) for name in expected], list(expected.values()), TOLERANCE)


def test_the_caches_are_states_that_show_their_used_part(model, source):
    assert (list(model.inputs), list(model.outputs)) == (["tokens", "mask"], ["logits"])
    assert len(model.states) == 2 * LAYERS
    session, twin = model.session(), ByHand(source, empty_caches(source, 2))
    assert session.state("past0_key").size == 0
    for start, end in [(0, 5), (5, 6), (6, 7)]:
        expected = twin.run(feed(TOKENS[:2, start:end], end))
        assert_close([step(session, TOKENS[:2], start, end)], expected, TOLERANCE)
    assert_states_close(session, twin.states)
    assert session.state_shape("past1_value") == twin.states["past1_value"].shape

    other = model.session()
    for name in model.states:
        other.set_state(name, session.state(name))
    assert np.array_equal(step(other, TOKENS[:2], 7, 8), step(session, TOKENS[:2], 7, 8))


def test_300_steps_share_a_few_graphs_and_each_waits_once(model, source):
    session, logits, counts = model.session(), [], []
    for at in range(300):
        logits.append(step(session, TOKENS[:1], at, at + 1))
        counts.append(session.stats)
    assert_close([np.concatenate(logits, 1)], [fresh(source, TOKENS[:1, :300])], TOLERANCE)
    # Only the step that doubles the capacity copies a cache, or allocates after the first few.
    copies = [at for at, run in enumerate(counts) if run.device_to_device_bytes]
    assert copies == ([] if model.device == "cpu" else [256])
    assert [at for at, run in enumerate(counts) if run.allocations] == [0, 256]
    if model.device != "cpu":
        assert {(run.graph_launches, run.synchronizations) for run in counts} == {(1, 1)}
        assert sum(run.graph_captures for run in counts) <= 8


def test_a_second_turn_and_a_cut_back_cache_equal_a_fresh_run(model, source):
    session, tokens = model.session(), TOKENS[:1, :20]
    expected = fresh(source, tokens)
    for start, end in [(0, 6), (6, 7), (7, 8), (8, 9), (9, 15)]:
        assert_close([step(session, tokens, start, end)], [expected[:, start:end]], TOLERANCE)

    edited = np.concatenate([tokens[:, :8], TOKENS[1:2, 8:20]], 1)
    session.truncate_states(8)
    assert_close([step(session, edited, 8, 11)], [fresh(source, edited)[:, 8:11]], TOLERANCE)
    with pytest.raises(package.InputError, match="has 11 entries, so it cannot be cut back to 12"):
        session.truncate_states(12)

    session.reset_states()
    assert_close([step(session, TOKENS, 0, 4)], [fresh(source, TOKENS[:, :4])], TOLERANCE)


def test_a_padded_batch_equals_its_rows_alone(model, source):
    """GroupQueryAttention wants its padding on the right, and the others on the left."""
    is_grouped = any(node.op_type == "GroupQueryAttention" for node in source.graph.node)
    session, short = model.session(), slice(0, 3) if is_grouped else slice(4, 7)
    prompts, mask = TOKENS[:2, :7].copy(), np.ones((2, 7), np.int64)
    mask[1] = 0
    mask[1, short], prompts[1, short] = 1, TOKENS[1, :3]
    session.run({"tokens": prompts, "mask": mask})
    alone = fresh(source, TOKENS[:2, :12])
    for at in range(4):
        mask = np.pad(mask, [(0, 0), (0, 1)], constant_values=1)
        new = np.array([[TOKENS[0, 7 + at]], [TOKENS[1, 3 + at]]])
        logits = session.run({"tokens": new, "mask": mask})["logits"][:, 0]
        assert_close([logits], [np.stack([alone[0, 7 + at], alone[1, 3 + at]])], TOLERANCE)


def test_rows_can_be_repeated_reordered_and_dropped(model, source):
    session, tokens, length = model.session(), TOKENS[:2, :5], 5
    step(session, tokens, 0, length)
    for rows in ([1, 0, 1], [2, 2, 1], [1]):
        session.reorder_states(rows)
        tokens = np.concatenate([tokens[rows], TOKENS[: len(rows), length : length + 1]], 1)
        length += 1
        expected = fresh(source, tokens)[:, -1:]
        assert_close([step(session, tokens, length - 1, length)], [expected], TOLERANCE)
    with pytest.raises(package.InputError, match="has 1 rows, so it has no row 1"):
        session.reorder_states([0, 1])


@pytest.mark.parametrize("in_a_stream", [False, True])
def test_a_failed_run_loses_nothing(model, source, in_a_stream):
    session, tokens = model.session(), TOKENS[:1, :8]
    step(session, tokens, 0, 5)
    before = {name: session.state(name) for name in model.states}
    with pytest.raises(package.InputError, match="out of range"):
        session.run_on_device(feed(np.array([[3, 999]]), 7), stream=0 if in_a_stream else None)
        session.wait()
    with pytest.raises(package.InputError, match="batch is 2 in input 'tokens'"):
        step(session, TOKENS[:2], 5, 6)
    assert all(np.array_equal(session.state(name), before[name]) for name in before)
    assert_close([step(session, tokens, 5, 8)], [fresh(source, tokens)[:, 5:]], TOLERANCE)


def test_a_full_cache_says_so_and_keeps_what_it_holds(model, source):
    session, twin = model.session(), ByHand(source, empty_caches(source, 1))
    twin.run(feed(TOKENS[:1, : LONGEST - 1], LONGEST - 1))
    for name, value in twin.states.items():
        session.set_state(name, value)
    with pytest.raises(package.InputError, match=f"the cache is full.* at most {LONGEST}"):
        step(session, TOKENS[:1], LONGEST - 1, LONGEST + 1)
    expected = twin.run(feed(TOKENS[:1, LONGEST - 1 : LONGEST], LONGEST))
    assert_close([step(session, TOKENS[:1], LONGEST - 1, LONGEST)], expected, TOLERANCE)


KINDS = """
    present_turned = Concat <axis = 2> (past_turned, columns)

    keys = Gather (past_stack, zero)  values = Gather (past_stack, one)
    all_keys = Concat <axis = 1> (keys, x)  all_values = Concat <axis = 1> (values, doubled)
    front = Unsqueeze (all_keys, first)  back = Unsqueeze (all_values, first)
    present_stack = Concat <axis = 0> (front, back)

    present_static = TensorScatter <axis = 1> (past_static, x, where)

    mean = ReduceMean <keepdims = 0> (x, second)  mixed = Add (past_sum, mean)
    present_sum = Tanh (mixed)

    joined = Concat <axis = 1> (past_window, x)
    present_window = Slice (joined, window, end, second)

    heads = Unsqueeze (x, second)
    attended, present_k, present_v = Attention (heads, heads, heads, "", past_k, past_v)

    similar = MatMul (x, present_turned)  y = MatMul (similar, all_values)
    older = ReduceSum (past_turned, third)  all = Softmax (similar)
"""


def test_every_kind_of_state_follows_its_output(build):
    """Transposed, stacked, written at given places, recurrent, sliding, and Attention's."""
    reseed()
    shapes = {
        "past_turned": ["batch", 8, "past"],
        "past_stack": [2, "batch", "past", 8],
        "past_static": ["batch", 32, 8],
        "past_sum": ["rows", 8],
        "past_window": ["batch", "held", 8],
        "past_k": ["batch", 1, "past", 8],
        "past_v": ["batch", 1, "past", 8],
    }
    sizes = {"batch": 2, "rows": 2, "past": 0, "held": 0}
    states = {
        name: np.zeros([sizes.get(size, size) for size in shape], np.float32)
        for name, shape in shapes.items()
    }
    weights = {"zero": np.array(0), "one": np.array(1), "window": ints(-4), "end": ints(1 << 62)}
    weights |= {"first": ints(0), "second": ints(1), "third": ints(2)}
    source = model_from(
        "columns = Transpose <perm = [0, 2, 1]> (x)  doubled = Add (x, x)" + KINDS,
        {"x": normal(1), "where": ints(0), **states},
        weights,
        ", ".join(["y", "older", "all", "attended", *shapes]).replace("past", "present"),
        opset=24,
        dynamic={"x": ["batch", "new", 8], "where": ["batch"], **shapes},
    )
    model = build(source, carry="present_*=past_*")
    # ONNX Runtime has no TensorScatter.
    twin = ByHand(source, states, lambda model, given: ReferenceEvaluator(model).run(None, given))
    session, length = model.session(), 0
    for new in (3, 1, 1, 1, 1, 1, 2, 1):
        if length == 7:
            session.reorder_states([1, 0])
            axes = {name: int(name == "past_stack") for name in states}
            twin.states = {name: np.flip(twin.states[name], axes[name]).copy() for name in states}
        inputs = {"x": normal(2, new, 8), "where": ints(length, length + 5)}
        assert_close(list(session.run(inputs).values()), twin.run(inputs), TOLERANCE)
        assert model.device == "cpu" or session.stats.graph_launches == 1
        assert_states_close(session, twin.states)
        length += new
    with pytest.raises(package.InputError, match="'past_window' has 4; cut them back one by one"):
        session.truncate_states(3)
    session.truncate_states(3, "past_window")
    assert np.array_equal(session.state("past_window"), twin.states["past_window"][:, :3])


def test_a_state_may_grow_by_what_the_data_says(build):
    reseed()
    nodes = """
        wanted = Greater (x, zero)  chosen = Compress (x, wanted)
        present = Concat <axis = 0> (past, chosen)  y = Add (x, x)
    """
    empty, weights = np.zeros(0, np.float32), {"zero": np.array(0, np.float32)}
    source = model_from(
        nodes, {"x": normal(40), "past": empty}, weights, "y, present", dynamic={"past": ["n"]}
    )
    session, twin = build(source, carry="auto").session(), ByHand(source, {"past": empty})
    for _ in range(5):
        inputs = {"x": normal(40)}
        assert_close(list(session.run(inputs).values()), twin.run(inputs), TOLERANCE)
        assert np.array_equal(session.state("past"), twin.states["past"])


MERGED = """
    y, present_own, present_cross = If (use_cache) <
        then_branch = later () => (a, b, c) {
            b = Concat <axis = 1> (past_own, x)
            c = Identity (nothing)
            own = ReduceSum (b, second)  cross = ReduceSum (past_cross, second)
            a = Mul (own, cross)
        },
        else_branch = first () => (d, e, f) {
            e = Identity (x)
            f = Tanh (encoded)
            own = ReduceSum (x, second)  cross = ReduceSum (f, second)  d = Mul (own, cross)
        }>
"""


def test_a_merged_decoder_keeps_the_cache_that_its_branch_gives_a_dummy_for(build):
    reseed()
    shapes = {"x": ["batch", "new", 8], "encoded": ["batch", "frames", 8]}
    shapes |= {"past_own": ["batch", "past", 8], "past_cross": ["batch", "frames", 8]}
    source = model_from(
        MERGED,
        {name: normal(1) for name in shapes} | {"use_cache": np.array([True])},
        {"second": ints(1), "nothing": np.zeros((0, 1, 8), np.float32)},
        "y, present_own, present_cross",
        dynamic=shapes,
    )
    session = build(source, carry="auto").session()
    for frames in (7, 4):  # the second utterance starts anew with no reset
        encoded, xs = normal(2, frames, 8), normal(2, 6, 8)
        for start, end in [(0, 2), (2, 3), (3, 4), (4, 5), (5, 6)]:
            inputs = {"x": xs[:, start:end], "encoded": encoded, "use_cache": np.array([start > 0])}
            expected = xs[:, :end].sum(1, keepdims=True) * np.tanh(encoded).sum(1, keepdims=True)
            assert_close([session.run(inputs)["y"]], [expected], TOLERANCE)
        assert session.stats.device_to_device_bytes == 0
        assert session.stats.graph_captures == 0 or frames == 7
        session.truncate_states(3)
        assert np.array_equal(session.state("past_own"), xs[:, :3])
        assert session.state_shape("past_cross") == (2, frames, 8)
