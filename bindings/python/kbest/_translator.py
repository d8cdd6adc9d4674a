"""Translation with a Hugging Face model folder, on kbest's own layers."""

import os
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, Unpack

from kbest import _native
from kbest._beam_search import Hypothesis
from kbest._errors import BadDataError, FaultKind, name_some
from kbest._fields import with_options


def _hypotheses(results: list[list[Any]], faulty: list[int]) -> list[list[Hypothesis]]:
    if faulty:
        named = name_some("sentence", faulty)
        message = f"Translator: the model gave a NaN or infinite logit, and so no hypothesis, for {named}"
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    return [[Hypothesis(*fields) for fields in found] for found in results]


class Job:
    """A sentence from Translator.submit_tokens. Any thread may use it, and dropping it cancels it."""

    def __init__(self, job: Any, translator: "Translator") -> None:
        self._job = job
        self._translator = translator  # whose end would cancel the job

    def result(self, timeout: float | None = None) -> list[Hypothesis]:
        """Waits for the hypotheses, best first.

        Raises:
            TimeoutError: After `timeout` seconds. The job goes on.
            concurrent.futures.CancelledError: If it was cancelled.
            BadDataError: If the model gave this sentence a NaN or infinite logit.
        """
        if not self._job.wait(timeout):
            raise TimeoutError(f"Job: the sentence has not ended after {timeout} seconds")
        found = self._outcome()
        if found is None:
            from concurrent.futures import CancelledError  # which would double the time to import kbest

            raise CancelledError("Job: the sentence was cancelled")
        return found

    def done(self) -> bool:
        """Whether it has ended, in any way."""
        return bool(self._job.wait(0))

    def cancel(self) -> None:
        """Ends it at once, unless it has ended."""
        self._job.cancel()

    def __iter__(self) -> Iterator[int]:
        """The best hypothesis's tokens, each as soon as it can no longer change.

        It stops early if the job is cancelled, and otherwise raises what `result` would.
        """
        known = 0
        while tokens := self._job.settled_tokens(known):
            known += len(tokens)
            yield from tokens
        self._outcome()

    def _outcome(self) -> list[Hypothesis] | None:
        """For a job that has ended. It is None after a cancellation."""
        found, fault, is_cancelled = self._job.outcome()
        if fault != FaultKind.NONE:
            message = "Translator: the model gave this sentence a NaN or infinite logit"
            raise BadDataError(message, "Translator", "logits", fault, 0)
        return None if is_cancelled else [Hypothesis(*fields) for fields in found]


class Translator:
    """A Hugging Face model folder, opened as it is, on the CPU or a GPU. It needs no framework.

        translator = Translator(folder, device="cpu", compute_type="int8", threads=1)
        found = translator.translate_tokens(sources, beams=4, max_length=200)
        best = found[0][0].tokens

    Any number of threads may call it at once, and their sentences join one running batch. An option that is
    left out or None comes from the folder's generation settings.
    """

    @with_options("TranslatorOptions")
    def __init__(
        self, folder: str | os.PathLike[str], **options: "Unpack[_native.TranslatorOptions]"
    ) -> None:
        """Loads config.json, generation_config.json and the safetensors files of `folder`.

        Raises OSError for a file that is missing or damaged, and ValueError for a wrong option or for a model
        or setting that kbest lacks.
        """
        if not hasattr(_native, "Translator"):
            raise RuntimeError("Translator: this kbest was built with KBEST_BUILD_TRANSLATE=OFF")
        self._translator: Any = _native.Translator(folder, options)

    @property
    def device(self) -> str:
        """What "auto" came to: "cpu" or "cuda:0"."""
        return str(self._translator.device())

    @property
    def compute_type(self) -> str:
        """What "auto" came to, such as "float32"."""
        return str(self._translator.compute_type())

    @with_options("TranslateOptions")
    def translate_tokens(
        self, sources: Iterable[Iterable[int]], **options: "Unpack[_native.TranslateOptions]"
    ) -> list[list[Hypothesis]]:
        """Each source's hypotheses, best first.

        A source has all its tokens as the model's tokeniser gives them, and no padding. A wrong one raises
        before any work. A sentence gets no hypothesis if none keeps every rule, or if the model gives it a
        NaN, which a RuntimeWarning reports.
        """
        return _hypotheses(*self._translator.translate(sources, options))

    @with_options("ScoreOptions")
    def score_tokens(
        self,
        sources: Iterable[Iterable[int]],
        targets: Iterable[Iterable[int]],
        **options: "Unpack[_native.ScoreOptions]",
    ) -> list[list[Hypothesis]]:
        """As translate_tokens, but a source's one hypothesis is its target, as the model scores it.

        A target has its end token, but not the decoder's start token.
        """
        return _hypotheses(*self._translator.score(sources, targets, options))

    @with_options("SubmitOptions")
    def submit_tokens(self, source: Iterable[int], **options: "Unpack[_native.SubmitOptions]") -> Job:
        """Starts one sentence. It waits only while the queue is full."""
        return Job(self._translator.submit(source, options), self)
