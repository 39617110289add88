# The practice server with everything on. Its faults are PLANTED, in the shape of TensorRT-LLM issue 4037.
failing: >
  {python} -m batchlens.practice --port {port}
  --overlap-scheduler --graph-padding --chunked-prefill --block-reuse
  --kv-cache-dtype int8 --shortest-first --fuse-qkv --fuse-mlp
working: "{python} -m batchlens.practice --port {port}"
concurrency: [1, 2, 4, 8]
workload: {prompts: 8, input_tokens: 42, max_tokens: 24}
note: This is the practice server. Its faults are planted.
