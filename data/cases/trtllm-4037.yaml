# The last setup reported in https://github.com/NVIDIA/TensorRT-LLM/issues/4037. It needs four B200 GPUs.
failing:
  command: >
    trtllm-serve serve --tp_size 4 --ep_size 4 --max_num_tokens 10000 --max_seq_len 11000 --max_batch_size 128
    --backend pytorch nvidia/DeepSeek-V3-FP4
  config:
    pytorch_backend_config:
      enable_overlap_scheduler: true
      cuda_graph_padding_enabled: true
      use_cuda_graph: true
    enable_chunked_prefill: false
    speculative_config:
      decoding_type: MTP
      num_nextn_predict_layers: 3
    kv_cache_config:
      free_gpu_memory_fraction: 0.7
      enable_block_reuse: true
version: 0.19.0
concurrency: [1, 2, 16, 32]
# The thread's baseten_benchmark load, but greedy and stopping at the end token, which lets the judge see more.
workload: {prompts: 32, input_tokens: 5000, max_tokens: 500}
