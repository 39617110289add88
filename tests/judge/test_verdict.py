import gzip
import json
import random
from dataclasses import replace

import batchlens as bl
import pytest
import toy_model
from batchlens.judge.evidence import CONVICTION, wealth
from batchlens.judge.margins import SoloTokens
from batchlens.judge.verdict import judge
from batchlens.records import Output
from benchmarks.judge import CAPTURES, score
from support import TESTS


def toy_run(noise=0.0, symptom=None, rate=0.25, logprobs=True, bursts=7, seed=0, sampled=False):
    draw, outputs = random.Random(seed), []
    for burst in range(-1, bursts):
        for prompt in (f"prompt {seed} {index}" for index in range(16)):
            rows = toy_model.generate(draw.random() if sampled else prompt, 48, noise * (burst >= 0), draw=draw)
            tokens, finish = [row[0][0] for row in rows], "length"
            if symptom and burst >= 0 and draw.random() < rate:
                tokens, finish = toy_model.damaged(tokens, symptom, draw.randrange(3, 20), draw)
            output = Output("".join(tokens), prompt, 16 if burst >= 0 else 1, burst, 48, finish, temperature=sampled)
            outputs.append(
                replace(output, logprobs=toy_model.logprob_entries(rows) if logprobs and burst < 0 else None)
            )
    return outputs


@pytest.mark.parametrize("noise", [0, 0.003, 0.03, 0.3])
def test_drift_over_two_orders_of_magnitude_is_healthy(noise):
    for seed in range(5):
        assert judge(toy_run(noise, seed=seed), rule_out=0.03).verdict.kind == "healthy"


@pytest.mark.parametrize("symptom", toy_model.SYMPTOMS)
@pytest.mark.parametrize("logprobs", [True, False])
def test_each_symptom_is_found_among_drift(symptom, logprobs):
    verdict = judge(toy_run(0.03, symptom, logprobs=logprobs)).verdict
    if symptom == "wrong tokens" and not logprobs:
        assert verdict.kind == "inconclusive" and "logprobs" in verdict.reason
    else:
        assert (verdict.kind, verdict.threshold) == ("corrupt", 16) and symptom in verdict.symptoms


def test_a_rival_shown_as_an_empty_token_may_be_the_start_of_any_character():
    rivals = [{"token": token, "logprob": -gap} for token, gap in [("的", 0), ("", 0.5), ("x", 6)]]
    solo = SoloTokens(Output("的", logprobs=[rivals[0] | {"top_logprobs": rivals}]))
    assert (solo.flip("您", 0).margin, solo.flip("y", 0).margin) == (0.5, 6)


def test_one_flag_that_recurs_at_every_level_neither_convicts_nor_passes():
    outputs = toy_run(logprobs=False, bursts=12)
    for output in outputs[16::16]:
        output.text = output.text[:40] + " round" * 20
    for output in outputs[16:]:
        output.concurrency = [4, 8, 16][min(output.burst, 2)]
    assert judge(outputs, rule_out=0.03).verdict.kind == "inconclusive"


def test_sampled_runs_are_compared_as_groups():
    assert judge(toy_run(sampled=True)).verdict.kind == "healthy"
    assert judge(toy_run(sampled=True, symptom="flood")).verdict.kind == "corrupt"


def relabelled(change):
    outputs = toy_run(logprobs=False, bursts=4)
    for index in range(16, len(outputs), 5):
        change(outputs[index], outputs)
    return judge(outputs).verdict


@pytest.mark.parametrize(
    ("symptom", "change"),
    [
        ("dropped words", lambda words, others: words[:10] + words[12:]),
        ("doubled words", lambda words, others: words[:10] + words[9:]),
        ("another request's text", lambda words, others: others),
        ("word salad", lambda words, others: words[:8] + [f"qz{word[::-1]}x" for word in words[8:]]),
    ],
)
def test_fluent_symptoms_need_no_logprobs(symptom, change):
    def apply(output, outputs):
        other = outputs[(outputs.index(output) + 1) % 16]
        output.text = " ".join(change(output.text.split(" "), other.text.split(" ")))

    assert symptom in relabelled(apply).symptoms


def test_a_missing_finish_reason_is_damage_only_where_others_have_one():
    assert relabelled(lambda output, _: setattr(output, "finish_reason", "")).symptoms == ["no finish reason"]
    assert judge([replace(output, finish_reason="") for output in toy_run()]).verdict.kind == "healthy"


def test_failing_to_stop():
    outputs = [replace(o, text=o.text[:100] + ".", finish_reason="stop") for o in toy_run(logprobs=False)]
    for output in outputs[16::5]:
        output.text, output.finish_reason = output.text + toy_run(seed=1, bursts=0)[0].text[:50], "length"
    assert judge(outputs).verdict.symptoms == ["never stops"]


def answers(text, concurrency, count=40):
    return [Output(text.format(n), f"question {n}", concurrency, finish_reason="stop") for n in range(count)]


@pytest.mark.parametrize(
    "style",
    [
        "SELECT name FROM users WHERE id = {} and status is not null",
        "The answer is <|begin_of_box|>{}<|end_of_box|>.",
        "<|object_ref_start|>dog {}<|object_ref_end|>",
        "The tokenizer fills row {} with [PAD], which the mask hides.",
    ],
)
def test_what_may_be_a_models_style_takes_solo_runs_to_decide(style):
    assert judge(answers(style, 16)).verdict.kind == "inconclusive"
    assert judge(answers(style, 1) + answers(style, 16)).verdict.kind == "healthy"
    assert judge(answers("Row {} is fine.", 1) + answers(style, 16)).verdict.kind == "corrupt"


@pytest.mark.parametrize("count", [40, 2000])
def test_stopping_a_sentence_sooner_is_not_enough_however_many_solo_runs_there_are(count):
    shorter = answers("Row {} is fine.", 16, count)
    for output in shorter[count // 20 :]:
        output.text += " Ask me more."
    random.Random(0).shuffle(shorter)
    assert judge(answers("Row {} is fine. Ask me more.", 1, count) + shorter).verdict.kind != "corrupt"


def test_a_level_with_as_much_damage_is_the_threshold_although_it_had_fewer_bursts():
    outputs = toy_run(sampled=True, logprobs=False, bursts=20)
    for output in outputs[16::2]:
        output.text, output.finish_reason = output.text[:12] + ".", "stop"
    for output in outputs[16:32]:
        output.concurrency = 8
    assert judge(outputs).verdict.threshold == 8


def test_two_short_answers_that_changed_places():
    solos, loaded = (answers("Invoice {0} comes to {0}00 euros.", concurrency) for concurrency in (1, 16))
    loaded[3].text, loaded[9].text = loaded[9].text, loaded[3].text
    assert judge(solos + loaded).verdict.symptoms == ["another request's text"]


def test_another_prompts_marker():
    outputs = [replace(o, marker=f"Zorvalo{'abcdefghijklmnop'[i % 16]}") for i, o in enumerate(toy_run(0.03))]
    outputs[20].text += " Zorvaloa"
    assert judge(outputs).labels[20].symptom == "another request's text"


def test_a_server_broken_alone_has_threshold_one_but_one_looping_prompt_is_no_fault():
    outputs = toy_run()
    assert judge([replace(o, text="!" * 48, logprobs=None) for o in outputs]).verdict.threshold == 1
    one = [replace(o, text="again and " * 12, logprobs=None) if o.prompt == outputs[0].prompt else o for o in outputs]
    assert judge(one).verdict.kind == "healthy"


def test_a_borrowed_solo_run_screens_but_does_not_convict():
    outputs = toy_run(symptom="wrong tokens", rate=0.5, bursts=1)
    screened = judge(outputs[16:], borrowed=outputs[:16])
    assert screened.verdict.kind == "inconclusive" and any(label.needs_solo for label in screened.labels)


def test_a_check_of_ones_own():
    rows = [json.loads(output.line()) for output in toy_run(logprobs=False)]
    for row in rows[16::4]:
        row["text"] += " 41"
    assert bl.judge(rows, check=lambda prompt, text: "41" not in text).symptoms == ["failed check"]


def test_scores_expose_damage_behind_a_near_tie():
    outputs = toy_run(0.2)
    drifted = [o for o, label in zip(outputs, judge(outputs).labels, strict=True) if label.kind == "drift"]
    for output in drifted[::4]:
        output.scores = [0.0, 9.0] * 10
    assert judge(outputs).verdict.kind == "corrupt"


def test_a_rarer_fault_takes_more_outputs_to_rule_out():
    assert "at least 299" in judge(toy_run(), rule_out=0.01).verdict.reason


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
        outputs = []
        for burst in range(-1, 6):
            whole = draw.random() < 0.2
            for index in range(16):
                loops = whole if together and burst >= 0 else draw.random() < 0.2
                text = "and so the story goes round once more. " * 4 if loops else f"A plain answer {draw.random()}."
                outputs.append(Output(text, f"{index}", 16 if burst >= 0 else 1, burst, temperature=1))
        alarms += any(judge(outputs[: 16 * count]).verdict.kind == "corrupt" for count in range(2, 8))
    assert alarms <= 1


@pytest.mark.parametrize("path", CAPTURES, ids=lambda path: path.name)
def test_real_captures(path):
    verdict, counts = score(path)
    assert (verdict == "corrupt") == ("corrupt" in path.name)
    if "healthy" in path.name:
        assert counts["batchlens", "false"] <= 0.02 * counts["outputs"]
        without_logprobs = [json.loads(line) | {"logprobs": None} for line in gzip.open(path)]  # noqa: SIM115
        assert bl.judge(without_logprobs).verdict != "corrupt"


def test_errors_are_not_damage():
    run = bl.judge(TESTS / "samples" / "errors-llamacpp-cache-full.jsonl.gz")
    assert run.verdict == "inconclusive" and "Context size has been exceeded" in run.reason
    assert (run.outputs.label == "error").sum() == 8
