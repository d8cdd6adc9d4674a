"""Single steps of a decoder: project, beam_step and sample."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Unpack, overload

from kbest import _native
from kbest._arrays import Array, SupportsDLPack
from kbest._fields import with_options
from kbest._frameworks import framework_of
from kbest._operators import BEAM_STEP, PROJECT, SAMPLE


class Continuations(NamedTuple):
    """Arrays of the logits' kind, each [sentences, k] and best first."""

    scores: Any  # float32
    parents: Any  # the beam that each continues
    tokens: Any


class Draws(NamedTuple):
    """Arrays of the logits' kind, each [rows]."""

    tokens: Any
    log_probs: Any  # float32, after the temperature and the filters


class ScoredDraws(NamedTuple):
    """Draws, with the model's own log-probabilities: from the logits as given, before any setting."""

    tokens: Any
    log_probs: Any
    model_log_probs: Any  # [rows], of the drawn tokens
    top_log_probs: Any  # [rows, n], best first
    top_tokens: Any  # [rows, n]


@with_options("ProjectOptions")
def project(
    hidden: Array,
    weight: Array,
    bias: Array | None = None,
    tokens: SupportsDLPack | Sequence[int] | None = None,
    **options: "Unpack[_native.ProjectOptions]",
) -> Array:
    """hidden @ weight.T + bias, as fast for an odd vocabulary as for a round one.

    The result's rows start at aligned addresses, so it is not contiguous. The weights are not copied.

    Args:
        hidden: [..., width].
        weight: [vocabulary, width], of the same dtype.
        bias: [vocabulary].
        tokens: A shortlist: the only tokens to compute, in this order. One outside the vocabulary is bad
            data, and its logits are NaN.
    """
    logits: Array = framework_of(hidden).run(PROJECT, hidden, weight, bias, tokens, options)[0]
    return logits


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
    return Continuations(*framework_of(logits).run(BEAM_STEP, logits, beam_scores, k, options))


@overload
def sample(
    logits: SupportsDLPack, *, top_log_probs: None = None, **options: "Unpack[_native.SampleOptions]"
) -> Draws: ...
@overload
def sample(
    logits: SupportsDLPack, *, top_log_probs: int, **options: "Unpack[_native.SampleOptions]"
) -> ScoredDraws: ...
@with_options("SampleOptions")
def sample(
    logits: SupportsDLPack, *, top_log_probs: int | None = None, **options: "Unpack[_native.SampleOptions]"
) -> Draws | ScoredDraws:
    """Draws a token from each row, after bias, penalties, bans, temperature, top-k, top-p, min-p and epsilon.

    Each setting from `temperature` to `offset` is a number, or an array with one for each row. A seed and an
    offset give the same tokens on every device. With neither, every call and every replay of a graph draws
    anew, from PyTorch's generator for its tensors and otherwise from Python's `random`. With an offset
    alone, `random` gives the seed. Under JAX's transforms a seed must be given.

    Args:
        logits: [rows, vocabulary] or [vocabulary], in float32, float16 or bfloat16.
        top_log_probs: With a number n, even 0, the result also has the model's own log-probabilities of the
            drawn token and of the best n.
    """
    framework = framework_of(logits)
    if options.get("seed") is None:
        options["seed"] = framework.fresh_seed(logits, options)
    return (Draws if top_log_probs is None else ScoredDraws)(
        *framework.run(SAMPLE, logits, top_log_probs, options)
    )
