"""Futures for submitted texts. This is imported on first use, as it would double the time to import kbest."""

import contextlib
import itertools
import os
import threading
from collections.abc import AsyncIterator, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from kbest import _native
from kbest._translation import Translation, make_translation


class TranslationFuture(Future[Translation]):
    """A text from Translator.submit. It is a concurrent.futures.Future, and asyncio can await it too.

    Iterating over it, with `for` or `async for`, gives the text in pieces, each as soon as it cannot change.
    That stops early if it is cancelled.
    """

    def __init__(self, job: Any, translator: object) -> None:
        super().__init__()
        self._job = job
        self._translator = translator  # which owns the tokeniser that the job calls

    def cancel(self) -> bool:
        """Stops the work, even if it has begun. Returns False if it has ended."""
        is_cancelled = super().cancel()
        if is_cancelled:
            self._job.cancel()
        return is_cancelled

    def __await__(self) -> Generator[Any, None, Translation]:
        import asyncio

        return asyncio.wrap_future(self).__await__()

    def __iter__(self) -> Iterator[str]:
        known = 0
        while piece := self._job.settled_text(known):
            known += len(piece.encode())
            yield piece

    async def __aiter__(self) -> AsyncIterator[str]:
        import asyncio

        # The wait lasts as long as the translation, so it must not hold a thread of the loop's own pool.
        pieces, waiter = iter(self), ThreadPoolExecutor(1, "kbest-stream")
        try:
            while piece := await asyncio.wrap_future(waiter.submit(next, pieces, "")):
                yield piece
        except asyncio.CancelledError:
            self.cancel()
            raise
        finally:
            waiter.shutdown(wait=False)


def _conclude(future: TranslationFuture, ended_job: Any) -> None:
    # It stays pending until now, since a future that is running cannot be cancelled.
    if not future.set_running_or_notify_cancel():
        return
    try:
        translation = make_translation(*ended_job.outcome())
    except Exception as error:
        future.set_exception(error)
    else:
        future.set_result(translation)


class _Watcher:
    """One thread waits for all futures and concludes them. It lives only while there are any."""

    def __init__(self) -> None:
        self._start_anew()
        os.register_at_fork(after_in_child=self._leave_to_parent)

    def _leave_to_parent(self) -> None:
        """No thread of a forked child would ever conclude the futures that it inherits."""
        message = (
            "Translator: the text had not ended when this process was forked, and goes on only in the parent"
        )
        for future, _ in self._futures.values():
            Future.__init__(future)  # which drops the parent's callbacks, and a lock that may be held
            future.set_exception(RuntimeError(message))
        self._start_anew()

    def _start_anew(self) -> None:
        self._lock = threading.Lock()
        self._jobs: Any = _native.TextJobSet()
        self._futures: dict[int, tuple[TranslationFuture, Any]] = {}
        self._keys = itertools.count()
        self._is_watching = False

    def watch(self, future: TranslationFuture, job: Any) -> None:
        with self._lock:
            if not self._is_watching:
                threading.Thread(target=self._run, name="kbest-futures", daemon=True).start()
                self._is_watching = True
            key = next(self._keys)
            self._futures[key] = future, job
            self._jobs.add(key, job)

    def _run(self) -> None:
        while True:
            for key in self._jobs.take_ended():
                # A future logs its callbacks' Exceptions. Any other would end this thread, which all need.
                with contextlib.suppress(BaseException):
                    _conclude(*self._futures.pop(key))
            with self._lock:
                if not self._futures:
                    self._is_watching = False
                    return


_watcher = _Watcher()


def make_future(job: Any, translator: object) -> TranslationFuture:
    future = TranslationFuture(job, translator)
    _watcher.watch(future, job)
    return future
