"""Translator.submit: futures under threads and asyncio, streaming and cancelling."""

import asyncio
import concurrent.futures
import contextlib
import threading

import kbest
import pytest
from processes import run_python
from shouting_model import PIECES, write_tokenizer
from tiny_bart import ENDLESS, LONG, make_weights, write_folder

TEXTS = [f"Text {number}.  It has {{part}} two.\n\tAnd a line." for number in range(40)]
EXPECTED = [text.upper().replace("{PART}", "{part}") for text in TEXTS]


@pytest.fixture(scope="module")
def long_folder(tmp_path_factory):
    return write_tokenizer(write_folder(tmp_path_factory.mktemp("long"), make_weights(LONG, len(PIECES))))


@pytest.fixture
def slow(long_folder, where):
    """It has room for one sentence, so a second one ends only if the first has really stopped."""
    return kbest.Translator(long_folder, device=where, max_batch_rows=1)


def test_threads_share_a_translator_with_a_short_queue(shouting_folder, where):
    translator = kbest.Translator(
        shouting_folder, device=where, compute_type="float32", max_queued_requests=2
    )
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        futures = list(pool.map(translator.submit, TEXTS))
    assert len(list(concurrent.futures.as_completed(futures, timeout=100))) == len(TEXTS)
    assert [future.result().text for future in futures] == EXPECTED


def test_a_future_ends_with_nobody_waiting(shouter):
    called = threading.Event()
    shouter.submit("a car", glossary=kbest.Glossary({"car": "VAN"})).add_done_callback(lambda _: called.set())
    assert called.wait(100)


def test_asyncio(shouter):
    async def main():
        results = await asyncio.gather(*(shouter.submit(text) for text in TEXTS))
        return [one.text for one in results], [piece async for piece in shouter.submit(TEXTS[0])]

    texts, pieces = asyncio.run(main())
    assert (texts, "".join(pieces)) == (EXPECTED, EXPECTED[0])


@pytest.mark.parametrize("text", ["", "one\n\ud800\n é § three. Four <b>five</b>.\n", "a car. A car. No."])
@pytest.mark.parametrize("beams", [1, 4])
def test_the_pieces_make_the_result(shouter, text, beams):
    future = shouter.submit(text, beams=beams, glossary=kbest.Glossary({"car": "VAN"}))
    assert "".join(future) == future.result().text == "".join(future)


def test_a_sentence_streams_before_it_ends_and_stops_when_cancelled(slow):
    future = slow.submit("word", **ENDLESS | {"beams": 1})
    pieces = iter(future)
    assert next(pieces) and not future.done()
    assert future.cancel() and future.cancelled()
    assert list(pieces) == []


def test_cancelling_frees_the_model(slow):
    future = slow.submit("One. Two.", **ENDLESS)
    with pytest.raises(TimeoutError):
        future.result(timeout=0.05)
    assert future.cancel()
    assert concurrent.futures.wait([future], timeout=100).done == {future}
    with pytest.raises(concurrent.futures.CancelledError):
        future.result()
    later = slow.submit("word", max_length=3)
    assert later.result(timeout=100).hypotheses
    assert not later.cancel()


@pytest.mark.parametrize("streams", [False, True])
def test_a_timeout_of_asyncio_cancels_it(slow, streams):
    future = slow.submit("word {a}", **ENDLESS)

    async def main():
        async with asyncio.timeout(0.05):
            return [piece async for piece in future] if streams else await future

    with pytest.raises(TimeoutError):
        asyncio.run(main())
    assert future.cancelled()


@pytest.mark.processes
def test_ctrl_c_a_fork_and_the_exit(long_folder):
    run_python(f"""
import os, signal, sys, threading, kbest
signal.alarm(100)
signal.signal(signal.SIGINT, signal.default_int_handler)
translator = kbest.Translator({str(long_folder)!r}, device="cpu")
threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    sys.exit(translator.translate(["word"], **{ENDLESS}))
except KeyboardInterrupt:
    pass

running = translator.submit("word", **{ENDLESS})
if os.fork() == 0:
    signal.alarm(100)
    assert "only in the parent" in str(running.exception())
    assert translator.submit("word", max_length=3).result().hypotheses
    os._exit(0)
assert os.wait()[1] == 0 and not running.done()
assert not {{"numpy", "torch", "transformers"}} & sys.modules.keys()
""")


def test_a_callback_that_raises_stops_no_other_future(long_folder):
    def interrupt(_):
        raise asyncio.CancelledError

    translator = kbest.Translator(long_folder, device="cpu", max_batch_rows=1)
    first = translator.submit("a", beams=1, min_length=200, max_length=200)
    with contextlib.suppress(asyncio.CancelledError):  # if it has ended already
        first.add_done_callback(interrupt)
    assert translator.submit("b", beams=1, max_length=3).result(60).hypotheses
