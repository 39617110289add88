"""A stand-in for trtllm-serve, as strict about flags, config keys and request fields as the real one's source.

STAND_IN_VERSION picks the dialect. The planted fault needs overlap with padding, or chunked prefill.
"""

import argparse
import os
import sys
from pathlib import Path

import mock_server
import yaml

VERSION = os.environ["STAND_IN_VERSION"]
OLD, NEW = VERSION < "0.21", VERSION >= "1"
TOP = {"enable_chunked_prefill", "speculative_config", "kv_cache_config", "enable_attention_dp"}
SHARED = {
    "attn_backend",
    "print_iter_log",
    "enable_overlap_scheduler" if VERSION < "0.20" else "disable_overlap_scheduler",
}
FLAT = {"use_cuda_graph", "cuda_graph_padding_enabled", "cuda_graph_batch_sizes", "kv_cache_dtype"}
GROUPED = {"cuda_graph_config", "moe_config", "allreduce_strategy", "enable_autotuner", "torch_compile_config"}
CACHE = {"free_gpu_memory_fraction", "enable_block_reuse"} | ({"enable_partial_reuse", "dtype"} if NEW else set())
FIELDS = {"model", "messages", "max_tokens", "temperature", "stream", "stream_options", "logprobs", "top_logprobs"}


def only(block, keys, error):
    for key in block.keys() - keys:
        sys.exit(f"{error}: {key}")
    return block


def effective(config):
    cache = only(config.get("kv_cache_config", {}), CACHE, "ValueError: extra input")
    if OLD:
        block = only(config.get("pytorch_backend_config", {}), SHARED | FLAT, "TypeError: unexpected keyword argument")
    else:
        block = only(config, TOP | SHARED | (GROUPED if NEW else FLAT), "ValueError: LLM got invalid argument")
    graphs = block.get("cuda_graph_config", {}) if NEW else {} if block.get("use_cuda_graph") else None
    only(graphs or {}, {"enable_padding", "batch_sizes", "max_batch_size"}, "ValueError: extra input")
    overlap = not block.get("disable_overlap_scheduler")
    if VERSION < "0.20":
        overlap = block.get("enable_overlap_scheduler", "pytorch_backend_config" not in config)
    return {
        "disable_overlap_scheduler": not overlap and "STAND_IN_IGNORES_OVERLAP" not in os.environ,
        "cuda_graph_config": None if graphs is None else "CudaGraphConfig()",
        "enable_padding": graphs is not None
        and bool(graphs.get("enable_padding") or block.get("cuda_graph_padding_enabled")),
        "enable_chunked_prefill": config.get("enable_chunked_prefill", False),
        "enable_block_reuse": cache.get("enable_block_reuse", True),
        "speculative_config": (config.get("speculative_config") or {}).get("decoding_type"),
    }


class Handler(mock_server.Handler):
    def do_GET(self):
        if self.path == "/version":
            return self.reply(200, {"version": VERSION})
        return self.reply(
            200 if self.path in ("/health", "/v1/models") else 404, {"data": [{"id": "m", "owned_by": "tensorrt_llm"}]}
        )

    def refusal(self, body):
        if body.get("logprobs") and self.server.options.speculates:
            os._exit(1)
        extra = body.keys() - FIELDS - ({"cache_salt"} if NEW else set())
        return f"Extra inputs are not permitted: {extra}" if extra else None if "model" in body else "model is required"


def main():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("model")
    for flag in ("tp_size", "ep_size", "max_num_tokens", "max_seq_len", "max_batch_size", "backend", "host", "port"):
        parser.add_argument(f"--{flag}")
    parser.add_argument("--extra_llm_api_options", *["--config"] * NEW, type=Path)
    if NEW:
        parser.add_argument("--enable_chunked_prefill", action="store_true")
    flags = parser.parse_args(sys.argv[2:] if sys.argv[1] == "serve" else sys.argv[1:])
    on = effective(yaml.safe_load(flags.extra_llm_api_options.read_text()) if flags.extra_llm_api_options else {})
    on["enable_chunked_prefill"] |= NEW and flags.enable_chunked_prefill
    if NEW:
        print("LLM Args:\n" + " ".join(f"{key}={value}" for key, value in on.items()))
    options = mock_server.parse(["--port", flags.port, "--gather", "0.01"])
    options.faulty = on["enable_padding"] and not on["disable_overlap_scheduler"] or on["enable_chunked_prefill"]
    options.journal = os.environ.get("STAND_IN_JOURNAL")
    options.speculates = on["speculative_config"]
    mock_server.serve(options, Handler)
