"""The judge on outputs that nothing can re-read: beside solo runs, or with their signs alone."""

import random

import batchlens as bl
import pytest
import toy_model
from batchlens.judge.continuation import Continuation
from batchlens.judge.evidence import CONVICTION, wealth
from batchlens.records import Output
from support import TESTS


def toy_run(noise=0.0, symptom=None, rate=0.25, logprobs=True, bursts=7, seed=0, sampled=False):
    """Lines of the plain format: 16 solo runs, and then bursts of the same prompts."""
    draw, lines = random.Random(seed), []
    for burst in range(-1, bursts):
        for prompt in (f"prompt {seed} {index}" for index in range(16)):
            rows = toy_model.generate(draw.random() if sampled else prompt, 48, noise * (burst >= 0), draw=draw)
            tokens, finish = toy_model.chosen(rows), "length"
            if symptom and burst >= 0 and draw.random() < rate:
                tokens, finish = toy_model.damaged(tokens, symptom, draw.randrange(3, 20), draw)
            line = {"text": toy_model.text_of(tokens), "prompt": prompt, "max_tokens": 48, "finish_reason": finish}
            line["temperature"] = float(sampled)
            if burst < 0:
                lines.append(
                    line | {"concurrency": 1, "logprobs": logprobs and toy_model.logprob_entries(rows) or None}
                )
            else:
                lines.append(line | {"concurrency": 16, "burst": burst})
    return lines


def answers(text, concurrency, count=40, **keys):
    line = {"concurrency": concurrency, "finish_reason": "stop"} | keys
    return [line | {"text": text.format(n), "prompt": f"question {n}"} for n in range(count)]


def test_outputs_that_match_their_solo_runs_are_healthy_with_every_token_read():
    run = bl.judge(toy_run(), rule_out=0.03)
    assert run.verdict == "healthy" and "100% of the tokens were read" in run.reason


@pytest.mark.parametrize("noise", [0.03, 0.3])
def test_drift_is_no_damage_but_what_follows_it_is_not_vouched_for(noise):
    for seed in range(5):
        run = bl.judge(toy_run(noise, seed=seed))
        assert run.verdict == "inconclusive" and "referee" in run.reason and not run.outputs.corrupt.any()


@pytest.mark.parametrize("symptom", [*toy_model.SYMPTOMS, "hidden tokens"])
@pytest.mark.parametrize("logprobs", [True, False])
def test_each_symptom_is_found_among_drift(symptom, logprobs):
    run = bl.judge(toy_run(0.03, symptom, logprobs=logprobs))
    name = {"mixed scripts": "soup", "hidden tokens": "special tokens"}.get(symptom, symptom)
    if symptom == "wrong tokens" and not logprobs:
        assert run.verdict == "inconclusive"
    else:
        assert (run.verdict, run.threshold) == ("corrupt", 16) and name in run.symptoms


@pytest.mark.parametrize(("rival", "text", "margin"), [("", "您", 0.5), ("", "y", 6), ("\ufffd", "您", 0.5)])
def test_a_rival_that_is_part_of_a_character_may_be_the_start_of_any(rival, text, margin):
    rivals = [{"token": token, "logprob": -gap} for token, gap in [("的", 0), (rival, 0.5), ("x", 6)]]
    solo = Continuation(Output(text="的", logprobs=[rivals[0] | {"top_logprobs": rivals}]))
    assert solo.flip(text.encode(), 0).margin == margin


def test_one_flag_that_recurs_at_every_level_neither_convicts_nor_passes():
    lines = toy_run(logprobs=False, bursts=12)
    for line in lines[16::16]:
        line["text"] = line["text"][:40] + " round" * 20
    for line in lines[16:]:
        line["concurrency"] = [4, 8, 16][min(line["burst"], 2)]
    assert bl.judge(lines, rule_out=0.03).verdict == "inconclusive"


def test_the_same_damage_to_every_prompt_in_every_burst_convicts():
    lines = toy_run(logprobs=False, bursts=4)
    for line in lines[16:]:
        line["text"] = line["text"][:40] + " round" * 20
    assert bl.judge(lines).symptoms == ["loop"]


def test_sampled_runs_can_be_convicted_but_never_cleared():
    run = bl.judge(toy_run(sampled=True))
    assert run.verdict == "inconclusive" and "temperature 0" in run.reason
    assert bl.judge(toy_run(sampled=True, symptom="flood")).verdict == "corrupt"


def test_signs_alone_never_make_healthy():
    assert bl.judge(answers("Row {} is fine.", 16, 400)).verdict == "inconclusive"


def test_a_level_that_nothing_examined_is_not_covered_by_a_lower_one():
    unpaired = [line | {"prompt": "another"} for line in answers("Row {} is fine.", 64)]
    assert bl.judge([*toy_run(), *unpaired]).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("symptom", "change"),
    [
        ("dropped words", lambda words, others: words[:10] + words[12:]),
        ("doubled words", lambda words, others: words[:10] + words[9:]),
        ("another request's text", lambda words, others: others),
        ("another request's text", lambda words, others: words[:20] + others[20:]),
    ],
)
def test_fluent_symptoms_that_need_no_logprobs(symptom, change):
    lines = toy_run(logprobs=False, bursts=4)
    for index in range(16, len(lines), 5):
        words, others = (line["text"].split(" ") for line in (lines[index], lines[(index + 1) % 16]))
        lines[index]["text"] = " ".join(change(words, others))
    assert bl.judge(lines).symptoms == [symptom]


def test_a_missing_finish_reason_is_damage_only_where_others_have_one():
    lines = toy_run()
    assert bl.judge([line | {"finish_reason": None} for line in lines]).verdict == "healthy"
    for line in lines[16::5]:
        line["finish_reason"] = None
    assert bl.judge(lines).symptoms == ["no finish reason"]


def test_failing_to_stop():
    lines = [line | {"text": line["text"][:100] + ".", "finish_reason": "stop"} for line in toy_run(logprobs=False)]
    for line in lines[16::5]:
        line |= {"text": line["text"] + toy_run(seed=1, bursts=0)[0]["text"][:50], "finish_reason": "length"}
    assert bl.judge(lines).symptoms == ["never stops"]


@pytest.mark.parametrize(
    "style",
    [
        "SELECT name FROM users WHERE id = {} and status is not null",
        "The answer is <|begin_of_box|>{}<|end_of_box|>.",
        "<|object_ref_start|>dog {}<|object_ref_end|>",
        "The tokenizer fills row {} with [PAD], which the mask hides.",
        "Llama 2 wraps turn {} as <s>[INST] your question [/INST] and then answers.",
    ],
)
def test_what_may_be_a_models_style_takes_solo_runs_to_decide(style):
    assert bl.judge(answers(style, 16)).verdict == "inconclusive"
    assert bl.judge(answers(style, 1) + answers(style, 16)).verdict == "healthy"
    assert bl.judge(answers("Row {} is fine.", 1) + answers(style, 16)).verdict == "corrupt"


@pytest.mark.parametrize("keys", [{"refusal": "I cannot help with that."}, {"finish_reason": "content_filter"}])
def test_refusals_are_no_damage(keys):
    assert bl.judge(answers("", 1, **keys) + answers("", 16, **keys)).verdict == "healthy"
    assert bl.judge(answers("", 16, **keys)).verdict == "inconclusive"


@pytest.mark.parametrize("count", [40, 2000])
def test_stopping_a_sentence_sooner_is_not_enough_however_many_solo_runs_there_are(count):
    shorter = answers("Row {} is fine.", 16, count)
    for line in shorter[count // 20 :]:
        line["text"] += " Ask me more."
    random.Random(0).shuffle(shorter)
    assert bl.judge(answers("Row {} is fine. Ask me more.", 1, count) + shorter).verdict != "corrupt"


def test_a_level_with_as_much_damage_is_the_threshold_although_it_had_fewer_bursts():
    lines = toy_run(sampled=True, logprobs=False, bursts=20)
    for line in lines[16::2]:
        line |= {"text": line["text"][:12] + ".", "finish_reason": "stop"}
    for line in lines[16:32]:
        line["concurrency"] = 8
    assert bl.judge(lines).threshold == 8


def test_two_short_answers_that_changed_places_name_each_other():
    solos, loaded = (answers("Invoice {0} comes to {0}00 euros.", concurrency) for concurrency in (1, 16))
    loaded[3]["text"], loaded[9]["text"] = loaded[9]["text"], loaded[3]["text"]
    run = bl.judge(solos + loaded)
    owners = [run.pairs[int(source) - 1].output.prompt for source in run.outputs.source.dropna()]
    assert run.symptoms == ["another request's text"] and owners == ["question 9", "question 3"]


def test_a_stock_answer_that_many_prompts_get_belongs_to_none():
    solos = answers("Invoice {0} comes to {0}00 euros.", 1)
    solos[0]["text"] = "I am sorry, but I cannot find that one."
    loaded = [line | {"concurrency": 16} for line in solos]
    for line in loaded[5:9]:
        line["text"] = solos[0]["text"]
    assert not bl.judge(solos + loaded).outputs.corrupt.any()


def test_another_prompts_marker():
    lines = [line | {"marker": f"Zorvalo{'abcdefghijklmnop'[i % 16]}"} for i, line in enumerate(toy_run(0.03))]
    lines[20]["text"] += " Zorvaloa"
    label = bl.judge(lines).pairs[20].label
    assert (label.symptom, label.source) == ("another request's text", 1)


def test_a_server_broken_alone_has_threshold_one_but_one_looping_prompt_is_no_fault():
    lines = toy_run(logprobs=False)
    assert bl.judge([line | {"text": "!" * 48} for line in lines]).threshold == 1
    looping = [line | {"text": "again and " * 12} if line["prompt"] == lines[0]["prompt"] else line for line in lines]
    assert bl.judge(looping).verdict == "healthy"


def test_garbage_that_a_solo_run_repeats_after_the_load_is_excused_for_one_prompt_only():
    def flooding(prompts):
        lines = toy_run(logprobs=False)
        for line in lines:
            line["text"] = "!" * 48 if int(line["prompt"].split()[-1]) < prompts else line["text"]
        return [*lines[16:], *(solo | {"after_load": True} for solo in lines[:16])]

    assert [bl.judge(flooding(prompts)).verdict for prompts in (1, 4)] == ["healthy", "inconclusive"]


def test_a_check_of_ones_own():
    lines = toy_run(logprobs=False)
    for line in lines[16::4]:
        line["text"] += " 41"
    assert bl.judge(lines, check=lambda prompt, text: "41" not in text).symptoms == ["failed check"]


def test_a_rarer_fault_takes_more_outputs_to_rule_out():
    assert "at least 299" in bl.judge(toy_run(), rule_out=0.01).reason


@pytest.mark.parametrize("together", [False, True])
def test_peeking_after_every_burst_keeps_the_false_alarm_rate(together):
    """The worst healthy server: its outputs are flagged exactly as often as their stated chance."""
    draw, chance, alarms = random.Random(1), 0.05, 0
    for _ in range(600):
        bursts = []
        for _ in range(20):
            flags = [draw.random() < chance] * 16 if together else [draw.random() < chance for _ in range(16)]
            bursts.append([flag / chance for flag in flags])
        alarms += wealth(bursts).max() >= CONVICTION
    assert alarms <= 6


@pytest.mark.parametrize("together", [False, True])
def test_a_model_that_loops_as_often_alone_raises_no_alarm(together):
    draw, alarms = random.Random(2), 0
    for _ in range(100):
        lines = []
        for burst in range(-1, 6):
            whole = draw.random() < 0.2
            for index in range(16):
                loops = whole if together and burst >= 0 else draw.random() < 0.2
                text = "and so the story goes round once more. " * 4 if loops else f"A plain answer {draw.random()}."
                line = {"text": text, "prompt": f"{index}", "concurrency": 16 if burst >= 0 else 1}
                lines.append(line | {"burst": burst, "temperature": 1})
        alarms += any(bl.judge(lines[: 16 * count]).verdict == "corrupt" for count in (3, 7))
    assert alarms <= 1


def test_a_capacity_limit_is_no_damage():
    run = bl.judge(TESTS / "samples" / "errors-llamacpp-cache-full.jsonl.gz")
    assert run.verdict == "inconclusive" and "Context size has been exceeded" in run.reason
    assert (run.outputs.label == "error").sum() == 8


def test_errors_that_the_solo_runs_get_too_are_no_symptom():
    failing = {"error": "HTTP 500: no chat template"}
    assert bl.judge(answers("", 1, **failing) + answers("", 16, **failing)).verdict == "inconclusive"
    assert bl.judge(answers("Row {}.", 1) + answers("", 16, **failing)).symptoms == ["errors"]


@pytest.mark.parametrize(
    ("error", "verdict"),
    [("HTTP 500: device-side assert; index exceeds size", "corrupt"), ("HTTP 503: overloaded", "inconclusive")],
)
def test_only_back_pressure_and_stated_limits_excuse_an_error(error, verdict):
    assert bl.judge(answers("Row {}.", 1) + answers("", 16, error=error)).verdict == verdict


@pytest.mark.parametrize(
    ("error", "verdict"), [("HTTP 400: too long", "healthy"), ("HTTP 500: CUDA out of memory", "inconclusive")]
)
def test_a_later_shape_may_only_be_too_large(error, verdict):
    assert bl.judge([*toy_run(), *answers("", 16, 4, error=error, shape="mixed")]).verdict == verdict


def test_empty_texts_that_ran_to_their_limit_were_not_examined():
    hidden = {"finish_reason": "length", "usage": {"completion_tokens": 48}}
    assert bl.judge(answers("", 1, **hidden) + answers("", 16, **hidden)).verdict == "inconclusive"


def test_one_prompt_that_always_gets_garbage_is_not_healthy():
    line = {"text": "!" * 48, "prompt": "Hello", "finish_reason": "length"}
    assert bl.judge([line | {"concurrency": 1}, *[line | {"concurrency": 16}] * 99]).verdict == "inconclusive"


def test_a_short_answer_may_lose_a_word_to_a_tie_with_the_end_token():
    loaded = answers("Positive sentiment", 16)
    for line in loaded[:3]:
        line["text"] = "Positive"
    assert bl.judge(answers("Positive sentiment", 1) + loaded).verdict != "corrupt"


def test_a_stop_string_may_win_a_near_tie():
    tokens = [("It is a long and rather fine day", "x"), (",", "."), (" and so on", "y")]
    entries = [
        {
            "token": own,
            "logprob": 0,
            "top_logprobs": [{"token": t, "logprob": p} for t, p in ((own, 0), (rival, -0.01), ("z", -8))],
        }
        for own, rival in tokens
    ]
    solos = answers("".join(own for own, _ in tokens), 1, logprobs=entries)
    assert bl.judge(solos + answers(tokens[0][0], 16, fields={"stop": ["."]})).verdict == "healthy"
    assert bl.judge(solos + answers(tokens[0][0], 16)).verdict == "corrupt"


def test_a_load_that_never_batched_is_not_healthy_when_it_is_judged_again():
    assert "never decoded two" in bl.judge([line | {"batched": 1} for line in toy_run()]).reason


def test_healthy_says_when_the_solo_runs_lack_their_answers():
    assert "lack their checkable answer" in bl.judge([line | {"answer": "42"} for line in toy_run()]).reason


def test_what_the_idle_server_would_have_written_gives_no_key_away():
    key, lines = "sk-abcdEFGH1234567890abcdXYZ", answers("Your key is", 16, 1)
    entries = [
        {"token": t, "logprob": 0, "top_logprobs": [{"token": t, "logprob": 0}, {"token": "z", "logprob": -8}]}
        for t in ("Your key is", f" {key}")
    ]
    run = bl.judge(lines, solo=answers(f"Your key is {key}", 1, 1, logprobs=entries))
    assert run.pairs[0].label.symptom and "abcdEFGH" not in repr([run.capture, run.borrowed])


@pytest.mark.parametrize(("fields", "is_foreign"), [({}, True), ({"tools": [{}]}, False)])
def test_an_answer_in_a_set_form_is_nobodys_own(fields, is_foreign):
    story, letter = (f'{{"kind": "{kind}", "urgent": false}}' for kind in ("story", "letter"))
    rows = [("a", 1, story), ("b", 1, letter), ("a", 8, letter)]
    run = bl.judge([{"prompt": prompt, "concurrency": n, "text": text, "fields": fields} for prompt, n, text in rows])
    assert (run.capture.labels[-1].source is not None) == is_foreign
