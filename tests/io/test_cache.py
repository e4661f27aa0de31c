import os

import numpy as np

from fastmargin.io import cache


def test_the_entries_longest_unused_go_first_and_kept_ones_never(tmp_path, monkeypatch):
    store = cache.ArrayCache(tmp_path / "private")
    for age, key in enumerate("abcd"):
        store.put(key, {"values": np.zeros(1000)})
        os.utime(tmp_path / f"private/{key}.fmcache", (age, age))
    store.get("b")
    monkeypatch.setattr(cache, "MAX_BYTES", 20_000)
    store.trim(keep=["a"])
    assert [key for key in "abcd" if store.get(key)] == ["a", "b", "d"]
    assert (tmp_path / "private").stat().st_mode & 0o077 == 0
