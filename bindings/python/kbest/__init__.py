"""Exact top-k, sorting, sampling and beam search for NumPy, PyTorch, CuPy and JAX arrays.

Arrays are read where they are, with any strides, and results are of the same kind and on the same device. On
a GPU a call enqueues its work on the framework's current stream and returns.

Translator translates text with a whole model, and needs no framework.
"""

from kbest import _native
from kbest._beam_search import BeamSearch, Hypothesis, LiveTokens
from kbest._decoding import Continuations, Draws, ScoredDraws, beam_step, project, sample
from kbest._errors import BadDataError, FaultKind
from kbest._folds import cumsum, log_softmax, softmax
from kbest._glossary import Glossary
from kbest._runtime import empty_cache, gpu_count, set_memory_cap, synchronize, why_no_gpu, with_cuda
from kbest._selection import Plan, Selection, kth_value, plan_topk, sort, topk, topk_indices, topk_merge
from kbest._translation import TextHypothesis, TextWarning, Translation
from kbest._translator import Job, Translator

__version__: str = _native.version

__all__ = [
    "BadDataError",
    "BeamSearch",
    "Continuations",
    "Draws",
    "FaultKind",
    "Glossary",
    "Hypothesis",
    "Job",
    "LiveTokens",
    "Plan",
    "ScoredDraws",
    "Selection",
    "TextHypothesis",
    "TextWarning",
    "Translation",
    "Translator",
    "beam_step",
    "cumsum",
    "empty_cache",
    "gpu_count",
    "kth_value",
    "log_softmax",
    "plan_topk",
    "project",
    "sample",
    "set_memory_cap",
    "softmax",
    "sort",
    "synchronize",
    "topk",
    "topk_indices",
    "topk_merge",
    "why_no_gpu",
    "with_cuda",
]
