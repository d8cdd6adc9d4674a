"""Hypotheses in the form that `generate` returns."""

from typing import Any

import torch
from transformers import GenerationConfig, generation

import kbest
from kbest.hf import _private
from kbest.hf._request import Request
from kbest.hf._rules import Rules


def make_output(
    found: list[list[kbest.Hypothesis]],
    trail: list[tuple[torch.Tensor, torch.Tensor]],
    request: Request,
    rules: Rules,
    config: GenerationConfig,
) -> Any:
    """Each sentence has the same number of hypotheses."""
    hypotheses = [one for own in found for one in own]
    prompts = request.prompts.repeat_interleave(len(found[0]), 0)
    filler = _private.pad_token(config) or 0
    if request.beams > 1 and not filler:
        # As `generate` does, also for a pad token of 0.
        filler = rules.end_tokens[0] if rules.end_tokens else -1
    sequences = torch.cat(
        [prompts, _padded([one.tokens for one in hypotheses], filler).to(prompts.device)], 1
    )
    if not config.return_dict_in_generate:
        return sequences

    has_encoder = request.encoded is not None
    if request.beams == 1:
        return (
            generation.GenerateEncoderDecoderOutput if has_encoder else generation.GenerateDecoderOnlyOutput
        )(sequences)
    steps = [
        list(zip(*step, strict=True)) for step in torch.stack([torch.stack(step) for step in trail]).tolist()
    ]
    rows = [
        _rows_of(one.tokens, sentence, request.beams, steps)
        for sentence, own in enumerate(found)
        for one in own
    ]
    kind = (
        generation.GenerateBeamEncoderDecoderOutput
        if has_encoder
        else generation.GenerateBeamDecoderOnlyOutput
    )
    return kind(
        sequences=sequences,
        sequences_scores=torch.tensor(
            [one.score for one in hypotheses], dtype=torch.float32, device=prompts.device
        ),
        beam_indices=_padded(rows, -1).to(prompts.device, torch.int32),
    )


def _padded(rows: list[list[int]], filler: int) -> torch.Tensor:
    length = max(map(len, rows))
    return torch.tensor([row + [filler] * (length - len(row)) for row in rows], device="cpu")


def _rows_of(tokens: list[int], sentence: int, beams: int, steps: list[list[tuple[int, ...]]]) -> list[int]:
    """The row whose logits gave each token. `steps` has each row's parent row and token."""
    rows = [sentence * beams]
    for token, step in zip(tokens[:-1], steps, strict=False):
        rows.append(step.index((rows[-1], token), sentence * beams))
    return rows
