name: llama.cpp
programs: [llama-server]
images: '/llama\.cpp:server'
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
  --backend-sampling: [-bs]
  --hf-repo: [-hf, -hfr]
  --hf-file: [-hff]
  --hf-token: [-hft]
  --model-url: [-mu]
  --mmproj: [-mm]
  --alias: [-a]
  --threads: [-t]
  --threads-batch: [-tb]
  --device: [-dev]
  --gpu-layers: [-ngl, --n-gpu-layers]
  --main-gpu: [-mg]
  --tensor-split: [-ts]
  --verbosity: [-lv]
  --timeout: [-to]
caps: [--parallel]
context: [--ctx-size]
version_at: {path: /props, key: build_info}
context_at:
  - {path: /props, pattern: '"n_ctx": ?(\d+)'}  # of one slot
cache_at:
  - {settings: [--ctx-size]}
  - {pattern: '(?s)kv_unified = true.*?new slot, n_ctx = (\d+)'}
batch_metric: llamacpp:requests_processing
solo_fields: [cache_prompt]

suspects:
  - {name: --cache-prompt, weight: 6, default: true, safe: false, pointed_to_by: [prefix, turns, cancelled]}
  - {name: --cache-reuse, weight: 3, default: 0, needs: --cache-prompt, pointed_to_by: [prefix, turns]}
  - {name: --cache-ram, weight: 2, default: 8192, safe: 0, pointed_to_by: [prefix, turns, soak]}
  - {name: --spec-type, weight: 5, default: none, pointed_to_by: [json, tools, sampling]}
  - {name: --flash-attn, feature: flash, weight: 5, default: auto, safe: "off", pointed_to_by: [mixed, long]}
  - {name: --cache-type-k, weight: 4, default: f16, pointed_to_by: [long]}
  - {name: --cache-type-v, weight: 4, default: f16, needs: --flash-attn, pointed_to_by: [long]}
  # Without -np there are four slots and the cache is unified whatever the flag says.
  - {name: --kv-unified, weight: 3, default: true, safe: false, pins: {--parallel: 4},
     when: '(?s)-kvu|--kv.unified|\A(?!.*(?:-np|--parallel)[ =]\d)',
     pointed_to_by: [crowded, staggered], sizes_cache: true}
  - {name: --ctx-size, weight: 3, default: 0, pointed_to_by: [crowded, long], sizes_cache: true}
  - {name: --cont-batching, weight: 2, default: true, safe: false, pointed_to_by: [staggered, cancelled]}
  - {name: --batch-size, default: 2048, pointed_to_by: [mixed, fresh, crowded]}
  - {name: --ubatch-size, default: 512, pointed_to_by: [mixed, fresh, crowded]}
  # Backends pick their kernels by it, so the default can be at fault too. A picture must fit into one batch.
  - {name: --ubatch-size, default: 512, safe: 32, when: '(?s)\A(?!.*(?:-ub\b|ubatch|mmproj|-mm\b|-hf\b))'}
  - {name: --repack, default: true, safe: false}
  - {name: --fit, default: "on", safe: "off"}
  - {name: LLAMA_GRAPH_REUSE_DISABLE, default: 0, safe: 1, pointed_to_by: [staggered]}
  - {name: GGML_CUDA_DISABLE_GRAPHS, weight: 3, default: 0, safe: 1, pointed_to_by: [padding]}
  - {name: GGML_CUDA_DISABLE_FUSION, default: 0, safe: 1}
  - {name: GGML_CUDA_PDL, default: 1, safe: 0}
  - {name: --context-shift, weight: 2, default: false, pointed_to_by: [long, crowded]}
  - {name: --backend-sampling, weight: 2, default: false, pointed_to_by: [sampling, json]}
  - {name: --lora, weight: 2, pointed_to_by: [adapters]}

# It uses a GPU without -ngl, and for large batches even with -ngl 0.
inactive:
  - {without_gpu: true, suspects: &cuda [GGML_CUDA_DISABLE_GRAPHS, GGML_CUDA_DISABLE_FUSION, GGML_CUDA_PDL]}
  - {when: '(?:-dev|--device)[ =](?:none|Vulkan|SYCL)|CUDA_VISIBLE_DEVICES=(?:''''|-1)', suspects: *cuda}

conflicts:
  - when: '(?=.*(?:-ctv|--cache-type-v) i?q)(?=.*(?:-fa|--flash-attn) off)'
    cause: A quantised V cache needs flash attention.
    remedy: Pass -fa on, or -ctv f16.
