import os
import time

from hub_cards import cache


def test_a_new_entry_evicts_the_least_recently_used_but_none_of_today(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MAX_CACHE_BYTES", 250_000)
    for name in ("oldest", "old", "recent", "reused"):
        (cache.cache_entry(tmp_path, name) / "data").write_bytes(bytes(100_000))
    (tmp_path / "file").write_bytes(bytes(100_000))
    for name, days in {"oldest": 9, "old": 5, "recent": 2, "reused": 20, "file": 30}.items():
        os.utime(tmp_path / name, (time.time() - days * 86_400,) * 2)
    cache.cache_entry(tmp_path, "reused")
    (cache.cache_entry(tmp_path, "new") / "data").write_bytes(bytes(300_000))
    assert {path.name for path in tmp_path.iterdir()} == {"new", "reused", "recent"}
    cache.cache_entry(tmp_path, "newest")
    assert {path.name for path in tmp_path.iterdir()} == {"newest", "new", "reused"}
