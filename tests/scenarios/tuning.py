"""The scenarios that the kit may be tuned on.

They were written from excerpts of the reports, and run on today's engines, with other models and paths. A flag that
a report does not blame is taken to be innocent, and damage not to last unless the report says so.
"""

import zlib

from .by_hand import PICTURE, TOOLS, crowd, served
from .scenario import LLAMACPP, MTP, OTHER, SGLANG, TRTLLM, VLLM, Scenario
from .tuning_more import MORE

SALAD, FLUENT = "mixed scripts", "wrong tokens"
_TOOL_RESULT = {"messages": [{"role": "user", "content": "Look it up."}, {"role": "tool", "content": "17"}], **TOOLS}


def _penalised_beside_plain(moment):
    def is_penalised(other):
        return other.body.get("repetition_penalty", 1) != 1

    return is_penalised(moment) and not all(map(is_penalised, moment.neighbours))


def _beside_another_adapter(moment):
    own = moment.body.get("model")
    return own and any(other.body.get("model") not in (None, own) for other in moment.neighbours)


def _greedy_beside_sampled(moment):
    return not moment.question.temperature and any(other.question.temperature for other in moment.neighbours)


def _after_a_tool_result(moment):
    return any(message["role"] == "tool" for message in moment.body.get("messages", ()))


def _has_a_poisoned_opening(moment):
    aborted = [flight for flight in moment.earlier if flight.cancelled and not flight.written]
    chunked = [flight for flight in aborted if flight.question.tokens > 2048]
    return moment.shared_with(flight for flight in chunked if zlib.crc32(flight.question.text.encode()) % 2) >= 256


def _follows_another_adapter(moment):
    others = [flight for flight in moment.earlier[-1:] if flight.question.body.get("lora") != moment.body.get("lora")]
    return moment.shared_with(others) >= 256


TUNING = [
    Scenario(
        "vllm-project/vllm#52448",
        VLLM,
        f"vllm serve org/model {MTP}",
        {"symptom": "loop", "rate": 0.4, "window": (10, 10**6), "when": lambda moment: moment.served >= 256},
        causes=[["--speculative-config", "-cc.cudagraph_mode"]],
        triggers=[["soak"]],
        shown_by=served(256) + crowd(16),
        assumed="the command and the rate",
    ),
    Scenario(
        "sgl-project/sglang#23392",
        SGLANG,
        "python -m sglang.launch_server --model-path org/model",
        {
            "symptom": FLUENT,
            "rate": 0.5,
            "when": lambda moment: moment.neighbour_cancelled_in_prefill or moment.neighbour_cancelled_in_decoding,
        },
        causes=[["--disable-radix-cache"]],
        triggers=[["cancelled"]],
        shown_by=crowd(3) + crowd(1, cancel_after_tokens=5),
        assumed="the command and the rate",
    ),
    Scenario(
        "vllm-project/vllm-gaudi#524",
        VLLM,
        "vllm serve org/model",
        {"symptom": FLUENT, "rate": 0.3, "when": lambda moment: moment.tokens_in_flight >= 30_000},
        causes=[],
        triggers=[["crowded"]],
        shown_by=crowd(16, tokens=2000),
        assumed="the command and the rate",
    ),
    Scenario(
        "vllm-project/vllm#5607",
        VLLM,
        "vllm serve org/model",
        {"symptom": FLUENT, "rate": 1, "when": _penalised_beside_plain},
        causes=[],
        triggers=[["sampling"]],
        shown_by=crowd(1) + crowd(1, fields={"repetition_penalty": 1.2}),
        assumed="the command, the rate, and that a penalty of any size will do",
    ),
    Scenario(
        "jundot/omlx#1550",
        OTHER,
        "omlx serve --model-dir org/model --port {port} --mtp",
        {"symptom": SALAD, "rate": 1, "when": lambda moment: moment.joined},
        causes=[["--mtp"]],
        triggers=[["staggered"]],
        shown_by=crowd(1) + crowd(1, send_at_token=10),
        assumed="the command and the rate",
    ),
    Scenario(
        "vllm-project/vllm#55894",
        VLLM,
        f"vllm serve org/model --enable-chunked-prefill {MTP}",
        {
            "symptom": SALAD,
            "rate": 0.002,
            "when": lambda moment: any(other.prompt_tokens >= 1700 for other in moment.neighbours),
        },
        causes=[["--speculative-config", "--enable-chunked-prefill"]],
        triggers=[["mixed"], ["crowded"]],
        shown_by=crowd(3) + crowd(1, tokens=1700),
        assumed="the command",
    ),
    Scenario(
        "vllm-project/vllm#52071",
        VLLM,
        f"vllm serve org/model {MTP} --pipeline-parallel-size 2 --no-async-scheduling",
        {"symptom": FLUENT, "rate": 0.3},
        causes=[["--speculative-config", "--pipeline-parallel-size", "--no-async-scheduling"]],
        triggers=[[]],
        shown_by=crowd(4),
        assumed="the symptom and the rate",
    ),
    Scenario(
        "vllm-project/vllm#10336",
        VLLM | {"context": 14000},
        "python3 -m vllm.entrypoints.openai.api_server --model org/model --dtype bfloat16 "
        "--gpu-memory-utilization 0.9 --disable-log-requests --max-model-len 14000",
        {
            "symptom": SALAD,
            "rate": 0.5,
            "when": lambda moment: (
                moment.prompt_tokens <= 4096
                and any(other.prompt_tokens + other.answer_tokens > 4096 for other in moment.neighbours)
            ),
        },
        causes=[],
        triggers=[["mixed"], ["crowded"]],
        shown_by=crowd(3) + crowd(1, tokens=4100),
        assumed="the rate, and that short requests suffer beside one past 4,096 tokens",
    ),
    Scenario(
        "vllm-project/vllm#15677",
        VLLM,
        "vllm serve org/model",
        {"symptom": "early stop", "rate": 0.1, "window": (24, 44), "when": lambda moment: "images" in moment.features},
        causes=[],
        triggers=[["images"]],
        shown_by=crowd(32, fields=PICTURE),
        assumed="the command, the rate, and that the pictures are needed",
        concurrency=32,
        vision=True,
    ),
    Scenario(
        "NVIDIA/TensorRT-LLM#4037",
        TRTLLM | {"version": "0.19.0"},
        {
            "command": "trtllm-serve org/model --backend pytorch --tp_size 8 --extra_llm_api_options {config}",
            "config": """
                pytorch_backend_config:
                  {enable_overlap_scheduler: true, cuda_graph_padding_enabled: true, use_cuda_graph: true}
                enable_chunked_prefill: true
                speculative_config: {decoding_type: MTP, num_nextn_predict_layers: 3}
                kv_cache_config: {free_gpu_memory_fraction: 0.6, enable_block_reuse: true}
            """,
        },
        {"symptom": "special tokens", "rate": 0.3, "window": (3, 10**6)},
        causes=[["pytorch_backend_config.enable_overlap_scheduler"], ["enable_chunked_prefill"]],
        triggers=[[]],
        shown_by=crowd(4),
        assumed="the command and the rate",
    ),
    Scenario(
        "jundot/omlx#691",
        OTHER,
        "omlx serve --model-dir org/model --port {port}",
        {
            "symptom": "another request's text",
            "rate": 0.4,
            "when": lambda moment: "images" in moment.features and moment.batch in (2, 16),
        },
        causes=[],
        triggers=[["images"]],
        shown_by=crowd(1, fields=PICTURE) + crowd(1),
        assumed="the command, that the pictures are needed, and one symptom for both batch sizes",
        vision=True,
    ),
    Scenario(
        "vllm-project/vllm#7900",
        VLLM | {"context": 8192, "adapters": ("a",)},
        "python -m vllm.entrypoints.openai.api_server --model org/model --served-model-name m --enable-lora "
        "--lora-modules a=org/adapter --max-loras 1 --quantization awq --max-cpu-loras 1 --gpu-memory-utilization 0.75 "
        "--max-model-len 8192 --max-num-batched-tokens 16384 --max-num-seqs 100 --enable-prefix-caching",
        {"symptom": "crash", "rate": 1 / 30_000, "when": lambda moment: moment.shared >= 64},
        causes=[["--enable-prefix-caching"]],
        triggers=[["prefix"], ["turns"], ["prefix", "soak"]],
        shown_by=crowd(4, opening=64),
        assumed="a constant chance for each cache hit of 64 tokens or more",
    ),
    Scenario(
        "vllm-project/vllm#47900",
        VLLM | {"cache": 60_000},
        f"vllm serve org/model --async-scheduling {MTP} --pipeline-parallel-size 2",
        {"symptom": "crash", "rate": 0.1, "when": lambda moment: moment.tokens_in_flight > 60_000},
        causes=[["--async-scheduling"]],
        triggers=[["crowded"]],
        shown_by=crowd(16, tokens=4000),
        assumed="the command, the size of the cache and the rate",
    ),
    Scenario(
        "sgl-project/sglang#29157",
        SGLANG | {"adapters": tuple("abcde")},
        "python3 -m sglang.launch_server --model-path org/model --served-model-name m --tp 8 --reasoning-parser glm45 "
        "--tool-call-parser glm47 --mem-fraction-static 0.93 --enable-metrics --enable-mfu-metrics "
        "--enable-lora --lora-paths a=org/a b=org/b c=org/c d=org/d e=org/e",
        {"symptom": "flood", "rate": 0.8, "when": _beside_another_adapter},
        causes=[["--disable-cuda-graph"]],
        triggers=[["adapters"]],
        shown_by=crowd(1, fields={"model": "a"}) + crowd(1, fields={"model": "b"}),
        assumed="the rate, and that two adapters are enough",
        permitting=("--enable-lora", "--lora-paths"),
    ),
    Scenario(
        "InternLM/lmdeploy#1744",
        OTHER | {"logprobs": True},
        "lmdeploy serve api_server org/model --server-port {port} --enable-prefix-caching --quant-policy 8",
        {"symptom": "crash", "rate": 0.02, "window": (16, 10**6), "when": lambda moment: moment.shared >= 64},
        causes=[["--enable-prefix-caching", "--quant-policy"]],
        triggers=[["prefix"], ["turns"]],
        shown_by=crowd(16, opening=64),
        assumed="the rate, the threshold, and that it takes a shared opening of 64 tokens",
    ),
    Scenario(
        "vllm-project/vllm-ascend#16396",
        VLLM,
        f"vllm serve org/model --tensor-parallel-size 2 {MTP} "
        """--additional-config '{"enable_reduce_sample":true}'""",
        {"symptom": SALAD, "rate": 1, "when": _greedy_beside_sampled},
        causes=[["--speculative-config", "--additional-config"]],
        triggers=[["sampling"]],
        shown_by=crowd(1) + crowd(1, fields={"temperature": 0.7, "seed": 1}),
        assumed="the spelling of the command, the symptom and the rate",
    ),
    Scenario(
        "scouzi1966/maclocal-api#68",
        OTHER,
        "afm mlx -m org/model --port {port} --concurrent 15 --enable-prefix-caching --tool-call-parser mistral",
        {"symptom": "loop", "rate": 0.5, "window": (6, 10**6), "when": _after_a_tool_result},
        causes=[],
        triggers=[["tools"], ["tools", "turns"]],
        shown_by=crowd(6, fields=_TOOL_RESULT),
        assumed="the rate, and that the server takes one request at a time without --concurrent",
    ),
    Scenario(
        "wtdcode/vllm-backport#96",
        VLLM,
        f"vllm serve org/model --tensor-parallel-size 8 --pipeline-parallel-size 2 --enable-prefix-caching {MTP}",
        {
            "symptom": "loop",
            "rate": 0.05,
            "window": (3, 10**6),
            "when": lambda moment: moment.shared_with_earlier >= 256,
        },
        causes=[["--pipeline-parallel-size", "--speculative-config", "--enable-prefix-caching"]],
        triggers=[["prefix"], ["turns"]],
        shown_by=crowd(4, opening=256),
        assumed="the spelling of the command, the rate, and that it takes a cached opening of 256 tokens",
    ),
    Scenario(
        "sgl-project/sglang#1863",
        SGLANG,
        "python -m sglang.launch_server --model-path org/model",
        {"symptom": FLUENT, "rate": 0.01, "window": (8, 10**6), "latest_onset": 3},
        causes=[["--disable-cuda-graph"]],
        triggers=[[]],
        shown_by=crowd(8),
        assumed="the command and the threshold",
    ),
    Scenario(
        "vllm-project/vllm#50702",
        VLLM | {"context": 16384, "cache": 60_000},
        "vllm serve org/model --tensor-parallel-size 2 --disable-custom-all-reduce --attention-backend=TRITON_ATTN "
        "--kv-cache-dtype=int8_per_token_head --enable-chunked-prefill --kv-sharing-fast-prefill --max-num-seqs=48 "
        "--max-model-len=16384",
        {"symptom": "one wrong token", "rate": 4 / 30, "when": lambda moment: moment.tokens_in_flight >= 60_000},
        causes=[["--kv-cache-dtype", "--enable-prefix-caching"]],
        triggers=[["crowded"]],
        shown_by=crowd(16, tokens=4000),
        assumed="the size of the cache",
    ),
    Scenario(
        "NVIDIA/TensorRT-LLM#4072",
        TRTLLM | {"version": "0.19.0", "reads": None},
        {
            "command": "trtllm-serve org/model --backend pytorch --max_batch_size 32 --tp_size 8 --ep_size 4 "
            "--extra_llm_api_options {config}",
            "config": """
                pytorch_backend_config: {enable_overlap_scheduler: true, use_cuda_graph: true}
                speculative_config: {decoding_type: MTP, num_nextn_predict_layers: 3}
            """,
        },
        {"symptom": "loop", "rate": 0.3, "when": lambda moment: moment.served >= 500},
        causes=[],
        triggers=[["soak"]],
        shown_by=served(500) + crowd(16),
        assumed="the symptom, the rate, and that it begins after 500 requests",
    ),
    Scenario(
        "sgl-project/sglang#38319",
        SGLANG,
        "python -m sglang.launch_server --model-path org/model --chunked-prefill-size 2048 "
        "--speculative-algorithm EAGLE --speculative-num-steps 3",
        {"symptom": "flood", "rate": 1, "window": (1, 10**6), "latest_onset": 0, "when": _has_a_poisoned_opening},
        causes=[["--chunked-prefill-size", "--disable-radix-cache"]],
        triggers=[
            ["cancelled", "prefix"],
            ["cancelled", "mixed"],
            ["cancelled", "crowded"],
            ["cancelled", "prefix", "mixed"],
            ["cancelled", "prefix", "crowded"],
        ],
        shown_by=crowd(8, opening=3000, cancel_after=0.05) + crowd(1, opening=3000, send_at=5),
        assumed="the size of a chunk, that half of the aborts poison, and that 256 shared tokens are enough",
    ),
    Scenario(
        "vllm-project/vllm#6586",
        VLLM,
        "vllm serve org/model --pipeline-parallel-size 2",
        {"symptom": "crash", "rate": 0.1, "window": (1, 10**6), "when": lambda moment: moment.cancelled},
        causes=[["--pipeline-parallel-size"]],
        triggers=[["cancelled"]],
        shown_by=crowd(1) + crowd(1, cancel_after_tokens=5),
        assumed="the rate",
    ),
    Scenario(
        "ggml-org/llama.cpp#26207",
        LLAMACPP,
        "llama-server -m org/model --lora A.gguf --lora B.gguf --lora-init-without-apply -np 1",
        {"symptom": "slightly wrong", "rate": 1, "window": (1, 1), "latest_onset": 0, "when": _follows_another_adapter},
        causes=[["--cache-prompt"]],
        triggers=[["adapters", "prefix"]],
        shown_by=[crowd(1, opening=300, fields={"lora": [{"id": id, "scale": 1}]})[0] for id in (0, 1)],
        assumed="the rate, the length of the opening, and that the launch flag cures it as the request field does",
        permitting=("--lora",),
    ),
    *MORE,
]
