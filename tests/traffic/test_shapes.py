import json
import random
from itertools import combinations, islice

import pytest
from batchlens.case import read_case
from batchlens.inputs import InputError
from batchlens.judge.continuation import shared_length
from batchlens.records import Load, Traits
from batchlens.setups.table import POINTERS
from batchlens.traffic.keys import workload_from
from batchlens.traffic.rounds import Hunt, swarm
from batchlens.traffic.shapes import SHAPES, combined, with_lighter

WORKLOAD = workload_from({}, 16)
ROOMY = Traits(context=32768, cache=100_000, adapters=("a", "b"))
OTHERS = [name for name in SHAPES if name not in ("plain", "soak")]
OWN_PROMPTS = [
    "What is 2 + 2?",
    {"prompt": "Name a colour.", "system": "Be brief.", "max_tokens": 5},
    {"messages": [{"role": "user", "content": [{"type": "text", "text": "Hello."}]}]},
]


def requests(shape, traits=ROOMY, workload=WORKLOAD, number=1):
    return workload.requests(Load(16, shape), number, traits)


@pytest.mark.parametrize("seed", range(30))
def test_any_mixture_repeats_fits_the_context_and_tells_its_requests_apart(seed):
    draw = random.Random(seed)
    workload = workload_from({"prompts": draw.choice([16, 1, OWN_PROMPTS])}, 16)
    traits = Traits(context=draw.choice([512, 1024, 8192]), cache=draw.choice([None, 2048, 10**7]), adapters=("a",))
    load = Load(draw.choice([2, 5, 16]), combined(draw.sample(OTHERS, 7)))
    burst = workload.requests(load, seed, traits)
    assert burst == workload.requests(load, seed, traits)
    questions = {}
    for request in burst:
        assert len(request.prompt) / 4.5 + request.max_tokens < min(traits.context, traits.cache or 10**7)
        body = {name: value for name, value in request.payload().items() if name != "max_tokens"}
        assert questions.setdefault(request.key, json.dumps(body)) == json.dumps(body)


def test_a_shared_opening_stands_before_a_fresh_one_and_has_many_lengths():
    prompts = [request.prompt for request in requests("fresh+prefix")]
    assert len({prompt.split("Ticket ")[1][:7] for prompt in prompts}) == 16
    shared = {len(pair[0][: shared_length(*pair)].split()) for pair in combinations(prompts, 2)}
    assert min(shared) >= 48 and len(shared) >= 10


def test_crowded_overfills_a_cache_of_known_size():
    tokens = sum(len(request.prompt) / 4.7 + request.max_tokens for request in requests("crowded"))
    assert ROOMY.cache < tokens < 1.2 * ROOMY.cache


def test_long_answers_outlast_reasoning():
    assert {request.max_tokens for request in requests("long")} == {400}
    assert {request.max_tokens for request in requests("long", Traits(reasons=True))} == {2000}


def test_clients_hang_up_in_prefill_and_in_decoding_and_try_again():
    burst = requests("cancelled")
    quitters = [request for request in burst if request.cancel_after or request.cancel_after_tokens]
    assert {bool(request.cancel_after) for request in quitters} == {True, False}
    assert {request.prompt for request in burst[16:]} == {request.prompt for request in quitters}


def test_a_follow_up_holds_the_servers_own_reply():
    replies = {prompt.text: f"About {prompt.marker}." for prompt in WORKLOAD.prompts}
    turns = [request for request in WORKLOAD.requests(Load(16, "turns"), 1, ROOMY, replies) if request.prompt_id]
    assert turns and all(request.fields["messages"][1]["content"] == replies[request.prompt] for request in turns)


def test_a_refused_kind_of_request_is_left_out_and_the_others_stay():
    fields = {name for request in requests("sampling", Traits(refused=("penalties",))) for name in request.fields}
    strong = [
        r for r in requests("sampling", Traits(refused=("penalties",))) if r.fields.get("presence_penalty") == 0.5
    ]
    assert {"repetition_penalty", "stop", "top_p"} <= fields and not strong


def test_a_shape_that_cannot_be_made_has_no_samples():
    assert not WORKLOAD.samples("adapters", 16, Traits())
    assert not workload_from({"endpoint": "completions"}, 16).samples("tools", 16, ROOMY)
    assert all(WORKLOAD.samples(shape, 16, ROOMY) for shape in OTHERS)


def test_a_trace_keeps_its_order_and_times_and_part_of_it_starts_at_once():
    trace = workload_from({"prompts": [{"prompt": f"Row {row}", "send_at": row} for row in range(5)]}, 16)
    assert [request.send_at for request in trace.requests(Load(16), 3)] == [0, 1, 2, 3, 4]
    assert [request.send_at for request in trace.requests(Load(16, rows=(2, 4)), 3)] == [0, 2]


def test_the_rounds_of_a_hunt_try_nearly_every_pair_and_never_pass_the_top():
    rounds = list(islice(swarm(OTHERS, 16, WORKLOAD), 12))
    assert all(2 < load.concurrency <= 16 for load in rounds)
    met = [any({one, other} <= with_lighter(load.shapes) for load in rounds) for one, other in combinations(OTHERS, 2)]
    assert sum(met) >= 0.9 * len(met)
    assert all(any(shape not in load.shapes for load in rounds) for shape in OTHERS)


def test_tables_can_point_from_every_shape():
    assert set(POINTERS) == {*OTHERS, "soak", "padding"}


@pytest.mark.parametrize(
    ("keys", "hunt", "shapes"),
    [
        ({"failing": "vllm serve m"}, Hunt(), list(SHAPES)),
        ({"failing": "vllm serve m", "hunt": "30 minutes"}, Hunt(seconds=1800), list(SHAPES)),
        ({"failing": "vllm serve m", "hunt": False}, None, ["plain", "fresh"]),
        ({"failing": "vllm serve m", "shapes": ["mixed", "plain"]}, None, ["mixed", "plain"]),
        ({"url": "http://127.0.0.1:1"}, None, ["plain", "fresh"]),
        ({"url": "http://127.0.0.1:1", "hunt": "5000 requests"}, Hunt(5000, seconds=0), list(SHAPES)),
    ],
)
def test_only_a_server_that_the_kit_launches_is_hunted_unasked(keys, hunt, shapes):
    case = read_case(keys)
    assert (case.hunt, case.shapes) == (hunt, shapes)


@pytest.mark.parametrize("hunt", [30, "soon", "-5 minutes"])
def test_a_length_needs_its_unit(hunt):
    with pytest.raises(InputError, match="30 minutes"):
        read_case({"failing": "vllm serve m", "hunt": hunt})
