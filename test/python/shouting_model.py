"""A model whose translation is known for every text: it writes its source in capitals.

Each character is a token, and the decoder's position n attends to the source's position n. So whatever comes
out in small letters never went through the model.
"""

import json

import numpy as np
from tiny_bart import make_weights, write_folder

# Like T5, it lacks some ASCII. For a section sign it writes its unknown token.
LETTERS = [chr(code) for code in range(33, 127) if chr(code) not in "<>{}"] + list("äÄéÉ§")
PIECES = ["<s>", "<pad>", "</s>", "<unk>", "\u2581", *LETTERS]
WIDTH, BITS = 128, 8


def shouting_weights(positions=1 << BITS):
    weights = {name: np.zeros_like(one) for name, one in make_weights(positions, len(PIECES), WIDTH).items()}
    for name, one in weights.items():
        one += "norm" in name and name.endswith("weight")
    weights["model.shared.weight"][:] = np.eye(len(PIECES), WIDTH)

    # A position is its bits, each as a pair of 1 and -1, so that every row has the same mean and deviation.
    signs = (np.arange(positions)[:, None] >> np.arange(BITS) & 1) * 2 - 1
    for side in ("encoder", "decoder"):
        weights[f"model.{side}.embed_positions.weight"][2:, -2 * BITS :] = np.hstack([signs, -signs])
    attention = "model.decoder.layers.0.encoder_attn"
    for part in ("q", "k"):
        for head in (0, WIDTH // 2):
            weights[f"{attention}.{part}_proj.weight"][head : head + BITS, -BITS:] = 4 * np.eye(BITS)
    for token, piece in enumerate(PIECES):
        written = "<unk>" if piece == "§" else piece.upper() if piece in LETTERS else piece
        weights[f"{attention}.v_proj.weight"][PIECES.index(written), token] = 1
    weights[f"{attention}.out_proj.weight"][:] = 100 * np.eye(WIDTH)
    return weights


def write_tokenizer(folder, pieces=PIECES):
    model = {"type": "Unigram", "vocab": [[piece, -1.0] for piece in pieces]}
    (folder / "tokenizer.json").write_text(json.dumps({"model": model}))
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "T5Tokenizer"}))
    return folder


def write_shouting_folder(folder, positions=1 << BITS):
    return write_tokenizer(write_folder(folder, shouting_weights(positions), max_new_tokens=None))
