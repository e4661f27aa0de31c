import os

import numpy as np

from fastmargin.io import cache


def test_the_entries_longest_unused_go_first_and_kept_ones_never(tmp_path):
    store = cache.ArrayCache(tmp_path / "private", max_bytes=20_000)
    for age, key in enumerate("abcd"):
        store.put(key, {"values": np.zeros(1000)})
        os.utime(tmp_path / f"private/{key}.fmcache", (age, age))
    store.get("b")
    store.trim(keep=["a"])
    assert [key for key in "abcd" if store.get(key)] == ["a", "b", "d"]
    assert (tmp_path / "private").stat().st_mode & 0o077 == 0


def test_arrays_and_plain_values_come_back_as_they_were(tmp_path):
    turned = np.arange(6, dtype=">f2").reshape(2, 3).T
    values = {"turned": turned, "none": np.empty((0, 3)), "text": "é\n", "flag": True, "blank": ""}
    store = cache.ArrayCache(tmp_path)
    store.put("key", values)
    found = store.get("key")
    assert list(found) == list(values)
    for name, value in values.items():
        np.testing.assert_array_equal(found[name], np.asarray(value), strict=True)


def test_an_entry_with_any_byte_changed_or_lost_is_not_found(tmp_path):
    store, path = cache.ArrayCache(tmp_path), tmp_path / "key.fmcache"
    store.put("key", {"values": np.arange(12, dtype=np.uint8).reshape(3, 4), "none": []})
    data = path.read_bytes()
    for at in range(len(data)):
        for rest in (b"", bytes([data[at] ^ 1]) + data[at + 1 :]):
            path.write_bytes(data[:at] + rest)
            assert store.get("key") is None


def test_a_user_with_no_home_folder_still_gets_a_place(monkeypatch):
    for name in ("FASTMARGIN_CACHE", "XDG_CACHE_HOME", "HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("os.getuid", lambda: 2**31 - 5)  # whom the system does not know
    assert cache.cache_home().is_absolute()
