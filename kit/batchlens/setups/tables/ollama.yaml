name: ollama
programs: [ollama]
subcommands: {ollama: serve}
images: (?:^|/)ollama/ollama\b
listens_by: {OLLAMA_HOST: "{host}:{port}"}
launch_env: {OLLAMA_NOPRUNE: "1"}  # or each start deletes the pieces of an unfinished download
config_flags: []
caps: [OLLAMA_NUM_PARALLEL, OLLAMA_MAX_QUEUE]
context: [OLLAMA_CONTEXT_LENGTH]
fixed:
  OLLAMA_MODELS: it chooses a device or a path
  OLLAMA_ORIGINS: it may hold a key, or guard the server
  OLLAMA_NO_CLOUD: it is an address, or keeps the server off the network
  OLLAMA_NOPRUNE: it cannot change an output
ready: /api/version
version_at: {path: /api/version, key: version}
context_at:
  - {settings: [OLLAMA_CONTEXT_LENGTH]}
  - {pattern: 'default_num_ctx=(\d+)'}
solo_fields: []

suspects:
  - {name: OLLAMA_FLASH_ATTENTION, weight: 5, default: 1, safe: 0, pointed_to_by: [mixed, long]}
  - {name: OLLAMA_KV_CACHE_TYPE, weight: 5, default: f16, needs: OLLAMA_FLASH_ATTENTION, pointed_to_by: [long]}
  - {name: OLLAMA_NEW_ENGINE, weight: 3}
  - {name: OLLAMA_MULTIUSER_CACHE, weight: 3, pointed_to_by: [prefix, turns]}
  - {name: OLLAMA_SCHED_SPREAD, weight: 2}
  - {name: OLLAMA_VULKAN, weight: 3}
