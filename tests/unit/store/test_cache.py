"""The cache, when others use it at the same moment."""

from sdkpack.store import cache


def test_losing_the_race_to_mark_a_new_cache_is_no_error(tmp_path, monkeypatch):
    def another_comes_first(path, content):
        path.write_bytes(content)
        raise PermissionError(13, "Access denied")

    monkeypatch.setattr(cache, "replace_file", another_comes_first)
    assert cache.Cache(tmp_path).scratch.is_dir()
    assert (tmp_path / "format").read_text() == "1\n"
