pytorch_backend_config:
  enable_overlap_scheduler: false
  cuda_graph_padding_enabled: false
  use_cuda_graph: false
    enable_chunked_prefill: true
kv_cache_config:
  free_gpu_memory_fraction: 0.6
  event_buffer_max_size: 1024
enable_block_reuse: true
