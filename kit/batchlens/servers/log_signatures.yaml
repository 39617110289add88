# Error lines that engines print, the specific ones first. Most come from the projects' public issue trackers.
# `detail`, when it matches anywhere in the log, gives the sharper cause in `detailed`.
- match: does not satisfy any optimization profile|Tensor '\w+' has invalid shape
  cause: A batch or a sequence exceeds the optimization profile that the engine was built with.
  detail: Tensor '(?:last_token_ids|context_lengths|host_request_types)' has invalid shape \((\d+)\)
  detailed: Batch size \1 exceeds the optimization profile that the engine was built with.
  remedy: Rebuild with a --max_batch_size that covers the run, and check the limits on length too; triage on the build command with --grid does.
- match: sum of prompt length \((\d+)[.\d]*\).*should not exceed max_num_tokens \((\d+)\)
  cause: Without chunked prefill a whole prompt (\1 tokens) must fit max_num_tokens (\2).
  remedy: Raise max_num_tokens or enable chunked prefill; a lower max_tokens does not help.
- match: '_TrtLLM got invalid argument: (\w+)'
  cause: The server ran the TensorRT backend, which has no config key \1.
  remedy: If it is a key of the PyTorch backend, pass --backend pytorch; otherwise remove it.
- match: 'LLM got invalid argument: (\w+)'
  cause: This version has no top-level config key \1; it was renamed, moved or flattened.
  remedy: Use the installed version's key names; triage on the YAML with --version lists them. Before 1.0, most also need --backend pytorch.
- match: block reuse is set, model has to be built with paged context FMHA
  cause: KV cache block reuse is on, but the engine was built without paged context FMHA.
  remedy: Rebuild with --use_paged_context_fmha enable, or switch block reuse off.
- match: out of memory occurred when warming up sampler with (\d+)
  cause: No GPU memory is left to sample \1 sequences at once.
  remedy: Lower max_num_seqs or gpu_memory_utilization.
- match: max_num_batched_tokens \((\d+)\) is smaller than max_model_len \((\d+)\)
  cause: Without chunked prefill a step's budget (\1 tokens) must hold a whole sequence (\2).
  remedy: Raise max_num_batched_tokens to max_model_len, or lower max_model_len.
- match: larger than the (?:maximum number of tokens that can be stored in|available) KV cache|No available memory for the cache blocks
  cause: The KV cache cannot hold one sequence of the full length.
  remedy: Raise gpu_memory_utilization or lower max_model_len.
- match: Free memory on device.*less than desired GPU memory utilization
  cause: Another process holds part of the GPU's memory.
  remedy: Find it with nvidia-smi and stop it, or lower gpu_memory_utilization.
- match: 'NCCL error|ncclSystemError|ncclShmOpen'
  cause: NCCL failed, and this message does not say why.
  detail: ncclShmOpen|shared memory segment
  detailed: NCCL ran out of shared memory in /dev/shm.
  remedy: Run again with NCCL_DEBUG=INFO; if it names shared memory, raise the container's --shm-size.
- match: preempted by PreemptionMode
  warning: true
  cause: The KV cache filled up and requests were preempted. It is not fatal, but has come with worse answers.
  remedy: Raise gpu_memory_utilization or tensor_parallel_size.
- match: KV cache pool is full\. Retract requests
  warning: true
  cause: The KV cache filled up and requests were retracted, to be run again.
  remedy: Raise --mem-fraction-static, or lower --max-running-requests.
- match: Not enough memory\. Please try to increase --mem-fraction-static
  cause: The static memory fraction leaves no room for a KV pool.
  remedy: Raise --mem-fraction-static. If that runs out of memory, no value fits and the model needs more GPUs.
- match: Not enough memory to handle (\d+) prefill tokens
  cause: The warm-up with \1 prefill tokens failed, usually for lack of memory.
  remedy: Lower --max-batch-prefill-tokens; if a tiny value fails too, upgrade.
- match: could not find a kv cache slot
  cause: No KV cache slot was free for parallel requests.
  remedy: Set OLLAMA_NUM_PARALLEL=1, or give the cache more room.
- match: invalid logits id
  cause: llama.cpp read logits that the batch did not hold, as when speculation meets a full KV cache.
  remedy: Raise -c, or switch speculation off with --spec-type none.
- match: Context size has been exceeded|failed to find (?:free space in the KV cache|a memory slot)
  warning: true
  cause: The requests in flight filled the shared KV cache.
  remedy: Raise -c or lower -np.
- match: (?:V cache quantization|quantized V cache).*requires (?:flash_attn|Flash Attention)
  cause: A quantised V cache needs flash attention.
  remedy: Pass -fa on, or -ctv f16.
- match: CUDA out of memory|OutOfMemoryError|cudaMalloc failed|CUDA (?:runtime )?error.*out of memory
  cause: The GPU ran out of memory.
  remedy: Check nvidia-smi for other processes, then lower the batch size, the context or the cache's share.
- match: illegal memory access|device-side assert triggered
  cause: A GPU kernel faulted, which is a bug in the engine.
  remedy: Run with CUDA_LAUNCH_BLOCKING=1 and without graphs to find the kernel, and report it.
- match: driver version is insufficient|NVIDIA driver on your system is too old|no kernel image is available
  cause: This build does not fit the GPU or its driver.
  remedy: Update the driver, or install a build for this GPU and CUDA version.
- match: No CUDA GPUs are available|Found no NVIDIA driver|no CUDA-capable device|libcuda\.so\S* cannot open
  cause: The process sees no GPU.
  remedy: Check nvidia-smi, CUDA_VISIBLE_DEVICES and the container's --gpus.
- match: attention heads \((\d+)\) must be divisible by tensor parallel size
  cause: The model's \1 attention heads do not divide among the GPUs.
  remedy: Choose a tensor-parallel size that divides them.
- match: not enough slots available in the system|mpirun has detected an attempt to run as root
  cause: MPI refused to start the ranks.
  remedy: Pass --oversubscribe to mpirun, and --allow-run-as-root in a container.
- match: (?i)address already in use|couldn't bind HTTP server socket
  cause: The port is taken.
  remedy: Stop the earlier server, or write {port} in the command so that a free one is chosen.
- match: '(?:unrecognized arguments|No such option|invalid argument):? +''?(-[\w-]+)'
  cause: This version does not know the flag \1.
  remedy: Check its spelling against the engine's --help.
- match: GatedRepoError|Cannot access gated repo
  cause: The model needs an access token.
  remedy: Accept its licence on the hub and set HF_TOKEN.
- match: failed to open GGUF file|RepositoryNotFoundError|is not a local folder and is not a valid model
  cause: The model was not found.
  remedy: Check its path or name. A relative path starts from the case file's folder.
- match: trust_remote_code=True
  cause: The model brings code of its own.
  remedy: Read that code, then pass the engine's flag to trust remote code.
- match: No module named '?([\w.]+)
  cause: The Python module \1 is not installed where the server runs.
  remedy: Install it, or give the full path of the program in the engine's own environment.
- match: 'error: cannot run '
  cause: The command is wrong, or its program is not installed.
  remedy: Check the PATH, or give the program's full path.
- match: No space left on device
  cause: A disk or /dev/shm is full.
  remedy: Free space, or raise the container's --shm-size.
