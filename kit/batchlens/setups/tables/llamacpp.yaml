name: llama.cpp
programs: [llama-server]
owned_by: llamacpp
config_flags: []
aliases:
  --model: [-m]
  --parallel: [-np]
  --ctx-size: [-c]
  --kv-unified: [-kvu]
  --no-kv-unified: [-no-kvu]
  --cont-batching: [-cb]
  --no-cont-batching: [-nocb]
  --batch-size: [-b]
  --ubatch-size: [-ub]
  --flash-attn: [-fa]
  --cache-type-k: [-ctk]
  --cache-type-v: [-ctv]
  --cache-ram: [-cram]
  --no-repack: [-nr]
  --fit: [-fit]
caps: [--parallel]
context: [--ctx-size]
version_at: {path: /props, key: build_info}
batch_metric: llamacpp:requests_processing
solo_fields: []

suspects:
  - {name: --cache-prompt, weight: 6, default: true, safe: false}
  - {name: --cache-reuse, weight: 3, default: 0, needs: --cache-prompt}
  - {name: --cache-ram, weight: 2, default: 8192, safe: 0}
  - {name: --spec-type, weight: 5, default: none}
  - {name: --flash-attn, feature: flash, weight: 5, default: auto, safe: "off"}
  - {name: --cache-type-k, weight: 4, default: f16}
  - {name: --cache-type-v, weight: 4, default: f16, needs: --flash-attn}
  # Without -np there are four slots and the cache is unified whatever the flag says.
  - {name: --kv-unified, weight: 3, default: true, safe: false, pins: {--parallel: 4},
     when: '(?s)-kvu|--kv.unified|\A(?!.*(?:-np|--parallel)[ =]\d)'}
  - {name: --ctx-size, weight: 3, default: 0}
  - {name: --cont-batching, weight: 2, default: true, safe: false}
  - {name: --batch-size, default: 2048}
  - {name: --ubatch-size, default: 512}
  - {name: --repack, default: true, safe: false}
  - {name: --fit, default: "on", safe: "off"}
  - {name: LLAMA_GRAPH_REUSE_DISABLE, default: 0, safe: 1}
  - {name: GGML_CUDA_DISABLE_GRAPHS, weight: 3, default: 0, safe: 1, when: &gpu '-ngl|gpu-layers|CUDA'}
  - {name: GGML_CUDA_DISABLE_FUSION, default: 0, safe: 1, when: *gpu}
  - {name: GGML_CUDA_PDL, default: 1, safe: 0, when: *gpu}

conflicts:
  - when: '(?=.*(?:-ctv|--cache-type-v) i?q)(?=.*(?:-fa|--flash-attn) off)'
    cause: A quantised V cache needs flash attention.
    remedy: Pass -fa on, or -ctv f16.
