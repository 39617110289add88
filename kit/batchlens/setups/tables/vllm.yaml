name: vllm
programs: [vllm, vllm.entrypoints.openai.api_server]
subcommands: {vllm: serve}
images: (?:^|/)vllm/vllm-openai\b
owned_by: vllm
launch_env: {VLLM_SERVER_DEV_MODE: "1"}  # for /server_info and /reset_prefix_cache
config_flags: [--config]
config_holds_flags: true
aliases:
  --tensor-parallel-size: [-tp]
  --pipeline-parallel-size: [-pp]
  --data-parallel-size: [-dp]
  --enable-expert-parallel: [-ep]
  --compilation-config: [-cc, -O]
  --speculative-config: [-sc]
  --speculative-config.method: [--spec-method]
  --speculative-config.model: [--spec-model]
  --speculative-config.num-speculative-tokens: [--spec-tokens]
  --attention-config: [-ac]
  --no-enable-prefix-caching: [--disable-prefix-caching]
  --no-enable-chunked-prefill: [--disable-chunked-prefill]
caps: [--max-num-seqs]
context: [--max-model-len]
token_budget: --max-num-batched-tokens
version_at: {path: /version, key: version}
effective: {path: "/server_info?config_format=json", log: Initializing a V1 LLM engine}
cache_at:
  - {pattern: 'KV cache size: ([\d,]+) tokens'}
  - {path: /metrics, pattern: 'kv_cache_size_tokens="(\d+)"'}
  - {path: /metrics, pattern: '\bblock_size="(\d+)".*\bnum_gpu_blocks="(\d+)"'}
batch_metric: vllm:num_requests_running
reset_cache: /reset_prefix_cache

suspects:
  - {name: --enable-prefix-caching, weight: 6, default: true, safe: false,
     shown_on: 'enable_prefix_caching(?:=True|": ?true)', shown_off: 'enable_prefix_caching(?:=False|": ?false)',
     pointed_to_by: [prefix, turns, cancelled]}
  - {name: --speculative-config, weight: 5, shown_on: 'speculative_config(?:=(?!None)|": ?\{)',
     pointed_to_by: [json, tools, sampling]}
  - {name: --attention-backend, weight: 5, pointed_to_by: [mixed, long]}
  - {name: --async-scheduling, weight: 4, default: true, safe: false,
     shown_on: '"async_scheduling": ?true', shown_off: '"async_scheduling": ?false',
     pointed_to_by: [staggered, cancelled, sampling]}
  - name: --enable-chunked-prefill
    pointed_to_by: [mixed, fresh, crowded]
    feature: chunking
    weight: 4
    default: true
    safe: false
    shown_on: '(?:enable_chunked_prefill|chunked_prefill_enabled)(?:=True|": ?true)'
    shown_off: '(?:enable_chunked_prefill|chunked_prefill_enabled)(?:=False|": ?false)'
    pins:  # a step must then hold a whole sequence, which vLLM sees to when no budget is given
      --max-num-batched-tokens: {value: <omit>, unless: []}
  - {name: --kv-cache-dtype, weight: 4, default: auto, shown_on: 'kv_cache_dtype=(?!auto)|"cache_dtype": ?"(?!auto)',
     pointed_to_by: [long], sizes_cache: true}
  - {name: -ac.backend, weight: 5, pointed_to_by: [mixed, long]}
  # --enforce-eager switches off graphs and compilation at once, so it serves only where -cc would wipe the
  # user's own compilation settings. Without compilation, graphs cover decoding alone.
  - {name: -cc.cudagraph_mode, weight: 4, default: FULL_AND_PIECEWISE, safe: NONE,
     when: &dotted '(?s)\A(?!.*(?:--enforce.eager|enforce.eager: true| -O ?0|compilation.config[.:]))',
     pointed_to_by: [padding]}
  - {name: -cc.mode, weight: 2, default: 3, safe: 0, when: *dotted}
  - {name: --enforce-eager, weight: 4, default: false, safe: true, when: 'compilation.config[.:]',
     pointed_to_by: [padding]}
  - {name: --moe-backend, weight: 2, default: auto}
  - {name: --disable-custom-all-reduce, default: false, safe: true, when: '(?:-tp|tensor.parallel.size)[ =:]+(?!1\b)\d'}
  - {name: --enable-expert-parallel, weight: 2, default: false}
  - {name: --enable-dbo, weight: 2, default: false, pointed_to_by: [padding]}
  - {name: VLLM_USE_DEEP_GEMM, default: 1, safe: 0}
  - {name: --block-size, weight: 2, pointed_to_by: [prefix, crowded], sizes_cache: true}
  - {name: --num-gpu-blocks-override, weight: 2, pointed_to_by: [crowded], sizes_cache: true}
  - {name: --kv-transfer-config, weight: 3, pointed_to_by: [prefix, turns, cancelled, crowded, soak]}
  - {name: --kv-offloading-size, weight: 3, pointed_to_by: [prefix, turns, crowded, soak], sizes_cache: true}
  - {name: --mamba-cache-mode, weight: 2, needs: --enable-prefix-caching, pointed_to_by: [prefix, turns]}
  - {name: --enable-lora, weight: 3, default: false, pointed_to_by: [adapters],
     pins: {--lora-modules: {value: <omit>, unless: []}}}
  - {name: --max-loras, default: 1, needs: --enable-lora, pointed_to_by: [adapters]}
  - {name: --fully-sharded-loras, default: false, needs: --enable-lora, pointed_to_by: [adapters]}
  - {name: --structured-outputs-config, pointed_to_by: [json, tools]}
  - {name: --reasoning-parser, pointed_to_by: [long, json, tools]}
  - {name: --tool-call-parser, pointed_to_by: [tools], pins: {--enable-auto-tool-choice: {value: <omit>, unless: []}}}
  - {name: --mm-processor-cache-gb, default: 4, safe: 0, when: 'mm.processor|mm.per.prompt|-VL\b|\bvision|llava',
     pointed_to_by: [images]}

inactive:
  - {suspects: [VLLM_USE_DEEP_GEMM, -cc.cudagraph_mode, --disable-custom-all-reduce], without_gpu: true}

conflicts:
  - when: '(?m)^[\w-]+: false'
    cause: vllm serve silently drops a top-level false from its config file.
    remedy: "Write the negated key, as in no-enable-prefix-caching: true."
  - when: --config=
    cause: vLLM silently ignores --config=FILE.
    remedy: Write --config FILE.
