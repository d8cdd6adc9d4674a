"""Translation with a Hugging Face model folder, on kbest's own layers."""

import functools
import os
import warnings
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, Unpack

from kbest import _native
from kbest._beam_search import Hypothesis
from kbest._errors import BadDataError, FaultKind, name_some, require_translate
from kbest._fields import with_options
from kbest._hub import find_model
from kbest._tokenizer import Adapter
from kbest._translation import Translation, make_translation

if TYPE_CHECKING:
    from kbest._futures import TranslationFuture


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

        translator = Translator("google-t5/t5-small", device="cpu", compute_type="int8")
        results = translator.translate(["Good morning."], source_language="en", target_language="de")
        best = results[0].text

    Any number of threads may call it at once, and their sentences join one running batch. An option that is
    left out or None comes from the folder's generation settings. It pickles as its arguments, so each process
    that unpickles it loads the model for itself.
    """

    @with_options("TranslatorOptions")
    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        tokenizer: Any = None,
        **options: "Unpack[_native.TranslatorOptions]",
    ) -> None:
        """Loads a model's folder, or with huggingface_hub the model of a name such as "google-t5/t5-small".

        `tokenizer` is one of Transformers', in place of the folder's. Raises OSError for a file that is
        missing or damaged, and ValueError for a wrong option or for a model or setting that kbest lacks.
        """
        require_translate("Translator")
        self._adapter = None if tokenizer is None else Adapter(tokenizer)
        found = find_model(folder) if isinstance(folder, str) else folder
        self._translator: Any = _native.Translator(found, self._adapter, options)
        # Another process may have another working folder, and another machine has its own copy from the hub.
        self._model = os.path.abspath(folder) if found is folder else folder
        self._options = {"tokenizer": tokenizer, **options}

    def __reduce__(self) -> tuple[object, ...]:
        return functools.partial(type(self), **self._options), (self._model,)

    @property
    def device(self) -> str:
        """What "auto" came to: "cpu" or "cuda:0"."""
        return str(self._translator.device())

    @property
    def compute_type(self) -> str:
        """What "auto" came to, such as "float32"."""
        return str(self._translator.compute_type())

    @with_options("TranslateTextOptions")
    def translate(
        self, texts: Iterable[str], **options: "Unpack[_native.TranslateTextOptions]"
    ) -> list[Translation]:
        """Each text's translation. A text may have any number of lines, and keeps them.

        A wrong option raises, but what is wrong with a line only gives its result a warning.
        """
        return [make_translation(*one) for one in self._translator.translate_text(texts, options)]

    @with_options("SubmitTextOptions")
    def submit(self, text: str, **options: "Unpack[_native.SubmitTextOptions]") -> "TranslationFuture":
        """Starts one text, and returns a future to wait for, await, iterate over or cancel.

        It waits only while the queue is full.
        """
        from kbest._futures import make_future

        return make_future(self._translator.submit_text(text, options), self)

    @with_options("ScoreTextOptions")
    def score(
        self, sources: Iterable[str], targets: Iterable[str], **options: "Unpack[_native.ScoreTextOptions]"
    ) -> list[Translation]:
        """As translate, but a source's one hypothesis is its target, as the model scores it.

        A pair is scored whole, as one sentence.
        """
        return [make_translation(*one) for one in self._translator.score_text(sources, targets, options)]

    @with_options("TokenizeOptions")
    def tokenize(self, text: str, **options: "Unpack[_native.TokenizeOptions]") -> list[int]:
        """The text as a source for translate_tokens: with its task, its tags and its end token."""
        return list(self._translator.tokenize(text, options))

    def detokenize(self, tokens: Iterable[int]) -> str:
        """The text of a target's tokens. The unknown token becomes U+FFFD, and other special ones nothing."""
        return str(self._translator.detokenize(tokens))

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
