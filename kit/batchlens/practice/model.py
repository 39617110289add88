"""SmolLM2-135M-Instruct as a NumPy forward pass over a ragged batch."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from numpy.typing import NDArray
from safetensors import deserialize
from tokenizers import Tokenizer

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
Floats = NDArray[np.float32]


@dataclass
class Row:
    """One request's share of a step."""

    tokens: list[int]
    position: int  # of the first of these tokens
    cache: Floats  # layer, key or value, head, position, channel
    logits_wanted: int = 1  # for this many tokens at the end


def fetch(filename: str) -> Path:
    cached = try_to_load_from_cache(NAME, filename)
    if isinstance(cached, str):
        return Path(cached)
    print(f"Downloading {filename} of {NAME} from huggingface.co (270 MB in all, once)", flush=True)
    return Path(hf_hub_download(NAME, filename))


def softmax(scores: Floats) -> Floats:
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return np.asarray(weights / weights.sum(-1, keepdims=True))


class Model:
    def __init__(self, *, fuse_qkv: bool, fuse_mlp: bool, int8_cache: bool) -> None:
        config = json.loads(fetch("config.json").read_bytes())
        self.tokenizer = Tokenizer.from_file(str(fetch("tokenizer.json")))
        self.end_token: int = config["eos_token_id"]
        self.context: int = config["max_position_embeddings"]
        self.heads, self.kv_heads = config["num_attention_heads"], config["num_key_value_heads"]
        self.channels = config["hidden_size"] // self.heads
        self.epsilon, self.int8_cache = config["rms_norm_eps"], int8_cache
        self.frequencies = config["rope_theta"] ** (-np.arange(0, self.channels, 2) / self.channels)
        # NumPy has no bfloat16, which is the upper half of a float32.
        weights = {
            name.removeprefix("model.").removesuffix(".weight"): np.left_shift(
                np.frombuffer(tensor["data"], np.uint16), 16, dtype=np.uint32
            )
            .view(np.float32)
            .reshape(tensor["shape"])
            for name, tensor in deserialize(fetch("model.safetensors").read_bytes())
        }

        def matrices(prefix: str, names: list[str], fuse: bool = False) -> list[Floats]:
            parts = [weights.pop(f"{prefix}.{name}_proj") for name in names]
            return [np.concatenate(parts)] if fuse else parts

        self.embedding, self.final_norm = weights["embed_tokens"], weights["norm"]
        self.layers = [
            {
                "norms": [weights[f"layers.{i}.{name}_layernorm"] for name in ("input", "post_attention")],
                "qkv": matrices(f"layers.{i}.self_attn", ["q", "k", "v"], fuse_qkv),
                "out": matrices(f"layers.{i}.self_attn", ["o"]),
                "up": matrices(f"layers.{i}.mlp", ["gate", "up"], fuse_mlp),
                "down": matrices(f"layers.{i}.mlp", ["down"]),
            }
            for i in range(config["num_hidden_layers"])
        ]

    def new_cache(self, length: int) -> Floats:
        return np.zeros((len(self.layers), 2, self.kv_heads, length, self.channels), np.float32)

    def forward(self, rows: list[Row]) -> list[Floats]:
        """Run one step, fill each row's cache, and return each row's logits."""
        ends = np.cumsum([len(row.tokens) for row in rows])
        positions = np.concatenate([row.position + np.arange(len(row.tokens)) for row in rows])
        angles = (positions[:, None, None] * self.frequencies).astype(np.float32)
        cos, sin = np.cos(angles), np.sin(angles)
        state = self.embedding[[token for row in rows for token in row.tokens]]
        for depth, layer in enumerate(self.layers):
            qkv = project(self.norm(state, layer["norms"][0]), layer["qkv"]).reshape(len(state), -1, self.channels)
            left, right = np.split(qkv[:, : -self.kv_heads], 2, -1)
            rotated = np.concatenate([left * cos - right * sin, right * cos + left * sin], -1)
            queries, keys, values = rotated[:, : self.heads], rotated[:, self.heads :], qkv[:, -self.kv_heads :]
            if self.int8_cache:
                keys, values = quantise(keys), quantise(values)
            spans = [slice(end - len(row.tokens), end) for row, end in zip(rows, ends, strict=True)]
            mixed = [self.attend(r, depth, queries[s], keys[s], values[s]) for r, s in zip(rows, spans, strict=True)]
            state = state + project(np.concatenate(mixed), layer["out"])
            gate, up = np.split(project(self.norm(state, layer["norms"][1]), layer["up"]), 2, -1)
            state = state + project(gate * (1 + np.tanh(gate / 2)) / 2 * up, layer["down"])
        wanted = np.concatenate([state[end - row.logits_wanted : end] for row, end in zip(rows, ends, strict=True)])
        logits = project(self.norm(wanted, self.final_norm), [self.embedding])
        return np.split(logits, np.cumsum([row.logits_wanted for row in rows])[:-1])

    def attend(self, row: Row, depth: int, queries: Floats, keys: Floats, values: Floats) -> Floats:
        count, end = len(row.tokens), row.position + len(row.tokens)
        cache = row.cache[depth]
        cache[0, :, row.position : end], cache[1, :, row.position : end] = keys.swapaxes(0, 1), values.swapaxes(0, 1)
        seen_keys, seen_values = cache[:, :, None, :end]
        grouped = queries.swapaxes(0, 1).reshape(self.kv_heads, -1, count, self.channels)
        scores = grouped @ seen_keys.swapaxes(-1, -2) / self.channels**0.5
        if count > 1:
            scores[..., -count:] += np.triu(np.full((count, count), -np.inf, np.float32), 1)
        return np.asarray((softmax(scores) @ seen_values).transpose(2, 0, 1, 3).reshape(count, -1))

    def norm(self, state: Floats, weight: Floats) -> Floats:
        return np.asarray(state / np.sqrt((state * state).mean(-1, keepdims=True) + self.epsilon) * weight)


def project(state: Floats, matrices: list[Floats]) -> Floats:
    return np.concatenate([matrix @ state.T for matrix in matrices]).T


def quantise(tensor: Floats) -> Floats:
    """One scale a head for the whole step, so rounding depends on who shares the batch: harmless drift."""
    scale = np.abs(tensor).max((0, 2), keepdims=True) / 127
    return np.asarray(np.round(tensor / scale) * scale)
