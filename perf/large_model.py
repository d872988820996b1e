"""Peak memory while reading out a random bfloat16 model of Llama 3.2 1B's shape, with an untied output matrix.

    python -m perf.large_model

It needs 3 GB of temporary disk, and fails if the peak is over the weight file's size plus 1.5 GB.
"""

import json
import math
import sys
import tempfile
from pathlib import Path

import numpy as np
from jax.numpy import bfloat16

from jaxalign.corpora.vocabulary import SMALLEST_BPE, for_family, train_bpe
from perf.common import run_process

VOCABULARY, DEPTH, WIDTH, KEY_WIDTH, INNER = 128_256, 16, 2048, 512, 8192
CONFIG = {
    "model_type": "llama",
    "vocab_size": VOCABULARY,
    "num_hidden_layers": DEPTH,
    "hidden_size": WIDTH,
    "intermediate_size": INNER,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
}
BLOCK = {
    "input_layernorm": (WIDTH,),
    "self_attn.q_proj": (WIDTH, WIDTH),
    "self_attn.k_proj": (KEY_WIDTH, WIDTH),
    "self_attn.v_proj": (KEY_WIDTH, WIDTH),
    "self_attn.o_proj": (WIDTH, WIDTH),
    "post_attention_layernorm": (WIDTH,),
    "mlp.gate_proj": (INNER, WIDTH),
    "mlp.up_proj": (INNER, WIDTH),
    "mlp.down_proj": (WIDTH, INNER),
}
SHAPES = {"model.embed_tokens": (VOCABULARY, WIDTH), "model.norm": (WIDTH,), "lm_head": (VOCABULARY, WIDTH)}
SHAPES |= {f"model.layers.{block}.{name}": shape for block in range(DEPTH) for name, shape in BLOCK.items()}
READ_OUT = """
import sys, jaxalign
model = jaxalign.load_model(sys.argv[1])
jaxalign.extract(model, ["The boats turned home."], cache=True)
jaxalign.perplexity(model, "The boats turned home.")
"""


def write_weights(path: Path) -> None:
    """A row at a time, since a process inherits the peak memory of its parent."""
    header, end = {}, 0
    for name, shape in SHAPES.items():
        start, end = end, end + 2 * math.prod(shape)
        header[f"{name}.weight"] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
    described, random = json.dumps(header).encode(), np.random.default_rng(0)
    with path.open("wb") as file:
        file.write(len(described).to_bytes(8, "little") + described)
        for shape in SHAPES.values():
            for _ in range(math.prod(shape[:-1])):
                file.write((0.04 * (random.random(shape[-1], np.float32) - 0.5)).astype(bfloat16).tobytes())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "config.json").write_text(json.dumps(CONFIG))
        for_family(train_bpe([], SMALLEST_BPE), "llama").save(folder)
        write_weights(folder / "model.safetensors")
        size = (folder / "model.safetensors").stat().st_size / 1e9
        peak = run_process([sys.executable, "-c", READ_OUT, folder], folder)
    parameters = sum(map(math.prod, SHAPES.values()))
    print(f"{parameters / 1e9:.2f}B parameters in {size:.2f} GB: a peak of {peak:.2f} GB, {peak - size:.2f} GB more")
    if peak > size + 1.5:
        sys.exit("the peak is over the limit")
