# A real vLLM 0.32.0 on a CPU, with a PLANTED slip. `.ci/engines` installs both.
failing: |
  export PLANTED_SLIP=1 VLLM_CPU_KVCACHE_SPACE=1 VLLM_CPU_OMP_THREADS_BIND=nobind OMP_NUM_THREADS=1
  export VLLM_HOST_IP=127.0.0.1 GLOO_SOCKET_IFNAME=lo VLLM_NO_USAGE_STATS=1 DO_NOT_TRACK=1
  export VLLM_ENABLE_V1_MULTIPROCESSING=0 TORCH_COMPILE_DISABLE=1
  ../../.engines/vllm/bin/vllm serve HuggingFaceTB/SmolLM2-135M-Instruct \
    --enforce-eager --max-model-len 4096 --dtype float32 --scheduling-policy priority
suspects: [--enable-prefix-caching, --enable-chunked-prefill, --async-scheduling, --scheduling-policy]
concurrency: [1, 2, 4, 8]
workload: {prompts: 8, max_tokens: 48}
rule_out: 0.1
note: The slip is planted.
