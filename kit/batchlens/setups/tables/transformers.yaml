name: transformers
programs: [transformers]
subcommands: {transformers: serve}
config_flags: []
caps: [--continuous-batching]
cache_at:
  - {settings: [--cb-num-blocks, --cb-block-size]}
fixed:
  --cb-max-batch-tokens: without it the server may take the whole machine
solo_fields: []
# /v1/models lists the download cache.
lists_its_model: false

suspects:
  # Left out, the number of blocks is sized to most of the machine's memory.
  - {name: --cb-num-blocks, weight: 4, safe: 256, when: '--cb-num-blocks[ =](?:1?\d?\d|2[0-4]\d)\b',
     pointed_to_by: [crowded, long], sizes_cache: true}
  - {name: --cb-block-size, weight: 4, default: 256, pointed_to_by: [prefix, crowded, long], sizes_cache: true}
  - {name: --cb-max-batch-tokens, weight: 3, safe: 256, when: --cb-max-batch-tokens,
     pointed_to_by: [mixed, fresh, crowded]}
  - {name: --cb-max-memory-percent, weight: 2, when: --cb-num-blocks, pointed_to_by: [crowded], sizes_cache: true}
  - {name: --cb-use-cuda-graph, weight: 4, default: true, safe: false, when: '(?s)\A(?!.*--device[ =]cpu)',
     pointed_to_by: [padding]}
  - {name: --attn-implementation, weight: 5, pointed_to_by: [mixed, long]}
  - {name: --compile, weight: 2, default: false, pointed_to_by: [padding]}
  - {name: --quantization, weight: 4}
