"""Hypotheses in the form that `generate` returns."""

import math
from typing import Any

import numpy
import torch
from transformers import GenerationConfig, generation

from kbest.hf import _private

# A hypothesis's tokens, its score, and for each token the beam whose logits gave it.
Trace = tuple[list[int], float, list[int]]
NO_TRACE: Trace = ([], -math.inf, [])


def make_output(
    found: list[list[Trace]],
    input_ids: torch.Tensor,
    end_tokens: list[int],
    config: GenerationConfig,
    has_encoder: bool,
    cache: object = None,
) -> Any:
    """Each sentence has the same number of hypotheses, and `input_ids` has a row for each of its beams."""
    beams, device = int(config.num_beams), input_ids.device
    traces = [one for own in found for one in own]
    filler = _private.pad_token(config) or 0
    if beams > 1 and not filler:
        # As `generate` does, also for a pad token of 0.
        filler = end_tokens[0] if end_tokens else -1
    prompts = input_ids.unflatten(0, (-1, beams))[:, : len(found[0])].flatten(0, 1)
    sequences = torch.cat([prompts, _padded([tokens for tokens, _, _ in traces], filler).to(device)], 1)
    if not config.return_dict_in_generate:
        return sequences

    fields = {"sequences": sequences, _private.CACHE: cache}
    if beams == 1:
        plain = (
            generation.GenerateEncoderDecoderOutput if has_encoder else generation.GenerateDecoderOnlyOutput
        )
        return plain(**fields)
    rows = [
        [sentence * beams + beam for beam in own_beams]
        for sentence, own in enumerate(found)
        for _, _, own_beams in own
    ]
    kind = (
        generation.GenerateBeamEncoderDecoderOutput
        if has_encoder
        else generation.GenerateBeamDecoderOnlyOutput
    )
    return kind(
        **fields,
        sequences_scores=torch.tensor([score for _, score, _ in traces], dtype=torch.float32, device=device),
        beam_indices=_padded(rows, -1).to(device, torch.int32),
    )


def _padded(rows: list[list[int]], filler: int) -> torch.Tensor:
    """NumPy reads lists several times as fast as PyTorch."""
    length = max(map(len, rows))
    return torch.from_numpy(numpy.array([row + [filler] * (length - len(row)) for row in rows], numpy.int64))
