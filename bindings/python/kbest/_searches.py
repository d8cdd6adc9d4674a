"""The searches that exist, by number. A graph can hold a number but no object."""

import itertools
import os
import weakref
from typing import Any

# From a random start, so that a graph from another process names no search of this one.
_numbers = itertools.count(int.from_bytes(os.urandom(7)))
_searches: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def add(search: Any) -> int:
    number = next(_numbers)
    _searches[number] = search
    return number


def find(number: int) -> Any:
    search = _searches.get(number)
    if search is None:
        raise ValueError("BeamSearch: this graph was traced with a search that no longer exists")
    return search
