"""More of the scenarios that the kit may be tuned on. tuning.py says how they were made, and lists them all."""

from .by_hand import JSON, TOOLS, crowd, served
from .scenario import LLAMACPP, MTP, OTHER, SGLANG, VLLM, Scenario

SALAD, FLUENT = "mixed scripts", "wrong tokens"


def _free_beside_constrained(moment):
    return "json" not in moment.features and any("json" in other.features for other in moment.neighbours)


def _streams_past_the_reasoning(moment):
    def streams(other):
        return other.body.get("stream") and other.answer_tokens >= 200

    return streams(moment) and any(map(streams, moment.neighbours))


def _old_and_has_served_a_long_one(moment):
    return moment.served >= 2000 and any(flight.question.tokens >= 8192 for flight in moment.earlier)


def _repeats_a_long_tool_request(moment):
    return "tools" in moment.features and not moment.new and moment.prompt_tokens >= 1600


def _begins_padded(moment):
    size = max(moment.batches, default=1)
    return not moment.joined and not moment.neighbour_joined and size not in (1, 2, 4) and size % 8 > 0


MORE = [
    Scenario(
        "vllm-project/vllm#15933",
        VLLM,
        "VLLM_USE_V1=0 python3 -m vllm.entrypoints.openai.api_server --model=org/model --dtype=auto --block-size 32 "
        "--tokenizer-mode=slow --max-model-len 32768 --max-num-batched-tokens 2048 --tensor-parallel-size 8 "
        "--pipeline-parallel-size 3 --gpu-memory-utilization 0.90 --max-num-seqs 48 --trust-remote-code "
        "--no-enable-prefix-caching --enable-chunked-prefill=True --disable-custom-all-reduce",
        {"symptom": SALAD, "rate": 0.5, "window": (16, 10**6)},
        causes=[],
        triggers=[[]],
        shown_by=crowd(16),
        assumed="the symptom, the rate and the threshold",
    ),
    Scenario(
        "sgl-project/sglang#7320",
        SGLANG,
        "python -m sglang.launch_server --model-path org/model --reasoning-parser qwen3 --grammar-backend llguidance",
        {"symptom": FLUENT, "rate": 0.5, "when": _free_beside_constrained},
        causes=[["--grammar-backend"]],
        triggers=[["json"]],
        shown_by=crowd(1) + crowd(1, fields=JSON),
        assumed="the rate, and that the broken text has no visible sign",
    ),
    Scenario(
        "waybarrios/vllm-mlx#649",
        OTHER,
        "vllm-mlx serve org/model --port {port} --continuous-batching --max-num-seqs 5 --reasoning-parser qwen3 "
        "--enable-auto-tool-choice --tool-call-parser auto",
        {
            "symptom": "special tokens",
            "rate": 0.3,
            "earliest_onset": 150,
            "latest_onset": 199,
            "when": _streams_past_the_reasoning,
        },
        causes=[["--reasoning-parser"]],
        triggers=[["long"]],
        shown_by=crowd(2, max_tokens=200, fields={"stream": True}),
        assumed="the rate, and reasoning of under 200 tokens. The tool parser's like fault is left out",
    ),
    Scenario(
        "vllm-project/vllm#42426",
        VLLM,
        "vllm serve org/model --tensor-parallel-size 8 --reasoning-parser kimi_k2 --tool-call-parser kimi_k2",
        {
            "symptom": "flood",
            "rate": 0.5,
            "window": (1, 10**6),
            "latest_onset": 0,
            "when": _old_and_has_served_a_long_one,
        },
        causes=[],
        triggers=[["soak", "mixed"], ["soak", "crowded"]],
        shown_by=crowd(1, tokens=8192) + served(2000) + crowd(1),
        assumed="the rate, and that it begins after 2,000 requests, one of them of 8,192 tokens",
    ),
    Scenario(
        "intel/ipex-llm#12835",
        OTHER | {"reads": "resume"},
        "OLLAMA_NUM_PARALLEL=2 OLLAMA_HOST=127.0.0.1:{port} ollama serve",
        {"symptom": SALAD, "rate": 1},
        causes=[],
        triggers=[[]],
        shown_by=crowd(2),
        assumed="the rate",
    ),
    Scenario(
        "vllm-project/vllm#50188",
        VLLM | {"context": 204_800, "cache": 400_000},
        "vllm serve org/model --trust-remote-code --quantization modelopt --language-model-only "
        "--max-model-len 204800 --max-num-seqs 6 --max-num-batched-tokens 2048 --kv-cache-dtype fp8 "
        "--gpu-memory-utilization 0.90 --reasoning-parser qwen3 --enable-auto-tool-choice "
        f"--tool-call-parser qwen3_coder --enable-prefix-caching {MTP}",
        {"symptom": "early stop", "rate": 0.5, "window": (1, 10**6), "when": _repeats_a_long_tool_request},
        causes=[["--enable-prefix-caching", "--speculative-config"]],
        triggers=[["tools", "prefix"], ["tools", "mixed"], ["tools", "crowded"]],
        shown_by=crowd(1, tokens=1600, fields=TOOLS) * 2,
        assumed="the rate and the length of the prompt",
        permitting=("--enable-auto-tool-choice", "--tool-call-parser"),
    ),
    Scenario(
        "ggml-org/llama.cpp#27386",
        LLAMACPP | {"context": 229_376, "cache": 458_752},
        "llama-server -m org/model -mm mmproj.gguf --spec-type draft-mtp --spec-draft-n-max 3 --jinja -ngl 999 "
        "--ctx-size 458752 --parallel 2",
        {
            "symptom": "one wrong token",
            "rate": 1,
            "earliest_onset": 4000,
            "latest_onset": 4099,
            "when": lambda moment: moment.answer_tokens > 4000,
        },
        causes=[["--spec-type"]],
        triggers=[["long"]],
        shown_by=crowd(2, max_tokens=4100),
        assumed="the cause, the rate and the onset",
        vision=True,
    ),
    Scenario(
        "huggingface/text-generation-inference#2871",
        OTHER | {"logprobs": True},
        "text-generation-launcher --model-id org/model --port {port}",
        {"symptom": SALAD, "rate": 0.5, "window": (33, 10**6), "sticky": True},
        causes=[],
        triggers=[[]],
        shown_by=crowd(40),
        assumed="the command, the rate, the load, and that it lasts until a restart",
        concurrency=64,
    ),
    Scenario(
        "sgl-project/sglang#22819",
        SGLANG | {"noise": 0},
        "python -m sglang.launch_server --model-path org/model --enable-deterministic-inference",
        {"symptom": FLUENT, "rate": 1, "latest_onset": 0, "when": lambda moment: moment.shared == 64},
        causes=[["--disable-radix-cache"]],
        triggers=[["prefix"]],
        shown_by=crowd(2, opening=64),
        assumed="that the text is fluent, and that openings of other lengths are clean",
    ),
    Scenario(
        "ggml-org/llama.cpp#28537",
        LLAMACPP | {"context": 16384},
        "llama-server -m org/model -np 2 -ngl 99 --cache-type-k q8_0 --cache-type-v q8_0",
        {"symptom": "loop", "rate": 3 / 13, "latest_onset": 0, "when": lambda moment: moment.joined},
        causes=[],
        triggers=[["staggered"]],
        shown_by=crowd(1) + crowd(1, send_at_token=10),
        assumed="the command, and that the degeneration is a loop",
    ),
    Scenario(
        "ggml-org/llama.cpp#25992",
        LLAMACPP,
        "llama-server -m org/model -np 4 --kv-unified -ngl 99 --mmproj mmproj.gguf",
        {"symptom": "another request's text", "rate": 0.25, "latest_onset": 0},
        causes=[],
        triggers=[[]],
        shown_by=crowd(4),
        assumed="the rate",
        vision=True,
    ),
    Scenario(
        "vllm-project/vllm#13418",
        VLLM | {"context": 4096},
        "VLLM_USE_V1=1 vllm serve org/model -O3",
        {"symptom": "hang", "rate": 1, "when": _begins_padded},
        causes=[["-cc.cudagraph_mode"]],
        triggers=[[], ["padding"]],
        shown_by=crowd(6),
        assumed="that any batch which begins at a padded size hangs; the report shows it for the first",
    ),
]
