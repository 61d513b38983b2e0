"""Our tar headers, against Python's."""

import tarfile

from hypothesis import given
from hypothesis import strategies as st
from support.strategies import pieces

from sdkpack.extractors.tar import tar_members
from sdkpack.stages.emit.tar_writer import TarWriter
from sdkpack.tree.writer import EPOCH

NAMES = st.text("ab/. é-", min_size=1, max_size=120).filter(lambda name: name.strip("/") == name)


@given(
    st.lists(st.tuples(NAMES, st.binary(max_size=1100)), max_size=5),
    st.sampled_from([tarfile.GNU_FORMAT, tarfile.PAX_FORMAT]),
    st.integers(100, 3000),
)
def test_our_tar_headers_agree_with_tarfile(files, form, size):
    theirs, ours = bytearray(), bytearray()
    for name, content in files:
        info = tarfile.TarInfo(name)
        info.size, info.mtime = len(content), EPOCH
        theirs += info.tobuf(form, "utf-8") + content + bytes(-len(content) % 512)
        TarWriter(ours.extend).whole_file(name, content)
    assert form == tarfile.PAX_FORMAT or ours == theirs
    members = tar_members(pieces(bytes(theirs + bytes(1024)), size))
    assert [(member.path, b"".join(member.content)) for member in members] == files
