name: sglang
programs: [sglang, sglang.launch_server]
subcommands: {sglang: serve}
images: (?:^|/)lmsysorg/sglang\b
image_starts_it: false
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
version_at: {path: &info [/server_info, /get_server_info], key: version}  # before 0.5.6, only the second
effective: {path: *info}
cache_at:
  - {pattern: 'max_total_num_tokens=(\d+)'}
  - {path: *info, pattern: '"max_total_num_tokens": ?(\d+)'}
adapter_name: '{parent}:{id}'  # under its listed name alone, the base model answers
batch_metric: sglang:num_running_reqs  # with --enable-metrics
reset_cache: /flush_cache
solo_fields: [cache_salt]

suspects:
  - {name: --disable-radix-cache, weight: 6, default: false, safe: true, shown_on: '"disable_radix_cache": ?false',
     pointed_to_by: [prefix, turns, cancelled]}
  # Speculation also caps the running requests.
  - {name: --speculative-algorithm, weight: 5, shown_on: '"speculative_algorithm": ?"', pins: {--max-running-requests: 48},
     pointed_to_by: [json, tools, sampling]}
  - {name: --attention-backend, weight: 5, pointed_to_by: [mixed, long]}
  - {name: --prefill-attention-backend, weight: 3, pointed_to_by: [mixed, fresh]}
  - {name: --decode-attention-backend, weight: 3, pointed_to_by: [long]}
  - {name: --enable-hierarchical-cache, weight: 3, default: false, needs: --disable-radix-cache,
     pointed_to_by: [prefix, turns, crowded, soak], sizes_cache: true}
  - {name: --disable-overlap-schedule, weight: 4, default: false, safe: true,
     shown_on: '"disable_overlap_schedule": ?false', pointed_to_by: [staggered, cancelled, sampling]}
  - {name: --chunked-prefill-size, weight: 4, default: auto, safe: -1, shown_on: '"chunked_prefill_size": ?\d',
     pointed_to_by: [mixed, fresh, crowded]}
  - {name: --enable-mixed-chunk, weight: 2, default: false, needs: --chunked-prefill-size,
     pointed_to_by: [mixed, staggered]}
  - {name: --kv-cache-dtype, weight: 4, default: auto, pointed_to_by: [long], sizes_cache: true}
  - {name: --disable-cuda-graph, feature: graphs, until: 1.0rc0, weight: 3, default: false, safe: true,
     pointed_to_by: [padding]}
  - {name: --disable-decode-cuda-graph, feature: graphs, since: 1.0rc0, weight: 3, default: false, safe: true,
     pointed_to_by: [padding]}
  - {name: --disable-piecewise-cuda-graph, since: 0.5.10rc0, until: 0.5.14rc0, weight: 2, default: false, safe: true,
     needs: --chunked-prefill-size, shown_on: '"disable_piecewise_cuda_graph": ?false', pointed_to_by: [mixed, fresh]}
  - {name: --disable-prefill-cuda-graph, since: 0.5.14rc0, weight: 2, default: false, safe: true,
     needs: --chunked-prefill-size, pointed_to_by: [mixed, fresh]}
  - {name: --disable-cuda-graph-padding, until: 1.0rc0, weight: 3, default: false, safe: true, needs: --disable-cuda-graph,
     pointed_to_by: [padding]}
  - {name: --disable-cuda-graph-padding, since: 1.0rc0, weight: 3, default: false, safe: true,
     needs: --disable-decode-cuda-graph, pointed_to_by: [padding]}
  - {name: --moe-runner-backend, weight: 2, default: auto}
  - {name: --sampling-backend, pointed_to_by: [sampling]}
  - {name: --disable-custom-all-reduce, default: false, safe: true, when: '(?:tp|tensor.parallel)(?:.size)?[ =:]+(?!1\b)\d'}
  - {name: --enable-dp-attention, feature: attention dp, until: 1.0rc0, weight: 2, default: false,
     pointed_to_by: [padding], sizes_cache: true}
  - {name: --attn-dp-size, feature: attention dp, since: 1.0rc0, weight: 2, default: 1,
     pointed_to_by: [padding], sizes_cache: true}
  - {name: --enable-torch-compile, weight: 2, default: false, needs: --disable-cuda-graph-padding}
  - {name: --enable-two-batch-overlap, weight: 2, default: false, pointed_to_by: [padding]}
  - {name: SGL_ENABLE_JIT_DEEPGEMM, until: 0.5.4rc0, default: "true", safe: "false"}
  - {name: SGLANG_ENABLE_JIT_DEEPGEMM, since: 0.5.4rc0, default: "true", safe: "false"}
  - {name: SGLANG_DEEPGEMM_PDL, since: 1.0rc0, default: "true", safe: "false", needs: SGLANG_ENABLE_JIT_DEEPGEMM}
  - {name: --page-size, weight: 2, default: 1, pointed_to_by: [prefix, crowded], sizes_cache: true}
  - {name: --max-total-tokens, weight: 2, pointed_to_by: [crowded], sizes_cache: true}
  - {name: --lora-paths, weight: 3, pointed_to_by: [adapters], pins: {--enable-lora: {value: <omit>, unless: []}}}
  - {name: --lora-backend, pointed_to_by: [adapters]}
  - {name: --max-loras-per-batch, pointed_to_by: [adapters]}
  - {name: --grammar-backend, pointed_to_by: [json, tools]}
  - {name: --reasoning-parser, pointed_to_by: [long, json, tools]}
  - {name: --tool-call-parser, pointed_to_by: [tools]}
  - {name: --mm-attention-backend, pointed_to_by: [images]}

inactive:
  - {when: SGL_ENABLE_JIT_DEEPGEMM=, suspects: [SGLANG_ENABLE_JIT_DEEPGEMM]}  # the old spelling overwrites the new

conflicts:
  - when: '(?m)(?:^| --)(?-i:[a-z]+_\w+)(?::| |$)'
    cause: SGLang rejects underscores in flags and config keys.
    remedy: Write them with hyphens.
  - when: --config=
    cause: SGLang silently ignores --config=FILE.
    remedy: Write --config FILE.
