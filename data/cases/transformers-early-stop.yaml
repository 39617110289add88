# A real bug in transformers 5.12.1. `.ci/engines` installs it; the cache is small on purpose.
failing: >
  ../../.engines/transformers-5.12.1/bin/transformers serve HuggingFaceTB/SmolLM2-135M-Instruct
  --device cpu --dtype float32 --continuous-batching
  --cb-block-size 16 --cb-num-blocks 24 --cb-max-batch-tokens 64 --default-seed 0 --enable-cors
working: >
  ../../.engines/transformers-5.12.1/bin/transformers serve HuggingFaceTB/SmolLM2-135M-Instruct
  --device cpu --dtype float32 --continuous-batching
  --cb-block-size 128 --cb-num-blocks 256 --cb-max-batch-tokens 256
version: 5.12.1
concurrency: [1, 4, 8, 16]
