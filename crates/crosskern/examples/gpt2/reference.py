"""GPT-2's forward pass over all tokens at once, in float64.

The arguments are a safetensors file, the model's type and the tokens. What the model stores in
that type is rounded to it. It writes the bytes of each token's scores.
"""

import json
import sys
from pathlib import Path

import numpy as np

HEAD_WIDTH = 64


def load(path: Path) -> dict[str, np.ndarray]:
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    weights = {}
    for name, entry in json.loads(data[8:start]).items():
        kind = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}.get(entry.get("dtype"))
        if kind is not None:
            first, end = entry["data_offsets"]
            values = np.frombuffer(data[start + first : start + end], kind)
            if entry["dtype"] == "BF16":
                values = (values.astype("<u4") << 16).view("<f4")
            weights[name.removeprefix("transformer.")] = values.reshape(entry["shape"])
    return weights


def forward(weights: dict[str, np.ndarray], kind: str, tokens: list[int]) -> np.ndarray:
    def stored(x: np.ndarray) -> np.ndarray:
        return x.astype({"f32": np.float32, "f16": np.float16}[kind]).astype(np.float64)

    def norm(x: np.ndarray, name: str) -> np.ndarray:
        scaled = (x - x.mean(-1, keepdims=True)) / np.sqrt(
            x.var(-1, keepdims=True) + 1e-5
        )
        return scaled * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def linear(x: np.ndarray, name: str) -> np.ndarray:
        return stored(x) @ stored(weights[f"{name}.weight"]) + weights[f"{name}.bias"]

    count, words = len(tokens), stored(weights["wte.weight"])
    x = words[tokens] + stored(weights["wpe.weight"][:count])
    layer = 0
    while f"h.{layer}.ln_1.weight" in weights:
        block = f"h.{layer}"
        parts = linear(norm(x, f"{block}.ln_1"), f"{block}.attn.c_attn")
        q, k, v = stored(parts).reshape(count, 3, -1, HEAD_WIDTH).transpose(1, 2, 0, 3)
        scores = q @ k.transpose(0, 2, 1) / np.sqrt(HEAD_WIDTH)
        scores = np.where(np.tri(count, dtype=bool), scores, -np.inf)
        powers = np.exp(scores - scores.max(-1, keepdims=True))
        mixed = stored(powers / powers.sum(-1, keepdims=True)) @ v
        x = x + linear(
            mixed.transpose(1, 0, 2).reshape(count, -1), f"{block}.attn.c_proj"
        )
        h = linear(norm(x, f"{block}.ln_2"), f"{block}.mlp.c_fc")
        h = 0.5 * h * (1 + np.tanh(np.sqrt(2 / np.pi) * (h + 0.044715 * h**3)))
        x = x + linear(h, f"{block}.mlp.c_proj")
        layer += 1
    return stored(norm(x, "ln_f")) @ words.T


if __name__ == "__main__":
    given = [int(token) for token in sys.argv[3:]]
    sys.stdout.buffer.write(
        forward(load(Path(sys.argv[1])), sys.argv[2], given).tobytes()
    )
