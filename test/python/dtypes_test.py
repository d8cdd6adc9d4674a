"""A message about a dtype lists those that the argument takes, and no other."""

import contextlib
import re

import kbest
import numpy as np
import pytest

# NumPy has no bfloat16 of its own.
DTYPES = {"float16", "float32", "float64", "bool"} | {
    f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)
}


def ones(*shape, dtype="float32"):
    return np.ones(shape, dtype)


def step(**options):
    kbest.BeamSearch(1, 4, like=ones(1), beams=1, max_addition=1).step(ones(1, 4), **options)


def reorder(**options):
    search = kbest.BeamSearch(1, 4, like=ones(1), beams=1)
    search.step(ones(1, 4))
    search.reorder_caches(ones(1, 8), 1, **options)


def beam_step(logits=None, beam_scores=None, **options):
    given = [ones(1, 1, 4) if logits is None else logits, ones(1, 1) if beam_scores is None else beam_scores]
    kbest.beam_step(*given, 1, **options)


def sample(**options):
    kbest.sample(ones(1, 4), **{"repeated_tokens": ones(1, dtype="int32")} | options)


def project(hidden=None, weight=None, bias=None):
    dtype = next(array.dtype for array in (hidden, weight, bias) if array is not None)
    like = dtype if dtype.kind == "f" else "float32"
    kbest.project(*(ones(1, 1, dtype=like) if one is None else one for one in (hidden, weight)), bias)


SETTINGS = "temperature top_k top_p min_p epsilon repetition_penalty presence_penalty frequency_penalty"
CASES = [
    *((fold, "x", (4,)) for fold in (kbest.cumsum, kbest.softmax, kbest.log_softmax)),
    (lambda lengths: kbest.topk(ones(1, 4), 1, lengths=lengths), "lengths", (1,)),
    (lambda indices: kbest.topk_merge(ones(1, 4), indices, 1), "indices", (1, 4)),
    (lambda tokens: kbest.project(ones(1, 1), ones(2, 1), tokens=tokens), "tokens", (1,)),
    *((project, name, (1, 1)) for name in ("hidden", "weight")),
    (project, "bias", (1,)),
    (beam_step, "logits", (1, 1, 4)),
    (beam_step, "logit_bias", (4,)),
    *((beam_step, name, (1, 1)) for name in ("beam_scores", "finished")),
    *((beam_step, f"{name}_tokens", (1,)) for name in ("banned", "repeated", "allowed", "forced")),
    *((sample, name, (1,)) for name in (*SETTINGS.split(), "seed", "offset", "next_offsets", "status")),
    *((step, name, (1,)) for name in ("additions", "ended", "slots")),
    (reorder, "offset", (1,)),
]


@pytest.mark.parametrize(("call", "name", "shape"), CASES, ids=[name for _, name, _ in CASES])
def test_the_listed_dtypes_are_those_that_work(call, name, shape):
    def works(dtype):
        try:
            with contextlib.suppress(kbest.BadDataError):
                call(**{name: ones(*shape, dtype=dtype)})
        except (TypeError, ValueError):
            return False
        return True

    with pytest.raises(TypeError, match=f"{name} has dtype complex64 but must be") as caught:
        call(**{name: ones(*shape, dtype="complex64")})
    listed = set(re.findall(r"\w+", str(caught.value).partition("must be")[2]))
    assert listed & DTYPES == set(filter(works, DTYPES))
