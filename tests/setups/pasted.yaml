# The commands follow the forms of the credited public reports, with other values.
# The culprits are model-labelled. `advice` is part of the message with which the kit refuses a text, and `missed` says
# why a culprit is no option. `holds` marks a text that is not the shell command of one server.
# Those marked `later` were collected once the reader was finished.
- report: vllm-project/vllm#13133
  holds: Python
  advice: Paste just the shell lines
  culprit: [--kv-cache-dtype]
  command: |
    port = 9100
    model = "/srv/models/model-fp8"

    #cmd = f"VLLM_USE_V1=1 python3 -m vllm.entrypoints.openai.api_server \
    cmd = f"VLLM_USE_V1=1 python3 -m vllm.entrypoints.openai.api_server \
            --port {port} \
            --model {model} \
            --dtype auto \
            -tp 4 \
            --max-model-len 16384 \
            --max-num-seqs 256 \
            --gpu-memory-utilization 0.85 \
            --enable-prefix-caching \
            --swap-space 8 \
            --disable-log-stats \
            --disable-log-requests \
            --trust-remote-code --kv-cache-dtype fp8"
- report: vllm-project/vllm#10411
  culprit: [--kv-cache-dtype]
  command: |
    docker run --runtime nvidia --gpus all `
    >>     -v "E:\Weights:/models" `
    >>     -p 8010:8000 `
    >>     --ipc=host `
    >>     -e VLLM_ATTENTION_BACKEND=FLASHINFER `
    >>     vllm/vllm-openai:latest `
    >>     --model "/models/org/model-GGUF/model.Q4_K_M.gguf" `
    >>     --tokenizer "org/model" `
    >>     --kv-cache-dtype fp8_e4m3
- report: vllm-project/vllm#46669
  culprit: [--async-scheduling]
  command: |
    vllm serve org/model \
        --tensor-parallel-size 4 \
        --trust-remote-code \
        --gpu-memory-utilization 0.9 \
        --max-num-seqs 48 \
        --max-model-len auto \
        --reasoning-parser mimo \
        --tool-call-parser mimo \
        --enable-auto-tool-choice \
        --generation-config vllm \
        --no-enable-prefix-caching \
        --enforce-eager \
        --speculative_config '{"method":"mtp","num_speculative_tokens":5,"attention_backend":"FLASH_ATTN"}'
- report: vllm-project/vllm#36872
  culprit: [--speculative-config]
  command: |
    vllm serve org/model-FP8 \
      --port x \
      --gpu-memory-utilization 0.9 \
      --max-model-len 49152 \
      --tensor-parallel-size 1 \
      --reasoning-parser qwen3 \
      --enable-auto-tool-choice \
      --tool-call-parser qwen3_coder \
      --speculative-config '{"method":"qwen3_next_mtp","num_speculative_tokens":3}'
- report: vllm-project/vllm#30142
  culprit: [--async_scheduling]
  command: |
    sudo docker run --gpus all --detach \
        -e "VLLM_USE_DEEP_GEMM=1" \
        -e "VLLM_MOE_USE_DEEP_GEMM=0" \
        -e "CUDA_VISIBLE_DEVICES=2,3" \
        -p 8410:8090 \
        --ipc=host \
        vllm/vllm-openai:v0.12.0 \
        --host=0.0.0.0 \
        --port=8090 \
        --model=org/model-FP8 \
        --gpu-memory-utilization=0.92 \
        --load-format=safetensors \
        --max-num-seqs=96 \
        --tensor-parallel-size 2 \
        --seed=7 \
        --served-model-name chat \
        --enable-auto-tool-choice \
        --tool-call-parser hermes \
        --async_scheduling
- report: ROCm/aiter#1455
  culprit: [VLLM_ROCM_USE_AITER_MLA]
  command: |
    DEBUG_CLR_GRAPH_PACKET_CAPTURE=0 \
    SAFETENSORS_FAST_GPU=1 \
    VLLM_GPU_MEMORY_UTILIZATION=0.9 \
    VLLM_MLA_DISABLE=0 \
    VLLM_ROCM_USE_AITER_LINEAR=0 \
    VLLM_ROCM_USE_AITER_MHA=0 \
    VLLM_ROCM_USE_AITER_MLA=1 \
    VLLM_ROCM_USE_AITER_MOE=0 \
    VLLM_ROCM_USE_AITER_RMSNORM=0 \
    VLLM_ROCM_USE_AITER=1 \
    VLLM_TRUST_REMOTE_CODE=1 \
    VLLM_USE_V1=1 \
    VLLM_MM_ENCODER_ATTN_BACKEND=TORCH_SDPA \
    VLLM_ROCM_USE_AITER_FP8BMM=0 \
    VLLM_ROCM_FP8_PADDING=0 \
    python -m vllm.entrypoints.openai.api_server \
      --port 21000 \
      --served-model-name chat \
      --model /srv/models/model \
      --trust-remote-code \
      --max-model-len 64K \
      --max-num-seqs 128 \
      --tensor-parallel-size 2 \
      --data-parallel-size 2 \
      2>&1 | tee /var/log/llm/server.log
- report: mixa3607/ML-gfx906#19
  culprit: [--kv_cache_dtype]
  command: |
    docker run -d \
      -v /srv/weights/model-gptq:/models \
      --device /dev/kfd \
      --device /dev/dri \
      --group-add video \
      --ipc=host \
      org/vllm-gfx906:0.19.1-rocm \
      python3 -m vllm.entrypoints.openai.api_server \
      --model /models \
      --served-model-name chat \
      --dtype float16 \
      // the suspect comes next
      --kv_cache_dtype int8_per_token_head \
      --gpu-memory-utilization 0.9 \
      --max-model-len 65536 \
      --host 0.0.0.0
      // -- more options
- report: LMCache/LMCache#2356
  culprit: [--async-scheduling]
  command: |
    VLLM_ENABLE_V1_MULTIPROCESSING=0 VLLM_ATTENTION_BACKEND=FLASH_ATTN VLLM_BATCH_INVARIANT=1 CUDA_VISIBLE_DEVICES=1 PYTHONHASHSEED=0 vllm serve org/model    --port 31500 --gpu-memory-utilization 0.6   --disable-cascade-attn   --kv-transfer-config '{"kv_connector":"LMCacheMPConnector", "kv_role":"kv_both", "kv_connector_extra_config": {"lmcache.mp.port": 6700}}'
- report: vllm-project/vllm#31609
  holds: a justfile
  advice: Paste just the shell lines
  culprit: [VLLM_USE_FLASHINFER_MOE_FP8, VLLM_FLASHINFER_MOE_BACKEND]
  command: |
    # checkpoint
    MODEL_TENSOR := "org/model-FP8"

    GPUS := "4"
    PORT := "8300"


    # either card
    launch_cutlass_tensor:
    	VLLM_USE_DEEP_GEMM=0 VLLM_USE_FLASHINFER_MOE_FP8=1 VLLM_FLASHINFER_MOE_BACKEND=throughput vllm serve {{MODEL_TENSOR}} -tp {{GPUS}} --port {{PORT}} --max-model-len 4096


    # newer card
    launch_trtllm_tensor:
    	VLLM_USE_DEEP_GEMM=0 VLLM_USE_FLASHINFER_MOE_FP8=1 VLLM_FLASHINFER_MOE_BACKEND=latency  chg run --gpus {{GPUS}} -- vllm serve {{MODEL_TENSOR}} -tp {{GPUS}} --max-model-len 4096

    eval_block:
    	lm_eval \
    		--model local-completions \
    		--tasks gsm8k \
    		--model_args "model={{MODEL_BLOCK}},base_url=http://localhost:{{PORT}}/v1/completions,num_concurrent=500,tokenized_requests=False"

    eval_tensor:
    	lm_eval \
    		--model local-completions \
    		--tasks gsm8k \
    		--model_args "model={{MODEL_TENSOR}},base_url=http://localhost:{{PORT}}/v1/completions,num_concurrent=500,tokenized_requests=False"
- report: vllm-project/vllm#7419
  holds: no server
  advice: Give the command that starts one
  culprit: [VLLM_ATTENTION_BACKEND]
  command: |
    MODEL=org/model
    lm_eval --model vllm --model_args pretrained=$MODEL,add_bos_token=true --tasks gsm8k --num_fewshot 8 --limit 100 --batch_size "auto"
- report: vllm-project/vllm#42179
  holds: two servers
  advice: Give one as
  culprit: [--kv-cache-dtype]
  command: |
    # [first machine]: prefill
    VLLM_SSM_CONV_STATE_LAYOUT=DS \
    VLLM_NIXL_SIDE_CHANNEL_HOST=$(hostname) \
    VLLM_NIXL_SIDE_CHANNEL_PORT=6710 \
    vllm serve org/model-NVFP4 \
      --served-model-name chat \
      --host 0.0.0.0 \
      --port 8510 \
      --tensor-parallel-size 2 \
      --pipeline-parallel-size 1 \
      --enable-expert-parallel \
      --generation-config vllm \
      --no-enable-prefix-caching \
      --no-async-scheduling \
      --kv-cache-dtype fp8 \
      --kv-transfer-config '{"kv_connector":"NixlConnector","kv_role":"kv_both","kv_load_failure_policy":"fail"}'

    # [second machine]: decode
    VLLM_SSM_CONV_STATE_LAYOUT=DS \
    VLLM_NIXL_SIDE_CHANNEL_HOST=$(hostname) \
    VLLM_NIXL_SIDE_CHANNEL_PORT=6711 \
    vllm serve org/model-NVFP4 \
      --served-model-name chat \
      --host 0.0.0.0 \
      --port 8520 \
      --tensor-parallel-size 2 \
      --pipeline-parallel-size 1 \
      --enable-expert-parallel \
      --generation-config vllm \
      --no-enable-prefix-caching \
      --no-async-scheduling \
      --kv-cache-dtype fp8 \
      --kv-transfer-config '{"kv_connector":"NixlConnector","kv_role":"kv_both","kv_load_failure_policy":"fail"}'

    # [here]: the proxy
    python tests/v1/kv_connector/nixl_integration/toy_proxy_server.py \
      --host 0.0.0.0 \
      --port 8500
- report: vllm-project/vllm#40756
  culprit: [--speculative-config]
  command: |
    docker run --rm --pull=always \
      --gpus all \
      --network host \
      --ipc=host \
      --oom-score-adj 300 \
      -v ~/hub:/srv/.cache/huggingface \
      -e VLLM_USE_DEEP_GEMM=0 \
      -e OMP_NUM_THREADS=4 \
      -e CUDA_LAUNCH_BLOCKING=1 \
      --entrypoint bash \
      vllm/vllm-openai:v0.20.0 \
      -lc 'vllm serve org/model-FP8 \
        --served-model-name chat \
        --max-num-seqs 24 \
        --max-model-len 131072 \
        --enforce-eager \
        --gpu-memory-utilization 0.6 \
        --enable-auto-tool-choice \
        --tool-call-parser qwen3_coder \
        --reasoning-parser qwen3 \
        --host 0.0.0.0 \
        --speculative-config
    "{\"method\":\"mtp\",\"num_speculative_tokens\":2}" \
        --port 8120'
- report: vllm-project/vllm#16234
  holds: a Compose file
  advice: write its image and arguments
  culprit: [--enable-sleep-mode]
  command: |
    name: serving
    services:
        engine:
            runtime: nvidia
            deploy:
                resources:
                    reservations:
                        devices:
                            - driver: nvidia
                              device_ids: ['0', '1']
                              capabilities: [gpu]
            volumes:
                - <hub_folder>:/srv/.cache/huggingface
            environment:
                - HUGGING_FACE_HUB_TOKEN=<token>
                - VLLM_SERVER_DEV_MODE=1
            ports:
                - 8040:8000
            ipc: host
            image: vllm/vllm-openai:latest
            command: --model org/model --tensor-parallel-size 2 --enable-sleep-mode
- report: vllm-project/vllm#7176
  holds: no server
  advice: Paste just the shell lines
  culprit: [VLLM_ATTENTION_BACKEND]
  command: |
    (dev) ➜  examples git:(main) ✗ export VLLM_ATTENTION_BACKEND=FLASHINFER
    (dev) ➜  examples git:(main) ✗ python offline_inference.py
- report: 1CatAI/1Cat-vLLM#23
  culprit: [--attention-backend]
  command: |
    #!/bin/bash

    CUDA_VISIBLE_DEVICES=0,1,2,3

    vllm serve --model ./org--model-AWQ --served-model-name chat \
      --quantization awq \
      --dtype float16 \
      --gpu-memory-utilization 0.88 \
      --tensor-parallel-size 4 \
      --max-num-seqs 16 \
      --max-num-batched-tokens 4096 \
      --attention-backend FLASH_ATTN_V100 \
      --enable-prefix-caching \
      --reasoning-parser minimax_m2 \
      --enable-auto-tool-choice \
      --tool-call-parser minimax_m2 \
      --trust-remote-code
- report: vllm-project/vllm-ascend#4535
  advice: do any preparation yourself
  culprit: [--compilation-config.cudagraph_mode]
  command: |
    export HCCL_CONNECT_TIMEOUT=3600
    export GLOBAL_ASCEND_RT_VISIBLE_DEVICES=0,1,2,3,4,5,6,7
    export ASCEND_RT_VISIBLE_DEVICES=0,1,2,3,4,5,6,7
    export PYTORCH_NPU_ALLOC_CONF="expandable_segments:True"
    export HCCL_OP_EXPANSION_MODE="AIV"
    export TASK_QUEUE_ENABLE=0
    export CPU_AFFINITY_CONF=2
    export LD_PRELOAD=/opt/lib/libjemalloc.so.2:$LD_PRELOAD
    export VLLM_USE_V1=1
    export VLLM_ASCEND_ENABLE_FLASHCOMM1=1
    export VLLM_VERSION=0.11.0

    rm /dev/shm/STALE_BUFFER -rf

    vllm serve \
            --model="/srv/weights/model/" \
            --trust-remote-code \
            -tp 8 \
            --port 8060 \
            --gpu-memory-utilization 0.85 \
            --enable-prefix-caching \
            --no-enable-expert-parallel \
            --max-num-seqs 256 \
            --max-model-len 32768 \
            --max-num-batched-tokens 4096 \
            --compilation-config '{"cudagraph_mode":"FULL_DECODE_ONLY", "cudagraph_capture_sizes": [256, 128, 64, 16, 4, 1]}' \
            --served-model-name "vision" \
            --mm-processor-cache-type "shm"
- report: sgl-project/sglang#13469
  culprit: [--enable-piecewise-cuda-graph]
  command: |
    python3 -m sglang.launch_server --model /srv/model --tokenizer-path /srv/model/tokenizer.tok.json --tp 4 --quantization fp8 --attention-backend triton --enable-piecewise-cuda-graph --disable-radix-cache
- report: sgl-project/sglang#3658
  culprit: [--enable-dp-attention]
  command: |
    python3 -m sglang.launch_server --model-path /srv/weights/  --tensor-parallel-size 4 --trust-remote-code --enable-torch-compile  --disable-cuda-graph --enable-dp-attention

    python3 -m sglang.bench_serving \
            --backend sglang \
            --dataset-name random \
            --random-range-ratio 1 \
            --num-prompt 200 \
            --request-rate 6 \
            --random-input 512 \
            --random-output 512 |tee -a bench_${name}_${in_len}_${out_len}_rate${i}_${STAMP}.log
- report: sgl-project/sglang#9157
  culprit: [--attention-backend]
  command: |
    SGL_ENABLE_JIT_DEEPGEMM=0  python3 -m sglang.launch_server \
      --model-path org/model \
      --trust-remote-code \
      --tp 4 \
      --attention-backend trtllm_mla
- report: sgl-project/sglang#20820
  culprit: [--kv-cache-dtype]
  command: |
    python -m sglang.launch_server --host 0.0.0.0 --model-path /weights/ --trust-remote-code --port 8070  --enable-metrics --tensor-parallel-size 2 --disable-radix-cache --kv-cache-dtype fp8_e4m3 --attention-backend fa3
- report: sgl-project/sglang#5519
  holds: two servers
  advice: Give one as
  culprit: [--enable-torch-compile]
  command: |
    python3 -m sglang.launch_server --model /srv/hub/org/model/0a1b2c3d/ --tp 4 --trust-remote-code --mem-fraction-static 0.85  --cuda-graph-max-bs 4 --enable-torch-compile --attention-backend flashinfer


    python3 -m sglang.launch_server --model /srv/hub/org/model/0a1b2c3d/ --tp 4 --trust-remote-code --mem-fraction-static 0.85  --cuda-graph-max-bs 4 --enable-torch-compile --attention-backend fa3
- report: sgl-project/sglang#21317
  culprit: [--moe-runner-backend]
  command: |
    # engine
    python3 -m sglang.launch_server \
      --model-path org/model-FP8 \
      --tp-size 2 \
      --ep-size 1 \
      --disable-radix-cache \
      --log-level info \
      --random-seed 3 \
      --stream-output \
      --quantization fp8 \
      --moe-runner-backend flashinfer_trtllm \
      --mamba-ssm-dtype bfloat16

    # load
    python3 sglang/benchmark/gsm8k/bench_sglang.py  --num-questions 200 --parallel 50 --port 8030 --max-new-tokens 4096
- report: sgl-project/sglang#17830
  culprit: [--enable-torch-compile]
  command: |
    python3 -m sglang.launch_server \\
    --model-path ./weights/model \\
    --served-model-name chat \\
    --host 0.0.0.0 \\
    --port 10400 \\
    --device cuda \\
    --cuda-graph-bs 2 \\
    --page-size 1 \\
    --max-running-requests 24 \\
    --attention-backend triton \\
    --mem-fraction-static 0.75 \\
    --trust-remote \\
    --tp 4 \\
    --enable-torch-compile
- report: sgl-project/sglang#15843
  culprit: [--pp-size]
  command: |
    python -m sglang.launch_server  \
      --model-path  model \
      --port $PORT \
      --context-length 131072  \
      --mem-fraction-static $MEMORY_SHARE \
      --host $HOST \
      --tool-call-parser qwen \
      --kv-cache-dtype fp8_e4m3 \
      --attention-backend flashinfer \
      --quantization fp8 \
      --max-running-requests 32 \
      --enable-piecewise-cuda-graph \
      --cuda-graph-max-bs 32 \
      --tp 2 --pp-size 2 \
      --chunked-prefill-size $CHUNK
- report: sgl-project/sglang#31348
  culprit: [--enable-hierarchical-cache]
  command: |
    nohup env HF_HUB_OFFLINE=1 \
    SGLANG_ENABLE_UNIFIED_RADIX_TREE=1 \
    sglang serve \
      --model-path=org/model-W4AFP8 \
      --tp-size=4 \
      --enable-hierarchical-cache \
      --hicache-ratio=3 \
      --log-level=debug \
      --enable-metrics \
      --host=0.0.0.0 \
      --log-requests \
      --log-requests-format text \
      --log-requests-target stdout \
      --mem-fraction-static=0.8 \
      --hicache-ratio=1.5 \
      --reasoning-parser glm45 \
      --tool-call-parser glm47 \
      --hicache-storage-backend=mooncake \
      --hicache-storage-backend-extra-config '{"master_server_address": "127.0.0.1:50070", "local_hostname": "localhost", "metadata_server": "http://127.0.0.1:8095/metadata", "global_segment_size": "256gb", "protocol": "tcp"}' \
      > server.log &
- report: ggml-org/llama.cpp#12340
  culprit: [-sm]
  command: |
    sudo docker run --rm --gpus all -v /srv/gguf:/srv/.cache/llama.cpp/ -p 11500:11500 registry.example/ggml-org/llama.cpp:full-cuda --server -hf "org/model-GGUF:q5_k_m" --host 0.0.0.0 --port 11500 --n_gpu_layers 80 -sm row --ctx-size 65536 -ts 1,1
- report: ggml-org/llama.cpp#14795
  holds: no server
  advice: Paste just the shell lines
  culprit: [LLAMA_SET_ROWS]
  command: |
    PS E:\llama(new)> $Env:LLAMA_SET_ROWS=1
    PS E:\llama(new)> .\llama-cli.exe -m E:\weights\model-Q5_K.gguf -ngl 80 -ts 30/34 -fa -c 16384
- report: ggml-org/llama.cpp#8853
  culprit: [-ctk]
  command: |
    ./llama-server -m "model-Q4_K_M.gguf" -t 8 -c 4096 -ngl 28 -ctk q4_0 --host 127.0.0.1 --port 8181
- report: ggml-org/llama.cpp#9314
  culprit: [--defrag-thold]
  command: |
    ./llama.cpp/llama-server --host 0.0.0.0 --port 51200 --model /srv/gguf/model-Q6_K.gguf --flash-attn --cache-type-k q4_0 --cache-type-v q4_0 --defrag-thold 0.4 --ctx-size 48000 --threads-http 8 -np 3 --tensor-split 0.625,0.375,0.0 -ngl 9999
- report: ggml-org/llama.cpp#16383
  culprit: [-ub]
  command: |
    ./llama-server --gpu-layers 90 -dev Vulkan0 -t 2 -tb 2 --no-mmap -c 12000 -fa off -m ./weights/model-mxfp4.gguf
- report: ggml-org/llama.cpp#14075
  holds: a list of arguments
  advice: with the program first
  culprit: [-sm]
  command: |
    - '-m'
    - $(WEIGHTS)
    - '-c'
    - '4096'
    - '--n-gpu-layers'
    - '500'
    - '-sm'
    - row
    - '-fa'
    - '-v'
- report: ggml-org/llama.cpp#2968
  holds: no server
  advice: give the command that starts one
  culprit: [-ngl]
  command: |
    podman run --rm -it --init --device /dev/dri --device /dev/kfd -e HSA_OVERRIDE_GFX_VERSION=10.3.0 -v ~/weights:/models llama.cpp:rocm main -s 5 -ngl 1 -m /models/model.Q5_K.gguf -p "[INST] 2+3= [/INST]"
- report: NVIDIA/TensorRT-LLM#11125
  culprit: [speculative_config]
  command: |
    trtllm-serve org/model --extra_llm_api_options extra.yaml --host 0.0.0.0 --port 8020
  files:
    extra.yaml: |
      speculative_config:
          decoding_type: Eagle
          max_draft_len: 4
          speculative_model_dir: <folder of org/draft>
- report: NVIDIA/TensorRT-LLM#3753
  culprit: [speculative_config]
  command: |
    CUDA_VISIBLE_DEVICES=0,1,2,3 trtllm-serve org/model --max_batch_size 96 --max_num_tokens 4500 --max_seq_len 32768 --kv_cache_free_gpu_memory_fraction 0.5 --port 8050 --trust_remote_code --backend pytorch --tp_size 4 --pp_size 1 --ep_size 4 --extra_llm_api_options ./options.yaml
  files:
    options.yaml: |
      enable_attention_dp: false

      speculative_config:
          decoding_type: MTP
          num_nextn_predict_layers: 2
- report: NVIDIA/TensorRT-LLM#18078
  culprit: [cuda_graph_config]
  command: |
    docker run --rm --gpus all --ipc=host -e HF_TOKEN=$HF_TOKEN -p 8090:8090 \
      registry.example/nvidia/tensorrt-llm/release:1.3.0rc24 \
      trtllm-serve org/model --host 0.0.0.0 --port 8090
- report: NVIDIA/TensorRT-LLM#1169
  holds: no server
  advice: Paste just the shell lines
  culprit: [--use_paged_context_fmha]
  command: |
    1. python quantization/quantize.py --model_dir /srv/model-hf  --dtype float16  --qformat fp8  --kv_cache_dtype fp8 --output_dir /srv/model/checkpoint/ --calib_size 256
    2. trtllm-build --checkpoint_dir /srv/model/checkpoint/  --output_dir /srv/model/engine/ --gemm_plugin float16  --strongly_typed  --max_batch_size 16 --use_paged_context_fmha enable
    3. python run.py --engine_dir /srv/model/engine/ --max_output_len=80 --tokenizer_dir /srv/model-hf/
- report: NVIDIA/TensorRT-LLM#8285
  culprit: [speculative_config]
  command: |
    export CUDA_VISIBLE_DEVICES=2
    trtllm-serve /srv/models/model/ \
        --host 0.0.0.0 \
        --port 8110 \
        --trust_remote_code \
        --kv_cache_free_gpu_memory_fraction 0.8 \
        --log_level info \
        --extra_llm_api_options draft.yaml
  files:
    draft.yaml: |
      speculative_config:
        decoding_type: Eagle
- report: InternLM/lmdeploy#4306
  culprit: [--enable-prefix-caching]
  command: |
    CUDA_VISIBLE_DEVICES=2,3 python -m lmdeploy serve api_server \
      /srv/hub/org/model \
      --model-name chat \
      --dtype bfloat16 \
      --backend turbomind \
      --device cuda \
      --tp 2 \
      --session-len 64000 \
      --cache-max-entry-count 0.7 \
      --cache-block-seq-len 64 \
      --num-tokens-per-iter 256 \
      --max-batch-size 1 \
      --enable-prefix-caching \
      --server-port 9400
- report: intel/ipex-llm#12067
  missed: a cap
  culprit: [OLLAMA_NUM_PARALLEL]
  command: |
    OLLAMA_NUM_PARALLEL=6 OLLAMA_MAX_LOADED_MODELS=2 ./ollama serve
- report: EricLBuehler/mistral.rs#765
  holds: no server
  advice: give the command that starts one
  culprit: [--no-kv-cache]
  command: |
    cargo run --features cuda --release -- -i --isq q5k --no-kv-cache --no-paged-attn plain -m org/model
- report: ikawrakow/ik_llama.cpp#363
  culprit: [-fa]
  command: |
    ./llama-server -m ~/weights/model-q4_0.gguf -ctk q8_0 -ctv q8_0  -fa -c 16384
- report: huggingface/text-generation-inference#924
  culprit: [--quantize]
  command: |
    sudo docker run -d --gpus all --shm-size 2g -p 8085:80 -v $weights:/data registry.example/huggingface/text-generation-inference:1.0.2 --model-id $name --quantize bitsandbytes
- report: huggingface/text-generation-inference#902
  culprit: [--num-shard]
  command: |
    model=org/model

    volume=/srv/weights

    token=******

    quantize=bitsandbytes

    num_shard=2

    docker run --gpus all --shm-size 2g -e HUGGING_FACE_HUB_TOKEN=$token -p 8015:80 -v $volume:/data registry.example/huggingface/text-generation-inference:1.0.1 --model-id $model --quantize $quantize  --num-shard $num_shard
- report: waybarrios/vllm-mlx#380
  missed: a word without dashes
  culprit: [continuous-batching]
  command: |
    uv run vllm-mlx serve org/model-MLX-8bit --host 127.0.0.1 --port 1300 continuous-batching --embedding-model org/embedder-4bit --enable-auto-tool-choice --tool-call-parser gemma4 --reasoning-parser gemma4 --max-tokens 131072 --max-request-tokens 131072
- report: sgl-project/sglang#23554
  later: true
  culprit: [--expert-parallel-size]
  command: |
    sglang serve \
      --model-path org/model \
      --tensor-parallel-size 4 \
      --data-parallel-size 4 \
      --enable-dp-attention \
      --expert-parallel-size 4 \
      --reasoning-parser kimi_k2 \
      --tool-call-parser kimi_k2 \
      --model-loader-extra-config '{"enable_multithread_load": true, "num_threads": 32}' \
      --trust-remote-code
- report: vllm-project/vllm-ascend#971
  later: true
  culprit: [--additional-config]
  command: |
    nohup python -m vllm.entrypoints.openai.api_server --model=/srv/models/model-W8A8 \
     --trust-remote-code \
     --distributed-executor-backend=mp \
     -tp=8 \
     -dp=1 \
     --port 8016 \
     --max-num-seqs 16 \
     --max-model-len 16384 \
     --max-num-batched-tokens 16384 \
     --block-size 64 \
     --enable-expert-parallel \
     --compilation_config 0 \
     --gpu-memory-utilization 0.92 \
     --additional-config '{"expert_tensor_parallel_size":8, "ascend_scheduler_config":{}}' &> serve.log &
- report: ggml-org/llama.cpp#26197
  later: true
  culprit: [--flash-attn]
  command: |
    PS C:\Users\someone> C:\\Users\\someone\\.tools\\llama.cpp\\build\\bin\\Release\\llama-server.exe -m D:\\cache\\hub\\models--org--model-GGUF\\snapshots\\0123456789abcdef0123456789abcdef01234567\\model.Q5_K_M.gguf --port 50210 --parallel 1 --flash-attn off --no-context-shift -c 65536 --alias org/model-GGUF -ngl auto --fit on --metrics --slot-save-path C:\\Users\\someone\\.tools\\cache\\slots --threads 4 --jinja --spec-default --cache-ram 0 --ctx-checkpoints 0 --device Vulkan0,Vulkan1
- report: ikawrakow/ik_llama.cpp#1256
  later: true
  culprit: [--cpu-moe]
  command: |
    ./llama-server \
        --model weights/model-IQ4_K-00001-of-00003.gguf  \
        --ctx-size 16384 \
        --n-gpu-layers 90 \
        --cpu-moe \
        --jinja
- report: hiyouga/LlamaFactory#492
  advice: write {port}
  later: true
  culprit: [--quantization_bit]
  command: |
    CUDA_VISIBLE_DEVICES=1 python src/api_demo.py     --model_name_or_path /model-chat     --template default     --finetuning_type lora      --quantization_bit 4
- report: ggml-org/llama.cpp#14228
  advice: no closing quotation
  later: true
  culprit: [--split-mode]
  command: |
    /app/llama-server -m /weights/model-Q5_K_M-00001-of-00003.gguf --port 8030 --host 0.0.0.0 --n-gpu-layers 49 --ctx-size 16384 --flash-attn --split-mode row"
- report: ikawrakow/ik_llama.cpp#1500
  later: true
  culprit: [--split-mode]
  command: |
    ./llama-server -m "/srv/models/gguf/org/model-GGUF/model-Q5_K_XL.gguf" --jinja -ngl 90 --threads 24 --ctx-size 16384 --temp 0.7 --min-p 0.0 --top-p 0.9 --top-k 40 --presence-penalty 1.2 --host 0.0.0.0 --split-mode layer
- report: vllm-project/vllm-ascend#13444
  advice: do any preparation yourself
  later: true
  culprit: [--enforce-eager]
  command: |
    source /opt/Ascend/ascend-toolkit/set_env.sh
    source /opt/Ascend/nnal/atb/set_env.sh
    export LD_LIBRARY_PATH=/opt/lib:/opt/Ascend/driver/lib64/driver/:$LD_LIBRARY_PATH


    export VLLM_HOST_IP=$(hostname -I | awk '{print $1}')
    # quieter logs
    export VLLM_LOG_LEVEL="ERROR"

    # variables
    # export VLLM_USE_MODELSCOPE=True
    export VLLM_VERSION=v0.17.0

    export ASCEND_PROCESS_LOG_PATH=/srv/logs

    export HCCL_IF_BASE_PORT=8390

    vllm serve org/model
- report: ggml-org/llama.cpp#8935
  missed: a cap
  later: true
  culprit: [--parallel]
  command: |
    CUDA_VISIBLE_DEVICES=1 ./llama-server -m /srv/.cache/huggingface/hub/models--org--model-GGUF/snapshots/0123456789abcdef0123456789abcdef01234567/model.Q6_K.gguf  --gpu-layers 41 -cb --parallel 8 --ctx-size 24576    --flash-attn  --batch-size 256 --chat-template chatml  --port 8770 --host 0.0.0.0
- report: ggml-org/llama.cpp#23717
  later: true
  culprit: [--cache-type-k, --cache-type-v]
  command: |
    llama-server.exe ^
      -m weights\model-Q5_K_XL.gguf ^
      --ctx-size 16384 ^
      --parallel 1 ^
      --flash-attn on ^
      --cache-type-k q4_0 ^
      --cache-type-v q4_0 ^
      --jinja ^
      --host 127.0.0.1 ^
      --port 8085 ^
      --temp 0.7 ^
      --top-p 0.9 ^
      --top-k 40 ^
      --presence-penalty 1.2 ^
      --reasoning off ^
      --cache-ram 0
- report: ggml-org/llama.cpp#26423
  later: true
  culprit: [-ctk, -ctv]
  command: |
    llama-server -m model-IQ3_M-00001-of-00004.gguf \
      -ngl 99 --split-mode layer -c 8192 -ub 256 -ctk q8_0 -ctv q8_0
    # POST /v1/chat/completions, "Name a colour?", temperature 0
- report: vllm-project/vllm#19022
  later: true
  culprit: [--tensor-parallel-size]
  command: "python -m vllm.entrypoints.openai.api_server   \n--model \"org/model\"   \n--tensor-parallel-size 4  \n--host 0.0.0.0 \n--port 8021\n"
- report: sgl-project/sglang#2354
  later: true
  culprit: [--tp]
  command: |
    python -m sglang.launch_server --model-path org/model --port 31000 --host 0.0.0.0 --tp 4
- report: sgl-project/sglang#26324
  later: true
  culprit: [--moe-runner-backend]
  command: |
    docker run --rm --gpus all --ipc=host --network=host --shm-size=16g \
      --ulimit nofile=524288:524288 --ulimit memlock=-1 --ulimit stack=33554432 \
      -v /srv/model-nvfp4:/models/model-nvfp4:ro \
      -e HF_HUB_OFFLINE=1 \
      lmsysorg/sglang:v0.5.11 \
      python3 -m sglang.launch_server \
        --model /models/model-nvfp4 \
        --served-model-name org/model-NVFP4 \
        --tensor-parallel-size 4 \
        --quantization modelopt_fp4 \
        --trust-remote-code \
        --reasoning-parser minimax-append-think \
        --tool-call-parser minimax-m2 \
        --moe-runner-backend flashinfer_trtllm \
        --fp4-gemm-backend cutlass \
        --attention-backend flashinfer \
        --host 127.0.0.1 --port 31010
- report: LMCache/LMCache#4345
  later: true
  culprit: [--kv-transfer-config]
  command: |2
      vllm serve /srv/models/model-INT8 \
        --tensor-parallel-size 2 \
        --speculative-config '{"method":"mtp","num_speculative_tokens":3}' \
        --kv-cache-dtype int8_per_token_head \
        --enable-prefix-caching \
        --enable-chunked-prefill \
        --kv-transfer-config '{"kv_connector":"LMCacheMPConnector","kv_role":"kv_both","kv_connector_extra_config":{"lmcache.mp.port":6600}}'
- report: flashinfer-ai/flashinfer#1968
  missed: a default that no table lists
  later: true
  culprit: [VLLM_USE_TRTLLM_ATTENTION]
  command: |
    vllm serve org/model-long  -O.cudagraph_mode=FULL_AND_PIECEWISE
- report: vllm-project/vllm#53481
  later: true
  culprit: [--attention-backend]
  command: |
    vllm serve org/model \
      --tokenizer-mode mistral --config-format mistral --load-format mistral \
      --max-model-len 16384 --attention-backend FLASHINFER
    # reply -> "########..."
- report: vllm-project/vllm#36999
  missed: a default that no table lists
  later: true
  culprit: [--kernel_config.enable_flashinfer_autotune]
  command: "VLLM_WEIGHT_OFFLOADING_DISABLE_PIN_MEMORY=1 vllm serve \\\n\t--model org/model-NVFP4 \\\n\t--trust-remote-code \\\n        --cpu-offload-gb 200 \\\n        --cpu-offload-params w13_weight w2_weight\n"
- report: flashinfer-ai/flashinfer#1931
  later: true
  culprit: [VLLM_ATTENTION_BACKEND]
  command: |
    VLLM_ATTENTION_BACKEND="FLASHINFER"
    VLLM_USE_FLASHINFER_SAMPLER="0"
    MAX_JOBS="8"
    OMP_NUM_THREADS="8"
    NVCC_THREADS="8"
    PYTORCH_CUDA_ALLOC_CONF="expandable_segments:True"

    vllm serve /srv/models/text/model-AWQ4     \
      --trust-remote-code                                         \
      --max-model-len                  20000                      \
      --max-num-seqs                   1                          \
      --tensor-parallel-size           2                          \
      --pipeline-parallel-size         1                          \
      --enable-auto-tool-choice                                   \
      --tool-call-parser               hermes                     \
      --tokenizer-mode                 auto                       \
      --gpu-memory-utilization         0.85                       \
      --no-enable-chunked-prefill
- report: flashinfer-ai/flashinfer#3334
  later: true
  culprit: [VLLM_USE_FLASHINFER_MOE_MXFP4_BF16]
  command: |
    VLLM_USE_FLASHINFER_MOE_MXFP4_BF16=1 \
      vllm serve org/model \
        --tensor-parallel-size 4 --trust-remote-code \
        --enforce-eager --disable-uvicorn-access-log --port 8040
