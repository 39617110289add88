# The bug of transformers-early-stop, in a cache that the workload does not fill. `.ci/engines` installs the engine.
failing: >
  ../../.engines/transformers-5.12.1/bin/transformers serve HuggingFaceTB/SmolLM2-135M-Instruct
  --device cpu --dtype float32 --continuous-batching --cb-block-size 16 --cb-num-blocks 256 --cb-max-batch-tokens 256
version: 5.12.1
concurrency: [16]
