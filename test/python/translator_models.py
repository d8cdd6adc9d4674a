"""Small random folders of each family that Translator opens, and what Transformers makes of them."""

import json
import random

import numpy as np
import torch
import transformers

PAD, END = 1, 2
# A family, and what else sets the variant apart. Each starts its decoder as its real models do.
VARIANTS = {
    "marian": ("marian", {"activation_function": "swish", "scale_embedding": True}),
    "marian-two-vocabularies": ("marian", {"share_encoder_decoder_embeddings": False}),
    "m2m100": ("m2m_100", {"decoder_start_token_id": END}),
    "bart": ("bart", {"decoder_start_token_id": END}),
    "mbart": ("mbart", {"decoder_start_token_id": END, "scale_embedding": True}),
    "pegasus": ("pegasus", {"activation_function": "relu", "scale_embedding": True}),
    "blenderbot-untied": ("blenderbot", {"decoder_start_token_id": 3, "tie_word_embeddings": False}),
    "t5": ("t5", {}),
    "t5-gated-untied": ("t5", {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}),
    "mt5": ("mt5", {"tie_word_embeddings": False}),
}
# The vocabulary, the width, each side's heads, and each side's feed-forward width. A GPU has other kernels
# for multiples of 8, and for the heads of real models.
SIZES = {
    "odd": (47, 33, (3, 11), (51, 29)),
    "eights": (56, 40, (5, 1), (72, 24)),
    "round": (320, 128, (2, 2), (256, 512)),
}


def make_config(variant, size, **changes):
    family, own = VARIANTS[variant]
    words, width, heads, inner = SIZES[size]
    if family in ("t5", "mt5"):
        sizes = {"num_layers": 3, "num_decoder_layers": 2, "num_heads": heads[0], "d_ff": inner[0]}
        sizes |= {"d_kv": {"odd": 7, "eights": 24, "round": 64}[size]}
        sizes |= {"relative_attention_num_buckets": 12, "relative_attention_max_distance": 20}
    else:
        sizes = {"max_position_embeddings": 64, "encoder_layers": 2, "decoder_layers": 3}
        for side, side_heads, side_inner in zip(("encoder", "decoder"), heads, inner, strict=True):
            sizes |= {f"{side}_attention_heads": side_heads, f"{side}_ffn_dim": side_inner}
    if not own.get("share_encoder_decoder_embeddings", True):
        sizes["decoder_vocab_size"] = words + 8
    tokens = {"pad_token_id": PAD, "eos_token_id": END, "decoder_start_token_id": PAD}
    return transformers.AutoConfig.for_model(
        family, vocab_size=words, d_model=width, **tokens | sizes | own | changes
    )


def make_model(variant, size="odd", **changes):
    """Every weight matters, the logits are sharp, and the end token comes soon in some sentences."""
    config = make_config(variant, size, **changes)
    model = transformers.AutoModelForSeq2SeqLM.from_config(config).eval()
    head = model.get_output_embeddings()
    if not VARIANTS[variant][1].get("tie_word_embeddings", True):
        head.weight = torch.nn.Parameter(torch.empty_like(head.weight))  # T5's class ties them regardless

    draw, is_t5 = np.random.default_rng(1), hasattr(config, "d_kv")
    table_deviation = 2.5 if getattr(config, "scale_decoder_outputs", False) else 2.5 * config.d_model**-0.5
    with torch.no_grad():
        for name, weight in sorted(model.state_dict().items()):
            values = draw.standard_normal(weight.shape)
            if "norm" in name and name.endswith("weight"):
                # Gains of both signs keep tied embeddings from favouring the last token.
                values = np.sign(values) * draw.uniform(0.7, 1.3, weight.shape)
            elif name.endswith("bias"):
                values *= 0.15
            elif any(part in name for part in ("shared", "embed_tokens", "lm_head")):
                values *= table_deviation
            elif "embed_positions" in name:
                values = weight.numpy() if config.model_type in ("marian", "pegasus") else 0.4 * values
            elif "relative" not in name:
                values *= weight.shape[1] ** -0.5
                if is_t5 and name.endswith(".q.weight"):
                    values *= config.d_kv**-0.5  # T5 does not scale its scores
                if name.endswith((".q.weight", ".q_proj.weight")):
                    values *= 2
            weight.copy_(torch.from_numpy(values))
        head.weight[END] *= 1.8
    tokens = ("pad_token_id", "eos_token_id", "decoder_start_token_id")
    model.generation_config = transformers.GenerationConfig(
        **{name: getattr(config, name) for name in tokens}
    )
    return model


def reopen(folder):
    """The reference is what Transformers reads from the folder, and not what wrote it."""
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder, dtype=torch.float32).eval()
    # The beam search of Transformers 5.17 takes this for the decoder's vocabulary, which may differ.
    model.config.vocab_size = model.get_output_embeddings().out_features
    return model


def write_settings(folder, model, settings):
    given = model.generation_config.to_diff_dict() | settings
    (folder / "generation_config.json").write_text(json.dumps(given))


def make_sources(model, count, seed=0, longest=30):
    """Some hold the padding token, which is then a token like any other but for its position in M2M100."""
    draw, words = random.Random(seed), model.get_encoder().embed_tokens.num_embeddings
    return [
        [PAD if draw.random() < 0.1 else draw.randrange(words) for _ in range(draw.randint(0, longest - 1))]
        + [END]
        for _ in range(count)
    ]


def _inputs(source):
    tokens = torch.tensor([source])
    return {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}


def generate(model, source, **settings):
    """For one sentence alone: each hypothesis's tokens, their scores and its own."""
    output = model.generate(
        **_inputs(source), **settings, return_dict_in_generate=True, output_scores=True, output_logits=True
    )
    if "beam_indices" in output:
        found = []
        for sequence, beams, score in zip(
            output.sequences, output.beam_indices, output.sequences_scores, strict=True
        ):
            tokens = sequence[1:][beams >= 0].tolist()
            scores = [output.scores[step][beams[step], token].item() for step, token in enumerate(tokens)]
            # Where too few hypotheses keep the rules, `generate` fills its list with ones that score -1e9.
            if score > -1e5:
                found.append((tokens, scores, score.item()))
        return found

    # Greedy search has no scores of its own, so these are as a search with beams would count them.
    tokens, processed = output.sequences[0, 1:], torch.cat(output.scores)
    renormalises = settings.get("renormalize_logits") or settings.get("repetition_penalty", 1) != 1
    scores = (processed if renormalises else torch.cat(output.logits)).log_softmax(-1)[
        range(len(tokens)), tokens
    ]
    scores[processed.isfinite().sum(-1) == 1] = 0
    return [
        (
            tokens.tolist(),
            scores.tolist(),
            scores.sum().item() / len(tokens) ** settings.get("length_penalty", 1),
        )
    ]


def forward(model, source, target):
    """The log-probability of each of the target's tokens."""
    read = torch.tensor([[model.generation_config.decoder_start_token_id, *target[:-1]]])
    with torch.no_grad():
        logits = model(**_inputs(source), decoder_input_ids=read).logits[0]
    return logits.log_softmax(-1)[range(len(target)), target].numpy()


def assert_equals_generate(found, model, sources, **settings):
    for source, hypotheses in zip(sources, found, strict=True):
        expected, context = generate(model, source, **settings), f"{source}, {settings}"
        assert [one.tokens for one in hypotheses] == [tokens for tokens, _, _ in expected], context
        for one, (_, scores, score) in zip(hypotheses, expected, strict=True):
            np.testing.assert_allclose(one.token_scores, scores, atol=2e-4, rtol=1e-4, err_msg=context)
            np.testing.assert_allclose(one.score, score, atol=2e-4, rtol=1e-4, err_msg=context)
