"""Single steps of a decoder: beam_step and sample."""

import random
from typing import Any, NamedTuple, Unpack

from kbest import _native
from kbest._fields import with_options
from kbest._frameworks import SupportsDLPack, framework_of


class Continuations(NamedTuple):
    """Arrays of the logits' kind, each [sentences, k] and best first."""

    scores: Any  # float32
    parents: Any  # the beam that each continues
    tokens: Any


class Draws(NamedTuple):
    """Arrays of the logits' kind, each [rows]."""

    tokens: Any
    log_probs: Any  # float32, after the temperature and the filters


@with_options("BeamStepOptions")
def beam_step(
    logits: SupportsDLPack, beam_scores: SupportsDLPack, k: int, **options: "Unpack[_native.BeamStepOptions]"
) -> Continuations:
    """Each sentence's best k of beam_scores + log_softmax(logits), in one read of the logits.

    Ties go to the lower beam, then the higher logit, then the lower token.

    Args:
        logits: [sentences, beams, vocabulary], in float32, float16 or bfloat16.
        beam_scores: [sentences, beams], in float32.
    """
    framework = framework_of(logits)
    run = framework.operators(options.get("status")).beam_step
    return Continuations(*run(framework, logits, beam_scores, k, options))


@with_options("SampleOptions")
def sample(logits: SupportsDLPack, **options: "Unpack[_native.SampleOptions]") -> Draws:
    """Draws a token from each row, after temperature, top-k, top-p and min-p in that order.

    Each setting from `temperature` to `offset` is a number, or an array with one for each row (float32 for
    the fractions). A seed and an offset give the same tokens on every device. With neither, every call and
    every replay of a graph draws anew, from PyTorch's generator for its tensors and otherwise from Python's
    `random`. With an offset alone, `random` gives the seed.

    Args:
        logits: [rows, vocabulary], in float32, float16 or bfloat16.
    """
    framework = framework_of(logits)
    if options.get("seed") is None:
        options["seed"] = (
            framework.fresh_seed(logits) if options.get("offset") is None else random.getrandbits(64)
        )
    run = framework.operators(options.get("next_offsets"), options.get("status")).sample
    return Draws(*run(framework, logits, options))
