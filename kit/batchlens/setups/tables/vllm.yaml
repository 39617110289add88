name: vllm
programs: [vllm, vllm.entrypoints.openai.api_server]
owned_by: vllm
config_flags: [--config]
config_holds_flags: true
aliases:
  --tensor-parallel-size: [-tp]
  --pipeline-parallel-size: [-pp]
  --data-parallel-size: [-dp]
  --enable-expert-parallel: [-ep]
  --compilation-config: [-cc]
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
effective: {log: Initializing a V1 LLM engine}
batch_metric: vllm:num_requests_running
reset_cache: /reset_prefix_cache  # with VLLM_SERVER_DEV_MODE=1

suspects:
  - {name: --enable-prefix-caching, weight: 6, default: true, safe: false, shown_on: enable_prefix_caching=True}
  - {name: --speculative-config, weight: 5, shown_on: 'speculative_config=(?!None)'}
  - {name: --attention-backend, weight: 5}
  - {name: --async-scheduling, weight: 4, default: true, safe: false}
  - name: --enable-chunked-prefill
    feature: chunking
    weight: 4
    default: true
    safe: false
    shown_on: (?:enable_chunked_prefill|chunked_prefill_enabled)=True
    pins:  # a step must then hold a whole sequence, which vLLM sees to when no budget is given
      --max-num-batched-tokens: {value: <omit>, unless: []}
  - {name: --kv-cache-dtype, weight: 4, default: auto, shown_on: 'kv_cache_dtype=(?!auto)'}
  - {name: -ac.backend, weight: 5}
  # --enforce-eager switches off graphs and compilation at once, so it serves only where -cc would wipe the
  # user's own compilation settings. Without compilation, graphs cover decoding alone.
  - {name: -cc.cudagraph_mode, weight: 4, default: FULL_AND_PIECEWISE, safe: NONE,
     when: &dotted '(?s)\A(?!.*(?:--enforce.eager|enforce.eager: true| -O ?0|compilation.config[.:]))'}
  - {name: -cc.mode, weight: 2, default: 3, safe: 0, when: *dotted}
  - {name: --enforce-eager, weight: 4, default: false, safe: true, when: 'compilation.config[.:]'}
  - {name: --moe-backend, weight: 2, default: auto}
  - {name: --disable-custom-all-reduce, default: false, safe: true, when: '(?:-tp|tensor.parallel.size)[ =:]+(?!1\b)\d'}
  - {name: --enable-expert-parallel, weight: 2, default: false}
  - {name: --enable-dbo, weight: 2, default: false}
  - {name: VLLM_USE_DEEP_GEMM, default: 1, safe: 0}

conflicts:
  - when: '(?m)^[\w-]+: false'
    cause: vllm serve silently drops a top-level false from its config file.
    remedy: "Write the negated key, as in no-enable-prefix-caching: true."
  - when: --config=
    cause: vLLM silently ignores --config=FILE.
    remedy: Write --config FILE.
