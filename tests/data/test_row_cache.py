import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from cnnlab.data import pruning, row_cache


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


@pytest.mark.parametrize("chunk", [2, 99])
def test_rows_that_were_overwritten_are_computed_again(monkeypatch, chunk):
    monkeypatch.setattr(row_cache, "_CHUNK", chunk)
    fill(["1", "2"], [])
    Path("0.bin").write_bytes(bytes([1, 1, 1, 0, 0, 0]))
    os.utime("0.bin", (0, 0))  # The test may be quicker than the file system's clock.
    assert fill(["1", "2"], []) == [1, 2]


def test_a_large_cache_is_read_through_only_once_after_a_change(monkeypatch):
    monkeypatch.setattr(row_cache, "_CHUNK", 2)
    fill(["1", "2"], [])
    os.utime("0.bin", (0, 0))
    computed = []
    fill(["1", "2"], computed)
    monkeypatch.delattr(row_cache, "_checksum")
    assert fill(["1", "2"], computed) == [1, 2] and not computed


def test_a_subset_leaves_the_other_rows():
    computed = []
    for keys in (["1", "2", "3"], ["2"], ["1", "2", "3"]):
        fill(keys, computed)
    assert computed == ["1", "2", "3"]


def test_only_entries_of_folders_that_are_long_gone_are_pruned(monkeypatch):
    monkeypatch.setenv("CNNLAB_CACHE", "cache")
    Path("here").mkdir()
    here, long_gone, just_gone = (
        pruning.cache_folder_of(Path(name), "photos") for name in ("here", "long", "just")
    )
    for folder in (here, long_gone):
        os.utime(folder / "source", (0, 0))
    pruning.cache_folder_of(Path("here"), "features")
    assert here.exists() and just_gone.exists() and not long_gone.exists()
    assert pruning.prune(days=0) == 1 and here.exists() and not just_gone.exists()
