"""A tiny BART folder that NumPy alone writes, and its forward pass in float64."""

import json

import numpy as np

WORDS, WIDTH, HEADS, INNER = 29, 16, 2, 24
START, PAD, END = 0, 1, 2
SOURCES = [[5, 9, 17, 4, END], [28, END], [7, 7, PAD, 12, 20, 3, 11, 26, 8, END], [13]]
# A sentence with these options takes far longer than any test waits, in a folder with that many positions.
LONG = 30_000
ENDLESS = {"beams": 16, "min_length": LONG, "max_length": LONG}


def make_weights(positions=40, words=WORDS, width=WIDTH):
    draw, weights = np.random.default_rng(3), {}

    def add(name, *shape, deviation):
        weights[name] = draw.normal(0, deviation, shape).astype(np.float32)

    def add_product(name, outputs, inputs):
        add(f"{name}.weight", outputs, inputs, deviation=1.5 * inputs**-0.5)
        add(f"{name}.bias", outputs, deviation=0.1)

    def add_norm(name):
        # Gains of both signs keep tied embeddings from favouring the last token.
        weights[f"{name}.weight"] = np.float32(draw.choice([-1, 1], width) * draw.uniform(0.7, 1.3, width))
        add(f"{name}.bias", width, deviation=0.1)

    add("model.shared.weight", words, width, deviation=0.5)
    add("final_logits_bias", 1, words, deviation=0.3)
    weights["final_logits_bias"][0, END] += 1
    for side, attentions in (("encoder", ["self_attn"]), ("decoder", ["self_attn", "encoder_attn"])):
        layer = f"model.{side}.layers.0"
        add_norm(f"model.{side}.layernorm_embedding")
        for attention in attentions:
            for part in ("q", "k", "v", "out"):
                add_product(f"{layer}.{attention}.{part}_proj", width, width)
            add_norm(f"{layer}.{attention}_layer_norm")
        add_product(f"{layer}.fc1", INNER, width)
        add_product(f"{layer}.fc2", width, INNER)
        add_norm(f"{layer}.final_layer_norm")
    for side in ("encoder", "decoder"):
        add(f"model.{side}.embed_positions.weight", 2 + positions, width, deviation=0.5)
    return weights


def write_folder(folder, weights, **generation):
    tokens = {"decoder_start_token_id": START, "pad_token_id": PAD, "eos_token_id": END}
    words, width = weights["model.shared.weight"].shape
    sizes = {"layers": 1, "attention_heads": HEADS, "ffn_dim": INNER}
    config = {
        "model_type": "bart",
        "architectures": ["BartForConditionalGeneration"],
        "activation_function": "relu",
        "vocab_size": words,
        "d_model": width,
        "max_position_embeddings": len(weights["model.encoder.embed_positions.weight"]) - 2,
        **{f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()},
    }
    header, data = {}, b""
    for name, array in weights.items():
        span = [len(data), len(data) + array.nbytes]
        header[name] = {"dtype": "F32", "shape": array.shape, "data_offsets": span}
        data += array.tobytes()
    text = json.dumps(header).encode()
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config | tokens))
    (folder / "generation_config.json").write_text(json.dumps(tokens | {"max_new_tokens": 12} | generation))
    (folder / "model.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data)
    return folder


def log_softmax(x):
    return x - np.logaddexp.reduce(x, axis=-1, keepdims=True)


def log_probs(weights, source, target):
    """[len(target), WORDS]: each token's log-probability at each of the target's positions."""

    def product(name, x):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def norm(name, x):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def attend(name, x, memory, mask=0):
        query, key, value = (
            product(f"{name}.{part}_proj", given).reshape(len(given), HEADS, -1).swapaxes(0, 1)
            for part, given in (("q", x), ("k", memory), ("v", memory))
        )
        shares = np.exp(log_softmax(query @ key.swapaxes(1, 2) / np.sqrt(WIDTH / HEADS) + mask))
        mixed = (shares @ value).swapaxes(0, 1).reshape(x.shape)
        return norm(f"{name}_layer_norm", x + product(f"{name}.out_proj", mixed))

    def run(side, tokens, memory=None):
        layer = f"model.{side}.layers.0"
        places = weights[f"model.{side}.embed_positions.weight"][2 : 2 + len(tokens)]
        x = norm(
            f"model.{side}.layernorm_embedding", np.float64(weights["model.shared.weight"][tokens]) + places
        )
        if memory is None:
            x = attend(f"{layer}.self_attn", x, x)
        else:
            x = attend(f"{layer}.self_attn", x, x, np.triu(np.full((len(x), len(x)), -np.inf), 1))
            x = attend(f"{layer}.encoder_attn", x, memory)
        inner = np.maximum(product(f"{layer}.fc1", x), 0)
        return norm(f"{layer}.final_layer_norm", x + product(f"{layer}.fc2", inner))

    hidden = run("decoder", [START, *target[:-1]], run("encoder", source))
    return log_softmax(hidden @ weights["model.shared.weight"].T + weights["final_logits_bias"])
