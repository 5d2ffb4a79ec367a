"""Work that releases the interpreter, spread over the cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice

CORES = min(16, os.cpu_count() or 1)


def in_parallel[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """An ordered map on threads that, unlike `Executor.map`, holds only a few results at once."""
    items = iter(items)
    with ThreadPoolExecutor(CORES) as pool:
        running: deque[Future[Result]] = deque(pool.submit(work, x) for x in islice(items, 64))
        while running:
            running.extend(pool.submit(work, item) for item in islice(items, 1))
            yield running.popleft().result()
