"""Many sentences of many lengths, each of which gets as many tokens as it has."""

import functools
import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from . import BEAMS, TITLES, Plan
from .clock import check_lengths, timed
from .contenders import Peer, Translator, open_ctranslate2, open_translator
from .folders import Folders
from .models import CONFIGS, random_tokens, vocabulary
from .tables import header, ratio, row

SHORTEST, LONGEST = 5, 100
THREADS = 64
# A smaller corpus has fewer lengths, so that the peer's batches of one length stay as large.
_SENTENCES_OF_A_LENGTH = 100
_PEER_SIZES = (16, 32, 64, 128, 256, 512, 1_024)

Sentences = Sequence[list[Any]]


def _sources(count: int) -> list[list[int]]:
    steps = min(max(count // _SENTENCES_OF_A_LENGTH - 1, 1), LONGEST - SHORTEST)
    lengths = [SHORTEST + (LONGEST - SHORTEST) * (i % (steps + 1)) // steps for i in range(count)]
    random.Random(0).shuffle(lengths)
    tokens = random_tokens(CONFIGS["marian"](), count, LONGEST, seed=0).tolist()
    return [some[:length] for some, length in zip(tokens, lengths, strict=True)]


def _in_one_call(translator: Translator, sources: Sentences) -> Sentences:
    lengths = list(map(len, sources))
    found = translator.translate_tokens(sources, beams=BEAMS, min_lengths=lengths, max_lengths=lengths)
    return [hypotheses[0].tokens for hypotheses in found]


def _in_batches(translator: Translator, sources: Sentences) -> Sentences:
    starts = range(0, len(sources), THREADS)
    return [tokens for at in starts for tokens in _in_one_call(translator, sources[at : at + THREADS])]


def _singly(translator: Translator, sources: Sentences) -> Sentences:
    """Each thread waits for its sentence before it submits the next."""
    found: list[list[Any]] = [[]] * len(sources)
    waiting = enumerate(sources)

    def serve(_: int) -> None:
        for i, source in waiting:
            job = translator.submit_tokens(
                source, beams=BEAMS, min_length=len(source), max_length=len(source)
            )
            found[i] = job.result()[0].tokens

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(serve, range(THREADS)))
    return found


def _in_peer(peer: Peer, size: int, sources: Sentences) -> Sentences:
    """Its lengths are options of a call. All calls are queued at once, so that it never waits for Python."""
    results = []
    for length, group in itertools.groupby(sources, len):
        lengths = {"min_decoding_length": length, "max_decoding_length": length}
        results += peer.translate_batch(
            list(group), beam_size=BEAMS, max_batch_size=size, asynchronous=True, **lengths
        )
    return [result.result().hypotheses[0] for result in results]


def _rate(title: str, translate: Callable[[Sentences], Sentences], sources: Sentences, plan: Plan) -> float:
    run = timed(lambda: translate(sources), plan)
    check_lengths(title, run.lengths, list(map(len, sources)))
    return len(sources) / run.seconds


def _time_peer(peer: Peer, ordered: Sentences, plan: Plan) -> tuple[int, float]:
    """Its best size of a batch, which is chosen on the sentences of one length, and its rate at that size."""
    length = len(ordered[len(ordered) // 4])
    sample = [source for source in ordered if len(source) == length]

    def rate(size: int, sources: Sentences) -> float:
        return _rate(TITLES["ctranslate2"], functools.partial(_in_peer, peer, size), sources, plan)

    largest = max(len(list(group)) for _, group in itertools.groupby(ordered, len))
    sizes = [size for size in _PEER_SIZES if size < largest] + [largest]
    rate(largest, sample)  # which warms it up
    best = max(sizes, key=lambda size: rate(size, sample))
    return best, rate(best, ordered)


def run(device: str, plan: Plan, folders: Folders) -> Iterator[str]:
    sources = _sources(plan.corpus_size)
    ordered = sorted(sources, key=len)
    yield header(f"{len(sources)} sentences", "Type", "Sentences a second", "Ratio", "To")
    for kind in plan.types:
        theirs = None
        if plan.has_peer and (
            peer := open_ctranslate2(folders.converted("marian"), device, kind, plan.threads)
        ):
            pieces = vocabulary(CONFIGS["marian"]())
            size, theirs = _time_peer(peer, [[pieces[token] for token in one] for one in ordered], plan)
            yield row(f"CTranslate2, in batches of up to {size} of one length", kind, theirs, None, None)
        if "translator" not in plan.contenders:
            continue
        translator = open_translator(folders.model("marian"), device, kind, plan.threads)
        title = TITLES["translator"]
        _in_one_call(translator, sources[: len(sources) // 20 + 1])  # which warms it up
        whole = _rate(title, functools.partial(_in_one_call, translator), sources, plan)
        yield row(f"{title}, in one call", kind, whole, ratio(whole, theirs), TITLES["ctranslate2"])
        batched = _rate(title, functools.partial(_in_batches, translator), ordered, plan)
        yield row(
            f"{title}, sorted into batches of {THREADS}",
            kind,
            batched,
            ratio(batched, theirs),
            TITLES["ctranslate2"],
        )
        singly = _rate(title, functools.partial(_singly, translator), sources, plan)
        yield row(
            f"{title}, singly from {THREADS} threads",
            kind,
            singly,
            ratio(singly, batched),
            f"batches of {THREADS}",
        )
