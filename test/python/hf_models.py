"""Small random models of each family that kbest.hf decodes, whose outputs really vary."""

import torch
import transformers

WORDS, END, PAD, START = 45, 2, 1, 3
TOKENS = {"eos_token_id": END, "pad_token_id": PAD, "bos_token_id": START}
SEQ2SEQ = {
    "d_model": 32,
    "decoder_start_token_id": START,
    **{
        f"{side}_{name}": size
        for side in ("encoder", "decoder")
        for name, size in (("attention_heads", 4), ("ffn_dim", 32))
    },
    "encoder_layers": 2,
    "decoder_layers": 2,
}
T5 = {"d_model": 32, "d_kv": 16, "d_ff": 32, "num_layers": 2, "num_heads": 3, "decoder_start_token_id": START}
CAUSAL = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
}
SIZES = {
    **dict.fromkeys(("bart", "blenderbot", "m2m_100", "marian", "mbart", "pegasus"), SEQ2SEQ),
    **dict.fromkeys(("t5", "mt5"), T5),
    **dict.fromkeys(("llama", "mistral", "phi3", "qwen2"), CAUSAL),
    **dict.fromkeys(("gemma", "qwen3"), CAUSAL | {"head_dim": 16}),
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 4},
    "whisper": SEQ2SEQ | {"num_mel_bins": 8, "max_source_positions": 21, "begin_suppress_tokens": None},
}


def make_model(family, device="cpu", seed=0, **sizes):
    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(
        family, vocab_size=WORDS, **TOKENS | SIZES.get(family, CAUSAL) | sizes
    )
    kind = (
        transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
    )
    model = (
        (transformers.AutoModelForSpeechSeq2Seq if family == "whisper" else kind).from_config(config).eval()
    )
    # With its own start, a random model only repeats its input or one favourite token.
    head = model.get_output_embeddings()
    head.weight = torch.nn.Parameter(torch.empty_like(head.weight))
    table_deviation = 0.2 if family == "gemma" else 1  # which scales its embeddings up
    with torch.no_grad():
        for name, weight in model.named_parameters():
            if weight.dim() == 2:
                is_table = any(part in name for part in ("embed", "shared", "wte", "wpe", "relative"))
                weight.normal_(0, table_deviation if is_table else 0.15 if "_attn.v_proj" in name else 0.3)
            if "conv" in name:
                weight.normal_(0, 0.3)
            # Their start values of 0 and 1 would hide a vector that is left out or mixed up.
            if weight.dim() == 1:
                weight.add_(torch.randn_like(weight), alpha=0.1)
        head.weight.normal_(0, 2 if getattr(config, "scale_decoder_outputs", False) else 0.4)
        if hasattr(model, "final_logits_bias"):
            model.final_logits_bias.normal_(0, 0.3)
    model.generation_config = transformers.GenerationConfig(**TOKENS, decoder_start_token_id=START)
    return model.to(device)


def make_inputs(model, sentences=5, length=7, seed=0):
    """Of unequal lengths: padded on the right for an encoder, and otherwise on the left."""
    generator = torch.Generator().manual_seed(seed)
    if model.config.model_type == "whisper":
        return {
            "input_features": torch.randn(sentences, 8, 42, generator=generator)
            .mul(3)
            .to(model.device, model.dtype)
        }
    mask = torch.arange(length) < torch.randint(1, length + 1, (sentences, 1), generator=generator)
    mask = mask if model.config.is_encoder_decoder else mask.flip(1)
    tokens = torch.randint(4, WORDS, (sentences, length), generator=generator).where(mask, PAD)
    return {"input_ids": tokens.to(model.device), "attention_mask": mask.long().to(model.device)}
