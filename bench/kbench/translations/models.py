"""Models of real sizes with random weights, and inputs for them."""

import torch
import transformers
from transformers import PreTrainedModel

Inputs = dict[str, torch.Tensor]


def _seq2seq(layers: int, width: int, heads: int) -> dict[str, int]:
    sizes = {"layers": layers, "attention_heads": heads, "ffn_dim": 4 * width}
    return {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()} | {
        "d_model": width
    }


CONFIGS = {
    "marian": lambda: transformers.MarianConfig(
        vocab_size=58_101, **_seq2seq(6, 512, 8), activation_function="swish", scale_embedding=True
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


def random_model(name: str, device: torch.device) -> PreTrainedModel:
    """In float16 on a GPU."""
    config = CONFIGS[name]()
    kind = (
        transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
    )
    torch.manual_seed(0)
    with device:
        return kind.from_config(
            config, dtype=torch.float16 if device.type == "cuda" else torch.float32
        ).eval()


def random_inputs(model: PreTrainedModel, sentences: int, length: int) -> Inputs:
    generator = torch.Generator().manual_seed(sentences * length)
    tokens = torch.randint(4, model.config.vocab_size - 1, (sentences, length), generator=generator).to(
        model.device
    )
    return {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
