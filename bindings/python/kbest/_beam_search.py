"""Beam search over a batch of sentences, for any model."""

import threading
from collections.abc import Iterable
from typing import Any, NamedTuple, Unpack

from kbest import _native, _searches
from kbest._arrays import SupportsDLPack
from kbest._fields import with_options
from kbest._frameworks import framework_of


class Hypothesis(NamedTuple):
    tokens: list[int]  # with the prefix and the end token, but not the start token or prompt
    score: float  # log_prob over the length penalty
    log_prob: float
    token_scores: list[float]  # what each token added to log_prob
    has_end_token: bool  # False if the maximum length cut it off, or the caller ended it


class LiveTokens(NamedTuple):
    """Arrays on the search's device."""

    tokens: Any  # [sentences, beams, length], padded with pad_token
    stable_lengths: Any  # [sentences]: how many of beam 0's are sure to begin the best hypothesis


class _State:
    """The extension module's search, for one thread at a time, and what a graph needs to name it."""

    def __init__(self, like: SupportsDLPack, sentences: int, vocabulary_size: int, options: object) -> None:
        self._framework = framework_of(like)
        self.token = self._framework.like(like)
        self._search: Any = _native.BeamSearch(
            self._framework, self.token, sentences, vocabulary_size, options
        )
        self._lock = threading.Lock()
        self.layouts = self.call_directly("layouts")  # each array property's shape and dtype
        self.number = _searches.add(self)

    def call_directly(self, method: str, *arguments: Any) -> Any:
        if method == "reorder_caches":
            arguments = (self._framework.plain_arrays(arguments[0]), *arguments[1:])
        with self._lock:
            return getattr(self._search, method)(*arguments)

    def enqueue(self, method: str, *arguments: Any) -> Any:
        return framework_of(self.token).run_search(self, method, *arguments)

    def call(self, method: str, *arguments: Any) -> Any:
        if self._framework.is_tracing():
            raise TypeError(
                f"BeamSearch: a graph can hold step, reorder_caches and the properties, not {method}"
            )
        return self.call_directly(method, *arguments)


def _array_property(name: str, doc: str) -> property:
    def read(self: "BeamSearch") -> Any:
        return self._state.enqueue(name)

    return property(read, doc=doc)


class BeamSearch:
    """Keeps the beams and finished hypotheses of a batch on the model's device.

        search = BeamSearch(sentences, vocabulary_size, like=source, beams=4, end_tokens=[eos])
        while not search.is_done():
            search.step(model.logits(search.tokens))
            search.reorder_caches(model.caches, position_dim=2)
        best = search.results()[0][0].tokens

    A beam with no continuation is dead: it has pad_token, itself as parent and a score of -inf. The array
    properties are copies. On a GPU they, step, reorder_caches and live_tokens only enqueue work, and can be
    captured in a graph. admit does not wait either. The other methods wait for the stream.

    A live beam's row with a NaN or +inf kills that beam, and this search raises BadDataError once: from that
    step on the CPU and with JAX, and otherwise from the next is_done, results or take. It can go on.
    """

    @with_options("BeamSearchOptions")
    def __init__(
        self,
        sentences: int,
        vocabulary_size: int,
        *,
        like: SupportsDLPack,
        **options: "Unpack[_native.BeamSearchOptions]",
    ) -> None:
        """`like` is any array of the kind and on the device that the logits will have."""
        self._state = _State(like, sentences, vocabulary_size, options)

    @with_options("BatchOptions")
    def reset(self, **options: "Unpack[_native.BatchOptions]") -> None:
        """Starts again in the same memory. Each list is empty, or has an entry for each sentence."""
        self._state.call("reset", options)

    @with_options("SentenceOptions")
    def admit(self, slot: int, **options: "Unpack[_native.SentenceOptions]") -> None:
        """Starts one sentence afresh, while the others go on. Its result is the one it would have alone."""
        self._state.call("admit", slot, options)

    @with_options("StepOptions")
    def step(self, logits: SupportsDLPack, **options: "Unpack[_native.StepOptions]") -> None:
        """Takes the logits for `tokens`: [m, beams, vocabulary] or [m * beams, vocabulary].

        m is the number of sentences, or of `slots`. An array with an entry for each beam is shaped likewise.
        """
        self._state.enqueue("step", logits, options)

    @with_options("ReorderOptions")
    def reorder_caches(
        self,
        caches: SupportsDLPack | Iterable[Any],
        position_dim: int,
        **options: "Unpack[_native.ReorderOptions]",
    ) -> None:
        """Gives each beam its parent's cache, in place. Call it once after each step.

        Only the positions in which a beam differs from its parent move. A call that is skipped, or repeated
        on the same caches, is bad data.

        Args:
            caches: Arrays of any dtypes, shapes and strides, in lists or tuples nested in any way. The first
                axis of each is m * beams.
            position_dim: The axis in which the model has written position offset + t before step t. If a
                cache has fewer positions than that, all of them move.
        """
        self._state.enqueue("reorder_caches", caches, position_dim, options)

    def live_tokens(self, length: int | None = None) -> LiveTokens:
        """The first `length` tokens of each live beam, and how many can no longer change.

        A sentence that is done has its best hypothesis as beam 0. By default `length` is max_length.
        """
        return LiveTokens(*self._state.call("live_tokens", length))

    def is_done(self) -> bool:
        return bool(self._state.call("is_done"))

    def results(self) -> list[list[Hypothesis]]:
        """Each sentence's hypotheses so far, best first: at most n_best, and none if every beam died."""
        return [[Hypothesis(*fields) for fields in found] for found in self._state.call("results", False)]

    def take(self, slot: int) -> list[Hypothesis]:
        """results()[slot], which raises only for that sentence's bad data."""
        return [Hypothesis(*fields) for fields in self._state.call("take", slot)]

    tokens = _array_property("tokens", "[sentences, beams]: the model's next input.")
    parents = _array_property("parents", "[sentences, beams]: the beam that each continues.")
    parent_rows = _array_property(
        "parent_rows", "[sentences * beams]: the row of the model's cache that each beam continues."
    )
    scores = _array_property("scores", "[sentences, beams]: the beams' log-probabilities, best first.")
    step_counts = _array_property("step_counts", "[sentences]: the steps that each took before it was done.")
    done_flags = _array_property("done_flags", "[sentences]: 1 if done, else 0.")
    all_done_flag = _array_property("all_done_flag", "[1]: is_done() on the device, with no wait.")
    status = _array_property("status", "[sentences]: the FaultKind that each has met since its start.")
