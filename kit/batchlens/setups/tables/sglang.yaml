name: sglang
programs: [sglang, sglang.launch_server]
owned_by: sglang
config_flags: [--config]
config_holds_flags: true
aliases:
  --model-path: [--model]
  --tp-size: [--tensor-parallel-size, --tp]
  --ep-size: [--ep, --expert-parallel-size]
  --attn-dp-size: [--attention-data-parallel-size]
  --speculative-algorithm: [--speculative-algo]
caps: [--max-running-requests]
context: [--context-length]
ready: /ready
version_at: {path: /server_info, key: version}
effective: {path: /server_info}
batch_metric: sglang:num_running_reqs  # with --enable-metrics
reset_cache: /flush_cache
solo_fields: [cache_salt]

suspects:
  - {name: --disable-radix-cache, weight: 6, default: false, safe: true, shown_on: '"disable_radix_cache": ?false'}
  # Speculation also caps the running requests.
  - {name: --speculative-algorithm, weight: 5, shown_on: '"speculative_algorithm": ?"', pins: {--max-running-requests: 48}}
  - {name: --attention-backend, weight: 5}
  - {name: --prefill-attention-backend, weight: 3}
  - {name: --decode-attention-backend, weight: 3}
  - {name: --enable-hierarchical-cache, weight: 3, default: false, needs: --disable-radix-cache}
  - {name: --disable-overlap-schedule, weight: 4, default: false, safe: true,
     shown_on: '"disable_overlap_schedule": ?false'}
  - {name: --chunked-prefill-size, weight: 4, default: auto, safe: -1, shown_on: '"chunked_prefill_size": ?\d'}
  - {name: --enable-mixed-chunk, weight: 2, default: false, needs: --chunked-prefill-size}
  - {name: --kv-cache-dtype, weight: 4, default: auto}
  - {name: --disable-cuda-graph, feature: graphs, until: 1.0rc0, weight: 3, default: false, safe: true}
  - {name: --disable-decode-cuda-graph, feature: graphs, since: 1.0rc0, weight: 3, default: false, safe: true}
  - {name: --disable-prefill-cuda-graph, since: 1.0rc0, weight: 2, default: false, safe: true,
     needs: --chunked-prefill-size}
  - {name: --disable-cuda-graph-padding, until: 1.0rc0, weight: 3, default: false, safe: true, needs: --disable-cuda-graph}
  - {name: --disable-cuda-graph-padding, since: 1.0rc0, weight: 3, default: false, safe: true,
     needs: --disable-decode-cuda-graph}
  - {name: --moe-runner-backend, weight: 2, default: auto}
  - {name: --sampling-backend}
  - {name: --disable-custom-all-reduce, default: false, safe: true, when: '(?:tp|tensor.parallel)(?:.size)?[ =:]+(?!1\b)\d'}
  - {name: --enable-dp-attention, feature: attention dp, until: 1.0rc0, weight: 2, default: false}
  - {name: --attn-dp-size, feature: attention dp, since: 1.0rc0, weight: 2, default: 1}
  - {name: --enable-torch-compile, weight: 2, default: false, needs: --disable-cuda-graph-padding}
  - {name: --enable-two-batch-overlap, weight: 2, default: false}
  - {name: SGLANG_ENABLE_JIT_DEEPGEMM, default: "true", safe: "false"}
  - {name: SGLANG_DEEPGEMM_PDL, since: 1.0rc0, default: "true", safe: "false", needs: SGLANG_ENABLE_JIT_DEEPGEMM}

conflicts:
  - when: '(?m)(?:^| --)(?-i:[a-z]+_\w+)(?::| |$)'
    cause: SGLang rejects underscores in flags and config keys.
    remedy: Write them with hyphens.
  - when: --config=
    cause: SGLang silently ignores --config=FILE.
    remedy: Write --config FILE.
