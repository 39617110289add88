# The same bug, with the next release as the working setup. `.ci/engines` installs both.
failing: >
  ../../.engines/transformers-5.12.1/bin/transformers serve HuggingFaceTB/SmolLM2-135M-Instruct
  --device cpu --dtype float32 --continuous-batching --cb-block-size 16 --cb-num-blocks 24 --cb-max-batch-tokens 64
working: >
  ../../.engines/transformers-5.13.0/bin/transformers serve HuggingFaceTB/SmolLM2-135M-Instruct
  --device cpu --dtype float32 --continuous-batching --cb-block-size 16 --cb-num-blocks 24 --cb-max-batch-tokens 256
concurrency: [1, 16]
