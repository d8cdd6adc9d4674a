"""Models of real sizes with random weights, their vocabularies, and inputs for them."""

import itertools
import string
from collections.abc import Callable
from typing import Any

import torch
import transformers
from transformers import PretrainedConfig, PreTrainedModel

Inputs = dict[str, torch.Tensor]

TRAINED = "google-t5/t5-small"
FIRST_WORD = 5  # special tokens lie below it, or last
_SPREAD = 0.02
_POOL = 4_194_301  # a prime, so that no two rows of a matrix are alike


def _seq2seq(layers: int, width: int, heads: int) -> dict[str, Any]:
    sizes = {"layers": layers, "attention_heads": heads, "ffn_dim": 4 * width}
    return {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()} | {
        "d_model": width,
        "scale_embedding": True,
    }


def _marian(sizes: dict[str, Any]) -> PretrainedConfig:
    return transformers.MarianConfig(vocab_size=58_101, **sizes, activation_function="swish")


def _t5(layers: int, width: int) -> PretrainedConfig:
    return transformers.T5Config(
        num_layers=layers, d_model=width, d_ff=4 * width, num_heads=width // 64, decoder_start_token_id=0
    )


CONFIGS: dict[str, Callable[[], PretrainedConfig]] = {
    "marian": lambda: _marian(_seq2seq(6, 512, 8)),
    "marian-6+1": lambda: _marian(_seq2seq(6, 512, 8) | {"decoder_layers": 1}),
    "marian-big": lambda: _marian(_seq2seq(6, 1_024, 16)),
    "t5-small": lambda: _t5(6, 512),
    "t5-base": lambda: _t5(12, 768),
    "mbart": lambda: transformers.MBartConfig(
        vocab_size=250_054, **_seq2seq(12, 1_024, 16), normalize_before=True, decoder_start_token_id=2
    ),
    "nllb": lambda: transformers.M2M100Config(vocab_size=256_206, **_seq2seq(12, 1_024, 16)),
    "llama": lambda: transformers.LlamaConfig(
        vocab_size=128_256,
        hidden_size=2_048,
        intermediate_size=8_192,
        num_hidden_layers=16,
        num_attention_heads=32,
        num_key_value_heads=8,
        tie_word_embeddings=True,
        pad_token_id=0,
    ),
}


def torch_type(device: torch.device) -> torch.dtype:
    return torch.float16 if device.type == "cuda" else torch.float32


def random_model(config: PretrainedConfig, device: torch.device) -> PreTrainedModel:
    kind = (
        transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
    )
    torch.manual_seed(0)
    with device:
        return kind.from_config(config, dtype=torch_type(device)).eval()


def random_weights(config: PretrainedConfig) -> dict[str, torch.Tensor]:
    """In float16. Matrices are cut from one pool of draws, which is many times as fast as drawing each."""
    model = random_model(config, torch.device("meta"))
    words = model.get_input_embeddings().weight
    largest = max(one.numel() for one in model.parameters())
    pool = _SPREAD * torch.randn(min(_POOL, 2 * largest + 1), generator=torch.Generator().manual_seed(0))
    draws = pool.half().repeat(largest // len(pool) + 2)
    weights, start = {}, 0
    for name, parameter in model.named_parameters():
        if config.model_type == "marian" and "embed_positions" in name:
            continue  # every reader computes these sinusoids
        if parameter.ndim == 1:
            weight = torch.full(parameter.shape, float(name.endswith("weight")), dtype=torch.float16)
        else:
            weight = draws[start : start + parameter.numel()].view(parameter.shape).clone()
            start = (start + parameter.numel()) % len(pool)
        if parameter is words:
            # T5 scales its logits down, and so starts from larger embeddings.
            weight *= 1 / _SPREAD if config.model_type == "t5" else 1
            # No search then chooses a special token, so a text has as many words as it had tokens.
            weight[:FIRST_WORD] = weight[-1] = 0
        weights[name] = weight
    return weights


def vocabulary(config: PretrainedConfig) -> list[str]:
    """Each token's piece. All but the special ones are whole words."""
    words = itertools.product(string.ascii_lowercase, repeat=4)
    special = {3: "<unk>", 4: "<s>", config.eos_token_id: "</s>", config.pad_token_id: "<pad>"}
    return [special.get(token) or "\u2581" + "".join(next(words)) for token in range(config.vocab_size)]


def random_tokens(config: PretrainedConfig, *shape: int, seed: int) -> torch.Tensor:
    return torch.randint(
        FIRST_WORD, config.vocab_size - 1, shape, generator=torch.Generator().manual_seed(seed)
    )


def random_inputs(model: PreTrainedModel, sentences: int, length: int) -> Inputs:
    tokens = random_tokens(model.config, sentences, length, seed=sentences * length).to(model.device)
    return {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
