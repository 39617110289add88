# A real crash in llama.cpp build 9222. `.ci/engines` installs it and writes the model.
failing: >
  ../../.engines/llama/bin/llama-server -m ../../.engines/smol-q8_0.gguf -np 8 -kvu -c 512
  --spec-type ngram-simple --spec-ngram-simple-size-n 2 --spec-ngram-simple-size-m 16 -ub 256 --cache-ram 0
working: >
  ../../.engines/llama/bin/llama-server -m ../../.engines/smol-q8_0.gguf -np 8 -kvu -c 2048
  --spec-ngram-simple-size-n 2 --spec-ngram-simple-size-m 16
concurrency: [1, 8]
workload: {prompts: copy-prompts.txt, max_tokens: 48}
