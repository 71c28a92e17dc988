"""Batching of iterables, and the type of a batch's indices."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")
Indices = NDArray[np.int64]


def iterate_batches(items: Iterable[T], batch_size: int) -> Iterator[list[T]]:
    """Yield consecutive lists of `batch_size` items. The last list may be shorter."""
    iterator = iter(items)
    while batch := list(islice(iterator, batch_size)):
        yield batch


def select_evenly_spaced(total: int, max_count: int) -> Indices:
    """Return at most `max_count` evenly spaced indices in [0, `total`)."""
    count = min(total, max_count)
    return np.arange(count) * total // count
