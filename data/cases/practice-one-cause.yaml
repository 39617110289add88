# The practice server with one of its PLANTED faults in reach.
failing: >
  {python} -m batchlens.practice --port {port}
  --overlap-scheduler --kv-cache-dtype int8 --chunked-prefill --block-reuse --fuse-qkv
working: "{python} -m batchlens.practice --port {port}"
concurrency: [1, 2, 4, 8]
workload: {prompts: 8, input_tokens: 42, max_tokens: 24}
note: This is the practice server. Its faults are planted.
