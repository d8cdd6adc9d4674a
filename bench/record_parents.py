#!/usr/bin/env python3
"""Writes t5-small-parents.npy: which beam continued which, in real searches with t5-small.

Each source is a paragraph of the sample sentences. A minimum length keeps all beams going for 256 steps, and
a ban on repeated runs of four tokens keeps them from looping.
"""

from pathlib import Path

import kbest
import numpy as np
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

MODEL = "google-t5/t5-small"
PARAGRAPHS, SENTENCES_IN_ONE, STEPS = 32, 16, 256


def record(model: torch.nn.Module, sources: dict[str, torch.Tensor], beams: int) -> torch.Tensor:
    mask = sources["attention_mask"].repeat_interleave(beams, 0)
    encoded = model.get_encoder()(**sources).last_hidden_state.repeat_interleave(beams, 0)
    search = kbest.BeamSearch(
        PARAGRAPHS,
        model.config.vocab_size,
        like=mask,
        beams=beams,
        max_length=STEPS + 1,
        min_length=STEPS + 1,
        end_tokens=[model.config.eos_token_id],
        no_repeat_ngram_size=4,
    )
    cache, parents = None, []
    for _ in range(STEPS):
        output = model(
            decoder_input_ids=search.tokens.view(-1, 1),
            encoder_outputs=(encoded,),
            attention_mask=mask,
            past_key_values=cache,
        )
        search.step(output.logits[:, -1])
        cache = output.past_key_values
        cache.self_attention_cache.reorder_cache(search.parent_rows)
        parents.append(search.parents)
    return torch.stack(parents)


def main() -> None:
    bench = Path(__file__).parent
    lines = 2 * (bench.parent / "sample/python/sentences.txt").read_text(encoding="utf-8").splitlines()
    paragraphs = [" ".join(lines[3 * i : 3 * i + SENTENCES_IN_ONE]) for i in range(PARAGRAPHS)]
    texts = [f"translate English to German: {paragraph}" for paragraph in paragraphs]
    sources = AutoTokenizer.from_pretrained(MODEL)(texts, padding=True, return_tensors="pt")
    model = AutoModelForSeq2SeqLM.from_pretrained(MODEL).eval()
    with torch.inference_mode():
        parents = torch.cat([record(model, sources, beams) for beams in (4, 5)], dim=2)
    np.save(bench / "t5-small-parents.npy", parents.to(torch.int8).numpy())


if __name__ == "__main__":
    main()
