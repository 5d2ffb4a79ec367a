from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from cnnlab.data import row_cache


def fill(keys, computed, fail_at=None):
    def compute(positions):
        for position in positions:
            if keys[position] == fail_at:
                raise KeyboardInterrupt
            computed.append(keys[position])
            yield [np.full(3, int(keys[position]), np.uint8)]

    (stored,), rows = row_cache.RowCache(Path(), [np.dtype(("u1", 3))]).fill(keys, compute)
    return stored[rows, 0].tolist()


def test_only_new_keys_are_computed():
    computed = []
    assert fill(["1", "2", "1"], computed) == [1, 2, 1]
    assert fill(["3", "2"], computed) == [3, 2]
    assert computed == ["1", "2", "3"]


@pytest.mark.parametrize(("seconds", "redone"), [(-1, ["3"]), (99, ["2", "3"])])
def test_an_interruption_loses_only_what_was_not_committed(monkeypatch, seconds, redone):
    monkeypatch.setattr(row_cache, "_SECONDS_BETWEEN_COMMITS", seconds)
    fill(["1"], [])
    with pytest.raises(KeyboardInterrupt):
        fill(["1", "2", "3"], [], fail_at="3")
    computed = []
    assert fill(["3", "1", "2"], computed) == [3, 1, 2] and sorted(computed) == redone


def test_two_runs_share_the_work():
    keys, computed = [str(n) for n in range(200)], []
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda _: fill(keys, computed), range(2)))
    assert results == [list(range(200))] * 2 and len(computed) == 200


def test_a_damaged_cache_is_rebuilt():
    fill(["1", "2"], [])
    Path("0.bin").write_bytes(b"x")
    assert fill(["1", "2"], []) == [1, 2]
