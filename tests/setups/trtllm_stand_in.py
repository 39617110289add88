"""A stand-in for trtllm-serve, as strict about flags, config keys and request fields as the real one's source.

STAND_IN_VERSION picks the dialect. The planted fault needs overlap with padding, or chunked prefill.
"""

import argparse
import os
import sys
from pathlib import Path

import mock_server
import yaml
from packaging.version import Version

VERSION = os.environ["STAND_IN_VERSION"]


def since(version):
    return Version(VERSION) >= Version(version)


OLD, NEW = not since("0.21rc0"), since("1.0rc0")
TOP = {"enable_chunked_prefill", "speculative_config", "kv_cache_config", "enable_attention_dp"}
SHARED = {
    "attn_backend",
    "print_iter_log",
    "disable_overlap_scheduler" if since("0.20") else "enable_overlap_scheduler",
}
FLAT = {"use_cuda_graph", "cuda_graph_padding_enabled", "cuda_graph_batch_sizes", "kv_cache_dtype"}
GROUPED = {"cuda_graph_config", "moe_config", "allreduce_strategy", "enable_autotuner", "torch_compile_config"}
CACHE = {"free_gpu_memory_fraction", "enable_block_reuse"} | ({"enable_partial_reuse", "dtype"} if NEW else set())
FIELDS = {"model", "max_tokens", "temperature", "stream", "stream_options", "logprobs"}
CHAT = {"messages", "top_logprobs", "add_generation_prompt"} | ({"cache_salt"} if since("1.1rc6") else set())


def only(block, keys, error):
    for key in block.keys() - keys:
        sys.exit(f"{error}: {key}")
    return block


def effective(config, pytorch):
    cache = only(config.get("kv_cache_config", {}), CACHE, "ValueError: extra input")
    if not pytorch:
        block = {"disable_overlap_scheduler": True, "enable_overlap_scheduler": False, "cuda_graph_config": None}
        only({} if OLD else config, TOP, "ValueError: _TrtLLM got invalid argument")
    elif OLD:
        block = only(config.get("pytorch_backend_config", {}), SHARED | FLAT, "TypeError: unexpected keyword argument")
    else:
        block = only(config, TOP | SHARED | (GROUPED if NEW else FLAT), "ValueError: LLM got invalid argument")
    graphs = block.get("cuda_graph_config", {}) if NEW else {} if block.get("use_cuda_graph") else None
    only(graphs or {}, {"enable_padding", "batch_sizes", "max_batch_size"}, "ValueError: extra input")
    overlap = not block.get("disable_overlap_scheduler")
    if not since("0.20"):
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
        chat, options = "chat" in self.path, self.server.options
        if extra := body.keys() - FIELDS - (CHAT if chat else {"prompt"}):
            return f"Extra inputs are not permitted: {extra}"
        if body.get("top_logprobs") and not since("1.1rc6"):
            return "top_logprobs is not supported"
        if body.get("top_logprobs") and not options.pytorch:
            return "top_logprobs needs gather_generation_logits"
        if body.get("logprobs") and not chat and not since("1.2rc0"):
            return "logprobs is not supported"
        if body.get("logprobs") and options.speculates:
            os._exit(1)
        return None if "model" in body else "model is required"


def configured(flags):
    """The YAML file, over the flags and under --set."""
    config = yaml.safe_load(flags.extra_llm_api_options.read_text()) if flags.extra_llm_api_options else {}
    from_flag = {"free_gpu_memory_fraction": flags.kv_cache_free_gpu_memory_fraction}
    if since("1.2") or "kv_cache_config" not in config:
        config["kv_cache_config"] = from_flag | config.get("kv_cache_config", {})
    for assignment in getattr(flags, "set", []):
        path, _, value = assignment.partition("=")
        *blocks, last = path.split(".")
        block = config
        for name in blocks:
            block[name] = block.get(name) or {}
            block = block[name]
        block[last] = yaml.safe_load(value)
    return config


def log_config(on):
    if since("1.2rc0"):
        print("LLM Args:\n" + " ".join(f"{key}={value}" for key, value in on.items()))
    elif since("0.20"):
        print(
            f"[TRT-LLM] [I] PyTorchConfig(use_cuda_graph={bool(on['cuda_graph_config'])}, "
            f"cuda_graph_padding_enabled={on['enable_padding']}, "
            f"disable_overlap_scheduler={on['disable_overlap_scheduler']})\n"
            f"[TRT-LLM] [I] AttentionRuntimeFeatures(has_speculative_draft_tokens={bool(on['speculative_config'])})"
        )


def main():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("model")
    for flag in ("tp_size", "ep_size", "max_num_tokens", "max_seq_len", "max_batch_size", "backend", "host", "port"):
        parser.add_argument(f"--{flag}")
    parser.add_argument("--extra_llm_api_options", *["--config"] * NEW, type=Path)
    parser.add_argument("--kv_cache_free_gpu_memory_fraction", type=float, default=0.9)
    if since("1.4rc0"):  # a guess at its first release
        parser.add_argument("--set", action="append", default=[])
    if NEW:
        parser.add_argument("--enable_chunked_prefill", action="store_true")
    flags = parser.parse_args(sys.argv[2:] if sys.argv[1] == "serve" else sys.argv[1:])
    config, pytorch = configured(flags), flags.backend == "pytorch" if flags.backend else since("1.0rc5")
    if config["kv_cache_config"].get("free_gpu_memory_fraction", 0.9) > float(os.environ.get("STAND_IN_MEMORY", 1)):
        sys.exit("torch.OutOfMemoryError: CUDA out of memory")
    on = effective(config, pytorch)
    on["enable_chunked_prefill"] |= NEW and flags.enable_chunked_prefill
    if pytorch:
        log_config(on)
    options = mock_server.parse(["--port", flags.port, "--gather", "0.01"])
    options.faulty = on["enable_padding"] and not on["disable_overlap_scheduler"] or on["enable_chunked_prefill"]
    options.journal = os.environ.get("STAND_IN_JOURNAL")
    options.speculates, options.pytorch = on["speculative_config"], pytorch
    mock_server.serve(options, Handler)
