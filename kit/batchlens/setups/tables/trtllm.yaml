name: tensorrt-llm
programs: [trtllm-serve, trtllm]
images: (?:^|/)tensorrt-llm/release\b
image_starts_it: false
owned_by: tensorrt_llm
config_flags: [--extra_llm_api_options, --config]
override_flag: --set
replaced_flags:
  - {flag: --kv_cache_free_gpu_memory_fraction, key: kv_cache_config.free_gpu_memory_fraction, until: 1.2}
aliases:
  --kv_cache_free_gpu_memory_fraction: [--free_gpu_memory_fraction]
  --tp_size: [--tensor_parallel_size]
  --pp_size: [--pipeline_parallel_size]
  --ep_size: [--moe_expert_parallel_size]
caps: [--max_batch_size, max_batch_size]
context: [--max_seq_len, max_seq_len]
fixed:
  --backend: &backends each backend has config keys of its own
  backend: *backends
token_budget: --max_num_tokens
version_at: {path: /version, key: version}
# PyTorchConfig shows overlap, graphs and padding, but not chunking, block reuse or speculation.
effective: {log: ["LLM Args:", "PyTorchConfig("]}
cache_at:
  - {pattern: 'max tokens in paged KV cache \((\d+)\)'}
batch_log: 'num_scheduled_requests(?::| =) (\d+)'
solo_fields: [cache_salt]
# With speculation, a request for logprobs can fail every request in flight. A wrapper may name only the method.
logprobs_unsafe: 'speculative(?!_config\W+(?:null|None)|_draft_tokens=False)|MTP|EAGLE'
dialects:
  - {version: 0.19.0, keys: [pytorch_backend_config.enable_overlap_scheduler]}
  - {version: 0.20.0, keys: [pytorch_backend_config]}
  - {version: 0.21.0, keys: [use_cuda_graph, cuda_graph_padding_enabled, cuda_graph_batch_sizes]}

suspects:
  # In 0.19 serving turns overlap on, but any pytorch_backend_config block resets it to off.
  - {name: pytorch_backend_config.enable_overlap_scheduler, feature: overlap, until: 0.20.0rc2, weight: 4,
     default: true, safe: false, when: '(?s)enable_overlap_scheduler|\A(?!.*pytorch_backend_config)',
     pointed_to_by: [staggered, cancelled, sampling]}
  - {name: pytorch_backend_config.disable_overlap_scheduler, feature: overlap, since: 0.20.0rc2, until: 0.21rc0,
     weight: 4, default: false, safe: true, shown_on: disable_overlap_scheduler=False,
     pointed_to_by: [staggered, cancelled, sampling]}
  - {name: disable_overlap_scheduler, feature: overlap, since: 0.21rc0, weight: 4, default: false, safe: true,
     shown_on: disable_overlap_scheduler=False, pointed_to_by: [staggered, cancelled, sampling]}

  - {name: pytorch_backend_config.use_cuda_graph, feature: graphs, until: 0.21rc0, weight: 3, default: false, safe: false,
     shown_on: use_cuda_graph=True, pointed_to_by: [padding]}
  - {name: use_cuda_graph, feature: graphs, since: 0.21rc0, until: 1.0rc0, weight: 3, default: false, safe: false,
     shown_on: use_cuda_graph=True, pointed_to_by: [padding]}
  - {name: cuda_graph_config, feature: graphs, since: 1.0rc0, weight: 3, default: {}, safe: null,
     shown_on: cuda_graph_config=CudaGraphConfig|use_cuda_graph=True, pointed_to_by: [padding]}

  - {name: pytorch_backend_config.cuda_graph_padding_enabled, feature: padding, until: 0.21rc0, weight: 3,
     default: false, safe: false, needs: pytorch_backend_config.use_cuda_graph, shown_on: padding_enabled=True,
     pointed_to_by: [padding]}
  - {name: cuda_graph_padding_enabled, feature: padding, since: 0.21rc0, until: 1.0rc0, weight: 3,
     default: false, safe: false, needs: use_cuda_graph, shown_on: padding_enabled=True, pointed_to_by: [padding]}
  - {name: cuda_graph_config.padding_enabled, feature: padding, since: 1.0rc0, until: 1.0rc4, weight: 3,
     default: false, safe: false, needs: cuda_graph_config, shown_on: padding_enabled=True, pointed_to_by: [padding]}
  - name: cuda_graph_config.enable_padding
    pointed_to_by: [padding]
    feature: padding
    since: 1.0rc4
    weight: 3
    default: false
    safe: false
    needs: cuda_graph_config
    shown_on: enable_padding=True|padding_enabled=True
    pins:  # padding also chooses the sizes that are captured
      cuda_graph_config.batch_sizes:
        value: [1, 2, 4, 8, 16, 24, 32, 40, 48, 56, 64, 72, 80, 88, 96, 104, 112, 120, 128]
        unless: [cuda_graph_config.batch_sizes, cuda_graph_config.max_batch_size]

  - {name: enable_chunked_prefill, feature: chunking, weight: 4, default: false, safe: false,
     shown_on: enable_chunked_prefill=True, pointed_to_by: [mixed, fresh, crowded]}
  - {name: kv_cache_config.enable_block_reuse, feature: reuse, weight: 6, default: true, safe: false,
     shown_on: enable_block_reuse=True, pointed_to_by: [prefix, turns, cancelled]}
  - {name: kv_cache_config.enable_partial_reuse, since: 1.0rc0, weight: 2, default: true, safe: false,
     needs: kv_cache_config.enable_block_reuse, pointed_to_by: [prefix, turns]}
  - {name: speculative_config, feature: speculation, weight: 5, shown_on: 'speculative_config=(?!None)',
     pointed_to_by: [json, tools, sampling]}
  - {name: pytorch_backend_config.kv_cache_dtype, feature: cache type, until: 0.21rc0, weight: 4, default: auto, safe: auto,
     pointed_to_by: [long], sizes_cache: true}
  - {name: kv_cache_dtype, feature: cache type, since: 0.21rc0, until: 1.0rc0, weight: 4, default: auto,
     pointed_to_by: [long], sizes_cache: true}
  - {name: kv_cache_config.dtype, feature: cache type, since: 1.0rc0, weight: 4, default: auto,
     pointed_to_by: [long], sizes_cache: true}
  - {name: enable_attention_dp, weight: 2, default: false, safe: false, pointed_to_by: [padding], sizes_cache: true}
  - {name: pytorch_backend_config.attn_backend, feature: attention, until: 0.21rc0, weight: 5, default: TRTLLM, safe: TRTLLM,
     pointed_to_by: [mixed, long]}
  - {name: attn_backend, feature: attention, since: 0.21rc0, weight: 5, default: TRTLLM, pointed_to_by: [mixed, long]}
  - {name: moe_config.backend, since: 1.0rc0, weight: 2, default: AUTO}
  - {name: allreduce_strategy, since: 1.0rc0, default: AUTO, safe: NCCL,
     when: '--(?:tp_size|tensor_parallel_size)[ =](?!1\b)'}
  - {name: enable_autotuner, since: 1.0rc4, default: true, safe: false}
  - {name: torch_compile_config, since: 1.0rc0, weight: 2}
  - {name: --enable_chunked_prefill, feature: chunking, since: 1.0rc0, weight: 4, default: false,
     shown_on: enable_chunked_prefill=True, pointed_to_by: [mixed, fresh, crowded]}
  - {name: --kv_cache_dtype, since: 1.0rc0, weight: 4, default: auto, pointed_to_by: [long], sizes_cache: true}
  - {name: --enable_attention_dp, since: 1.0rc0, weight: 2, default: false, pointed_to_by: [padding], sizes_cache: true}
  - {name: TRTLLM_ENABLE_PDL, until: 1.2rc0, default: 0, safe: 0}
  - {name: TRTLLM_ENABLE_PDL, since: 1.2rc0, default: 1, safe: 0}
  - {name: kv_cache_config.host_cache_size, weight: 2, default: 0, pointed_to_by: [prefix, turns, crowded, soak],
     sizes_cache: true}
  - {name: lora_config, weight: 3, pointed_to_by: [adapters]}
  - {name: guided_decoding_backend, pointed_to_by: [json, tools]}

# The TensorRT backend has none of these, and was the default. Behind a wrapper, the backend counts as PyTorch.
inactive:
  - when: '(?<!\w)backend[ =:]+(?:trt|tensorrt)\b'
    suspects: &pytorch_only
      [pytorch_backend_config.enable_overlap_scheduler, pytorch_backend_config.disable_overlap_scheduler,
       disable_overlap_scheduler, cuda_graph_config, allreduce_strategy, enable_autotuner]
  - {until: 1.0rc5, when: '(?s)\A(?=.*trtllm-serve )(?!.*backend[ =:]+pytorch)', suspects: *pytorch_only}

conflicts:
  - features: [chunking]
    when: deepseek.?(?:r1(?!.distill)|v[23])|kimi.?k2|^\(no command\)
    until: 1.0rc0
    cause: Chunked prefill is not supported with DeepSeek's attention (MLA) before 1.0, and damages outputs without an error.
    remedy: "Set enable_chunked_prefill: false."
  - features: [padding, speculation]
    until: 0.21rc0
    cause: Graph padding with speculation has a known fault before 0.21.
    remedy: Upgrade, or switch padding off.
  - features: [chunking, overlap]
    until: 0.21rc0
    cause: Chunked prefill with the overlap scheduler has a known fault before 0.21.
    remedy: Upgrade, or switch one of them off.
  - features: [speculation]
    when: '(?s)--(?:pp_size|pipeline_parallel_size)[ =](?!1\b).*decoding_type: (?:MTP|Eagle)'
    since: 1.0rc0
    cause: MTP and EAGLE-3 are not supported with pipeline parallelism.
    remedy: Remove speculative_config, or use tensor parallelism.
  - features: [graphs]
    when: lora_config
    since: 1.0rc0
    cause: LoRA is not supported with CUDA graphs.
    remedy: "Set cuda_graph_config: null."
  - when: 'cuda_graph_config:\n(?=(?:  .*\n)*  batch_sizes)(?=(?:  .*\n)*  max_batch_size)'
    cause: cuda_graph_config sets both batch_sizes and max_batch_size.
    remedy: Keep one of them.
  - when: '(?m)^pytorch_backend_config:'
    since: 0.21rc0
    cause: The pytorch_backend_config block was removed in 0.21.
    remedy: Move its keys to the top level, under their current names.
