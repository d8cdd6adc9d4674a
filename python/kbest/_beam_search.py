"""Beam search over a batch of sentences, for any model."""

import threading
from typing import Any, NamedTuple, Unpack

from kbest import _native
from kbest._fields import with_options
from kbest._frameworks import SupportsDLPack, framework_of


class Hypothesis(NamedTuple):
    tokens: list[int]  # with the prefix and the end token, but not the start token or prompt
    score: float  # log_prob over the length penalty
    log_prob: float
    token_scores: list[float]  # what each token added to log_prob
    has_end_token: bool  # False if the maximum length cut it off


class BeamSearch:
    """Keeps the beams and finished hypotheses of a batch on the model's device.

        search = BeamSearch(sentences, vocabulary_size, like=source, beams=4, end_tokens=[eos])
        while not search.is_done():
            search.step(model.logits(search.tokens))
            model.reorder_cache(search.parent_rows)
        best = search.results()[0][0].tokens

    A beam with no continuation is dead: it has pad_token, itself as parent and a score of -inf. The array
    properties are copies. On a GPU they and step only enqueue work, and can be captured in a graph; the other
    methods wait for the stream.

    A live beam's row with a NaN or +inf kills that beam, and this search raises BadDataError once: from that
    step on the CPU and with JAX, and otherwise from the next is_done or results. It can go on after that.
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
        self._framework = framework_of(like)
        self._state = _native.BeamSearch(
            self._framework, self._framework.like(like), sentences, vocabulary_size, options
        )
        self._lock = threading.Lock()

    @property
    def _search(self) -> Any:
        if self._framework.operators() is not _native:
            raise TypeError("BeamSearch: make_fx cannot record a search, whose state lies outside the graph")
        return self._state

    @with_options("BatchOptions")
    def reset(self, **options: "Unpack[_native.BatchOptions]") -> None:
        """Starts again in the same memory. Each list is empty, or has an entry for each sentence."""
        with self._lock:
            self._search.reset(options)

    def step(self, logits: SupportsDLPack, *, status: SupportsDLPack | None = None) -> None:
        """Takes [sentences, beams, vocabulary] or [sentences * beams, vocabulary] logits for `tokens`.

        Args:
            status: [sentences], as in topk. It receives this step's faults, which then raise nowhere.
        """
        with self._lock:
            self._search.step(logits, status)

    def is_done(self) -> bool:
        with self._lock:
            return bool(self._search.is_done())

    def results(self) -> list[list[Hypothesis]]:
        """Each sentence's hypotheses so far, best first: at most n_best, and none if every beam died."""
        with self._lock:
            return [[Hypothesis(*fields) for fields in found] for found in self._search.results()]

    @property
    def tokens(self) -> Any:
        """[sentences, beams]: the model's next input."""
        with self._lock:
            return self._search.tokens()

    @property
    def parents(self) -> Any:
        """[sentences, beams]: the beam that each continues."""
        with self._lock:
            return self._search.parents()

    @property
    def parent_rows(self) -> Any:
        """[sentences * beams]: the row of the model's cache that each beam continues."""
        with self._lock:
            return self._search.parent_rows()

    @property
    def scores(self) -> Any:
        """[sentences, beams]: the beams' log-probabilities, best first."""
        with self._lock:
            return self._search.scores()

    @property
    def step_counts(self) -> Any:
        """[sentences]: the steps that each took before it was done."""
        with self._lock:
            return self._search.step_counts()

    @property
    def done_flags(self) -> Any:
        """[sentences]: 1 if done, else 0."""
        with self._lock:
            return self._search.done_flags()

    @property
    def all_done_flag(self) -> Any:
        """[1]: is_done() on the device, with no wait."""
        with self._lock:
            return self._search.all_done_flag()

    @property
    def status(self) -> Any:
        """[sentences]: the FaultKind that each has met since the last reset."""
        with self._lock:
            return self._search.status()
