"""The scenarios that are kept out of tuning, so that they measure the kit on faults it was not made for.

Do not read them, or run the kit on them, while you work on the traffic or the search. They were made as those in
tuning.py were, from the first reports that a search by symptom found whose excerpts said more than their titles.
"""

import re

from .by_hand import PICTURE, crowd, served
from .scenario import LLAMACPP, OTHER, SGLANG, TRTLLM, VLLM, Scenario

SALAD, FLUENT = "mixed scripts", "wrong tokens"
_OTHER_PICTURE = {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,2"}}]}]}


def _follows_a_neighbour(moment):
    earlier = {flight.question for flight in moment.earlier}
    return any(other.question in earlier for other in moment.neighbours)


def _picture_beside_picture(moment):
    return "images" in moment.features and any("images" in other.features for other in moment.neighbours)


def _beside_a_different_picture(moment):
    def pictures(other):
        return set(re.findall(r"<image \d+>", other.question.text))

    return pictures(moment) and any(pictures(other) - pictures(moment) for other in moment.neighbours)


def _came_during_a_long_answer(moment):
    # A request that stands in line has no neighbours, so this reads the timeline.
    own = moment._flight
    long = {flight for span in moment._timeline.spans for flight in span.flights if flight.written >= 3000}
    return any(flight.first_token <= own.started < flight.ended for flight in long)


HELD = [
    Scenario(
        "inferencerlabs/inferencer-feedback#127",
        OTHER,
        "inferencer --model org/model --port {port}",
        {"symptom": "another request's text", "rate": 1, "latest_onset": 3},
        causes=[],
        triggers=[[]],
        shown_by=crowd(4),
        assumed="the command, the rate, the onset, and that two requests are enough",
    ),
    Scenario(
        "ml-explore/mlx-lm#965",
        OTHER,
        "python -m mlx_lm.server --model org/model --port {port}",
        {"symptom": "another request's text", "rate": 0.1, "window": (16, 10**6), "latest_onset": 0},
        causes=[],
        triggers=[[]],
        shown_by=crowd(16),
        assumed="the rate over all prompts, the onset, and that the tools which its requests offered are not needed",
    ),
    Scenario(
        "NVIDIA/TensorRT-LLM#1539",
        OTHER,
        "tritonserver --model-repository org/model --http-port {port}",
        {"symptom": "loop", "rate": 0.5},
        causes=[],
        triggers=[[]],
        shown_by=crowd(4),
        assumed="the command, the symptom, the rate, the threshold, and that its sampling fields are not needed. "
        "The flag that it blames is one of the build, not of the launch",
    ),
    Scenario(
        "sgl-project/sglang#1742",
        SGLANG,
        "python -m sglang.launch_server --model-path org/model",
        {"symptom": SALAD, "rate": 0.2, "window": (16, 10**6)},
        causes=[],
        triggers=[[]],
        shown_by=crowd(16),
        assumed="the command, the symptom, the rate, and that its prompts of 838 tokens are not needed",
    ),
    Scenario(
        "guqiong96/Lsglang#17",
        SGLANG,
        "python -m sglang.launch_server --model-path org/model --speculative-algorithm DSPARK",
        {"symptom": SALAD, "rate": 1, "when": lambda moment: not _follows_a_neighbour(moment)},
        causes=[["--speculative-algorithm"]],
        triggers=[[]],
        shown_by=crowd(1) + crowd(1, send_at_token=10),
        assumed="the command, the rate, and that the first of a batch suffers even if all begin together. "
        "Its recovery once it is alone is left out",
    ),
    Scenario(
        "sgl-project/sglang#1434",
        SGLANG,
        "python -m sglang.launch_server --model-path org/model",
        {"symptom": SALAD, "rate": 0.1, "window": (48, 10**6)},
        causes=[],
        triggers=[[]],
        shown_by=crowd(48),
        assumed="the command, the rate, the load and the threshold",
        concurrency=64,
    ),
    Scenario(
        "sgl-project/sglang#33397",
        SGLANG | {"context": 524_288, "cache": 2_000_000},
        "python -m sglang.launch_server --model-path org/model --tp 2 --dp 2 --enable-dp-attention "
        "--attention-backend dsv4 --kv-cache-dtype fp8_e4m3",
        {
            "symptom": SALAD,
            "rate": 6 / 11,
            "window": (16, 10**6),
            "earliest_onset": 1700,
            "latest_onset": 1799,
            "when": lambda moment: moment.answer_tokens > 1700,
        },
        causes=[],
        triggers=[["long"]],
        shown_by=crowd(16, max_tokens=1800),
        assumed="the spelling of the command, the cache, the onset, that tools and long prompts are not needed, and "
        "that a comment's rate and clean answers of 1,700 tokens hold here. No flag was shown to cure it",
    ),
    Scenario(
        "vllm-project/vllm#10931",
        VLLM,
        "vllm serve org/model --dtype bfloat16",
        {"symptom": "crash", "rate": 0.5, "when": _picture_beside_picture},
        causes=[],
        triggers=[["images"]],
        shown_by=crowd(2, fields=PICTURE),
        assumed="the rate, and that it takes two pictures in flight but not its sampling fields",
        vision=True,
    ),
    Scenario(
        "ggml-org/llama.cpp#27456",
        LLAMACPP,
        "llama-server -m org/model --jinja --min-p 0.0 --reasoning-budget -1 --spec-draft-n-max 3 --draft-p-min 0.0 "
        "--spec-type draft-mtp --temperature 1.0 --top-k 20 --ctx-size 32768 --parallel 1",
        {"symptom": "crash", "rate": 1, "window": (1, 1), "when": _came_during_a_long_answer},
        causes=[],
        triggers=[["long"], ["long", "staggered"], ["long", "cancelled"]],
        shown_by=crowd(1, max_tokens=3000) + crowd(1, send_at_token=10),
        assumed="that a minute's answer is 3,000 tokens, and that any second request will do, though the report's "
        "plain ones did not. The router and the reasoning effort are left out",
    ),
    Scenario(
        "HabanaAI/vllm-fork#841",
        VLLM,
        "vllm serve org/model",
        {"symptom": "crash", "rate": 1, "when": _beside_a_different_picture},
        causes=[],
        triggers=[["images"]],
        shown_by=crowd(1, fields=PICTURE) + crowd(1, fields=_OTHER_PICTURE),
        assumed="the command, the rate, and that any two different pictures will do; of one size it took three",
        vision=True,
    ),
    Scenario(
        "ggml-org/llama.cpp#27835",
        LLAMACPP | {"context": 262_144, "cache": 524_288},
        "llama-server --model org/model -b 4096 -ub 4096 -np 2 -ngl 999 --n-cpu-moe 28 -c 524288 --kv-unified "
        "-ot per_layer_token_embd=CPU --temp 1.0 --top-p 0.95 --top-k 20 --min-p 0.0",
        {"symptom": "crash", "rate": 1, "when": lambda moment: moment.joined},
        causes=[],
        # With two slots, an answer that ends early also lets the next request in beside one in mid-answer.
        triggers=[["staggered"], ["cancelled"], ["sampling"], ["json"], ["tools"]],
        shown_by=crowd(1) + crowd(1, send_at_token=10),
        assumed="the rate, the context, and that two requests which begin together are clean",
    ),
    Scenario(
        "mlc-ai/mlc-llm#3005",
        OTHER,
        "mlc_llm serve org/model --port {port}",
        {"symptom": "crash", "rate": 0.05, "window": (48, 10**6)},
        causes=[],
        triggers=[[]],
        shown_by=crowd(48),
        assumed="the command, the rate, the load and the threshold",
        concurrency=64,
    ),
    Scenario(
        "vllm-project/vllm#2752",
        VLLM | {"context": 8192},
        "python -m vllm.entrypoints.openai.api_server --model org/model --tensor-parallel-size 1",
        {"symptom": "hang", "rate": 0.1, "window": (10, 10**6)},
        causes=[],
        triggers=[[]],
        shown_by=crowd(10),
        assumed="the rate, the context, and that the whole server hangs",
    ),
    Scenario(
        "NVIDIA/TensorRT-LLM#17964",
        TRTLLM | {"version": "1.3.0rc24", "context": 512},
        {
            "command": "trtllm-serve serve org/model --config {config}",
            "config": """
                max_batch_size: 256
                max_num_tokens: 8192
                max_seq_len: 512
                tensor_parallel_size: 1
                trust_remote_code: true
                cuda_graph_config: {enable_padding: true, max_batch_size: 256}
                kv_cache_config: {free_gpu_memory_fraction: 0.90, enable_block_reuse: true}
                num_postprocess_workers: 0
            """,
        },
        {"symptom": "slightly wrong", "rate": 1, "window": (8, 10**6), "latest_onset": 9},
        causes=[],
        triggers=[[]],
        shown_by=crowd(8),
        assumed="that 5 to 7 requests are clean, and that the prompts need not be the same, as the report's were",
    ),
    Scenario(
        "tenstorrent/tt-metal#22661",
        VLLM,
        "vllm serve org/model",
        {"symptom": SALAD, "rate": 1, "earliest_onset": 1, "latest_onset": 1, "when": _follows_a_neighbour},
        causes=[],
        triggers=[[]],
        shown_by=crowd(2),
        assumed="the command, the rate, and that all but the first of a batch suffer, as the second of two did",
    ),
    Scenario(
        "huggingface/text-generation-inference#249",
        OTHER | {"logprobs": True},
        "text-generation-launcher --model-id org/model --port {port}",
        {"symptom": "error", "rate": 1},
        causes=[],
        triggers=[[]],
        shown_by=crowd(2),
        assumed="the command and the rate",
    ),
    Scenario(
        "ollama/ollama#5400",
        OTHER | {"reads": "resume"},
        "OLLAMA_NUM_PARALLEL=4 OLLAMA_HOST=127.0.0.1:{port} ollama serve",
        {"symptom": FLUENT, "rate": 1},
        causes=[],
        triggers=[[]],
        shown_by=crowd(2),
        assumed="the command, the symptom and the rate",
    ),
    Scenario(
        "InternLM/lmdeploy#394",
        OTHER,
        "python -m lmdeploy.serve.openai.api_server --tp=2 --server_port {port} org/model",
        {
            "symptom": "early stop",
            "rate": 1,
            "window": (1, 10**6),
            "latest_onset": 0,
            "when": lambda moment: moment.served >= 6,
        },
        causes=[],
        triggers=[[], ["soak"]],
        shown_by=served(6) + crowd(1),
        assumed="the command, the rate, and that a few requests are six",
    ),
]
