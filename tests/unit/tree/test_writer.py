"""The writer that every tree goes through."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st
from support.strategies import PATHS

from sdkpack.base.paths import clean_path, follow
from sdkpack.model import SdkpackError
from sdkpack.tree.writer import TreeWriter


@given(st.lists(st.tuples(PATHS, st.none() | PATHS), max_size=6))
def test_the_writer_keeps_everything_inside_and_follow_agrees_with_the_kernel(entries):
    with tempfile.TemporaryDirectory() as folder, suppress(SdkpackError):
        root, links = Path(folder).resolve() / "root", {}
        writer = TreeWriter(root)
        try:
            for path, target in entries:
                if target is None:
                    with writer.file(path, 0o644, 0):
                        pass
                else:
                    writer.link(path, target)
                    links[clean_path(path)] = target
            writer.finish()
        finally:
            assert os.listdir(folder) == ["root"]
        for link in links:
            if (root / link).exists():
                assert (root / link).resolve() == root / follow(link, links)


@given(st.lists(st.sampled_from(["a", "b"]), min_size=1, max_size=4))
def test_the_writer_takes_a_file_and_a_link_that_stay_inside(folders):
    path = "/".join([*folders, "file"])
    with tempfile.TemporaryDirectory() as folder:
        writer = TreeWriter(Path(folder, "root"))
        with writer.file(path, 0o644, 4) as stream:
            stream.write(b"text")
        writer.link("other/link", f"../{path}")
        writer.finish()
        assert (writer.root / "other/link").read_bytes() == b"text"
    assert follow("other/link", {"other/link": f"../{path}"}) == path
