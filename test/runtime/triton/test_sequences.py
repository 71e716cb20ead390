"""Each sequence has its own states, for as long as it lasts and no longer."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.served_models import VOCABULARY, Conversation, tokens
from support.tool import assert_close
from support.triton import PATIENCE, PROTOCOLS, RefusalError

pytestmark = pytest.mark.slow


DIRECT = """direct {} control_input [{
    name: "READY" control [{ kind: CONTROL_SEQUENCE_READY int32_false_true: [0, 1] }] }]"""


class Sequence:
    def __init__(self, client, model, identifier):
        self.client, self.model, self.identifier = client, model, identifier
        self.expected, self.steps = Conversation(), 0

    def send(self, ids, ends=False):
        self.steps += 1
        flags = {"sequence_start": self.steps == 1, "sequence_end": ends}
        return self.client.infer(self.model, {"ids": ids}, sequence_id=self.identifier, **flags)

    def step(self, length=1, ends=False):
        ids = tokens([self.steps, *str(self.identifier).encode()], 1, length)
        assert_close([self.send(ids, ends).outputs["y"]], [self.expected.step(ids)], 1e-4)


def held(server, model):
    return [
        server.metric(name, model=model) for name in ("graphc_sequences", "graphc_session_bytes")
    ]


def batching(seconds, strategy):
    idle = f"max_sequence_idle_microseconds: {int(seconds * 1e6)}"
    return f"sequence_batching {{ {idle} {strategy} }}"


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("target", ["cpu", "cuda"])
@pytest.mark.parametrize(
    "config", ["", f"max_batch_size: 4 {batching(600, DIRECT)}"], ids=["completed", "direct"]
)
def test_interleaved_sequences(server, serve, target, protocol, config):
    model, client = serve("recaller", target, config), server.client(protocol)
    sequences = [Sequence(client, model, identifier) for identifier in (7, "7", 2**62)]
    for turn in range(4):
        for index, sequence in enumerate(sequences):
            sequence.step(length=1 + (index + turn) % 3)
    sequences[0].step(length=300)  # past the cache's first capacity
    count, size = held(server, model)
    assert count == 3
    assert size > 0
    for sequence in sequences:
        sequence.step(ends=True)
    assert held(server, model) == [0, 0]


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_a_bad_step_leaves_the_states_and_a_new_start_drops_them(server, serve, target):
    model, client = serve("recaller", target), server.client()
    sequence, bad = Sequence(client, model, 1), tokens(0, 1, 2) + VOCABULARY
    for _ in range(2):  # the first is the start
        with pytest.raises(RefusalError, match="out of range"):
            sequence.send(bad)
        sequence.step(length=3)
    again = Sequence(client, model, 1)
    again.step()
    with pytest.raises(RefusalError, match="out of range"):
        again.send(bad, ends=True)
    assert held(server, model) == [0, 0]


def test_a_step_that_ran_but_was_refused_is_never_built_on(server, serve):
    model = serve("recaller", config='output [{ name: "y" dims: [1, 32] }]')
    client, two_rows = server.client(), {"ids": tokens(0, 2, 1)}
    with pytest.raises(RefusalError, match="but the configuration has"):
        client.infer(model, two_rows, sequence_id=1, sequence_start=True)
    with pytest.raises(RefusalError, match="Start it again"):
        client.infer(model, two_rows, sequence_id=1)


def test_more_sequences_than_slots_take_turns(server, serve):
    config = batching(600, "oldest { max_candidate_sequences: 2 }")
    model = serve("recaller", "cuda", config, "kind: KIND_GPU gpus: [0, 1]")

    def converse(identifier):
        sequence, counts = Sequence(server.client(), model, identifier), []
        for _ in range(3):
            sequence.step()
            counts.append(server.metric("graphc_sequences", model=model))
        sequence.step(ends=True)
        return max(counts)

    with ThreadPoolExecutor(10) as threads:
        assert max(threads.map(converse, range(1, 11))) <= 4
    assert held(server, model) == [0, 0]


def test_an_idle_sequence_is_freed(server, serve):
    model = serve("recaller", config=batching(0.1, "oldest {}"))
    sequence = Sequence(server.client(), model, 1)
    sequence.step()
    deadline = time.monotonic() + PATIENCE
    while held(server, model) != [0, 0]:
        assert time.monotonic() < deadline
        time.sleep(0.1)
    assert server.metric("graphc_sequence_timeouts_total", model=model) == 1
    with pytest.raises(RefusalError, match=r"START|timed out"):
        sequence.step()


def test_abandoned_sequences_make_way_for_new_ones(server, serve):
    model = serve("recaller", config=batching(0.05, "oldest { max_candidate_sequences: 1 }"))
    client = server.client()
    for identifier in range(1, 9):
        Sequence(client, model, identifier).step()
        assert server.metric("graphc_sequences", model=model) <= 2


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_sequences_share_a_bound_on_memory(server, serve, target):
    bound = 'parameters { key: "sequence_memory_mib" value { string_value: "1" } }'
    model, client = serve("recaller", target, bound), server.client()
    first, second = Sequence(client, model, 1), Sequence(client, model, 2)
    second.step()
    first.step(length=2100)  # its cache has room for 4096 entries, which is half of the bound
    with pytest.raises(RefusalError, match="`sequence_memory_mib`"):
        second.step(length=2100)
    assert held(server, model)[1] <= 1 << 20
    second.step()
    first.step(ends=True)
    second.step(length=2100)


def test_a_warm_up_leaves_no_sequence(server, serve):
    sample = 'inputs { key: "ids" value { data_type: TYPE_INT64 dims: [1, 2] zero_data: true } }'
    model = serve("recaller", config=f'model_warmup [{{ name: "one" batch_size: 1 {sample} }}]')
    assert server.metric("graphc_kernel_launches_total", model=model) > 0
    assert held(server, model) == [0, 0]
