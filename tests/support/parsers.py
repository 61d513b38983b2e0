"""Our own parsers as targets for damaged input: each takes bytes, and may raise only SdkpackError.

Checksums over a header are made right again, or damage would never reach what lies behind them.
"""

import io
import re
import struct
import zlib
from contextlib import closing, suppress
from pathlib import Path

from sdkpack import api
from sdkpack.extractors.bcj2 import decode_bcj2
from sdkpack.extractors.deb import DebExtractor
from sdkpack.extractors.makeself_header import parse_header
from sdkpack.extractors.msi import MsiExtractor
from sdkpack.extractors.rpm import RpmExtractor
from sdkpack.extractors.sevenzip_decode import decode_block
from sdkpack.extractors.sevenzip_index import MAGIC, read_index
from sdkpack.installer.extents import ExtentTable
from sdkpack.installer.volumes import HEADER_BYTES, header_hash
from sdkpack.model import SdkpackError
from sdkpack.model.chunk_index import read_chunk_index
from sdkpack.model.lock import read_lock
from sdkpack.stages.layout.ascend.filelist import parse_filelist
from sdkpack.stages.layout.nvidia_manifests import parse_vendor_list
from sdkpack.tree.manifest import parse_manifest
from support import cann, compact, standins, windows
from support.programs import run
from support.system_packages import make_deb, make_rpm

STORED = Path(__file__).parents[1] / "stored/1"
COMPACT = STORED.with_name("compact-0.2")
_FILES = {"opt/a": b"\xe8\x01\x02\x03\x00 text" * 9, "opt/b": standins.Link("a"), "opt/c": b""}


def _makeself(content, _):
    for payload in parse_header(content, len(content)).payloads:
        assert payload.offset + payload.size <= len(content)


def _sevenzip(content, path):
    at, content = content.find(MAGIC), bytearray(content)
    if 0 <= at <= len(content) - 32:
        start, size = struct.unpack_from("<QQ", content, at + 12)
        struct.pack_into("<I", content, at + 28, zlib.crc32(content[at + 32 + start :][:size]))
        struct.pack_into("<I", content, at + 8, zlib.crc32(content[at + 12 : at + 32]))
    path.write_bytes(content)
    for block in read_index(path).blocks:
        for _ in decode_block(path, block):
            pass


def _bcj2(content, _):
    main, calls, jumps, coded = (content[start::4] for start in range(4))
    whole = b"".join(decode_bcj2([main], [calls], [jumps], [coded]))
    single = [bytes([byte]) for byte in main]
    assert whole == b"".join(decode_bcj2(single, [calls], [jumps], [coded]))


def _members_of(extractor):
    def read(content, path):
        path.write_bytes(content)
        with closing(extractor.members(path, lambda _: None)) as members:
            for member in members:
                assert sum(map(len, member.content)) == member.size

    return read


def _filelist(content, _):
    found = parse_filelist(content, {"TARGET_ENV": "x86_64-linux"})
    for row in found.rows if found else ():
        assert ".." not in row.destination.split("/") and not row.destination.startswith("/")


def _vendor_list(content, _):
    for syntax in ("nvidia-runfile", "nvidia-nvi"):
        for listed in parse_vendor_list(syntax, "a/b.xml", content).files:
            re.compile(listed.regex)
            assert ".." not in listed.to.split("/") and not listed.to.startswith("/")


_VENDOR_LIST = rb"""<package name="a"><buildPath>./builds/a/</buildPath>
<file dir="bin/">lib/.*\.so</file><pcfile subdir="/stubs/">a-1.2.pc</pcfile>
<phases><standard phase="copyFiles"><copyFile target="bin\a.exe"/></standard></phases></package>"""


def _lock(content, path):
    path.write_bytes(content)
    lock = read_lock(path)
    path.write_bytes(lock.to_bytes())
    assert read_lock(path) == lock
    api.plan(api.Request(lock=path), api.Settings())


def _manifest(content, _):
    manifest = parse_manifest(content, "it")
    assert parse_manifest(manifest.to_bytes(), "it").files == manifest.files


def _bundle(content, path):
    script, stream = content[:HEADER_BYTES], content[HEADER_BYTES:]
    if sizes := re.search(rb"(?ms)^runtime_size=(\d{1,9})$.*^index_size=(\d{1,9})$", script):
        index = standins.sha256(stream[int(sizes[1]) :][: int(sizes[2])]).encode()
        script = re.sub(rb"(?m)(?<=^index_sha256=)\w{64}$", index, script)
    script = re.sub(rb"(?m)(?<=^body_sha256=)\w{64}$", standins.sha256(stream).encode(), script)
    path.write_bytes(
        re.sub(rb"[0-9a-f]{64}", header_hash(script).encode(), script, count=1) + stream
    )
    api.verify(path)
    api.inspect(path)


def _extents(content, path):
    """A table that is accepted must also be carried out: it may read only what is there."""
    try:
        table = ExtentTable(io.BytesIO(content), compact.FILES)
    except ValueError:
        return
    made = compact.make_files(table, path.with_name("files-made"))
    assert all(len(made[entry.path]) <= entry.size for entry in compact.FILES if entry.path in made)


def _chunk_index(content, path):
    path.write_bytes(compact.sealed(content[:-32]))
    text = (COMPACT / "old.manifest.json").read_bytes()
    for entry, offset, _ in read_chunk_index(
        path, parse_manifest(text, "it"), standins.sha256(text)
    ):
        assert offset < entry.size


def _sevenzip_sample(path):
    folder = standins.write_folder(path.with_name("files"), _FILES)
    run("7zz", "a", "-t7z", "-snl", "-mhc=off", *windows.BCJ2, f"{path}.7z", ".", cwd=folder)
    return b"MZ" + Path(f"{path}.7z").read_bytes()


# By name: the parser, and a maker of one sound input.
TARGETS = {
    "makeself": (_makeself, lambda path: standins.make_runfile(path, _FILES).read_bytes()),
    "7z": (_sevenzip, _sevenzip_sample),
    "bcj2": (_bcj2, lambda _: standins.noise(200) + b"\xe8\x0f\x85\xe9\x0f" * 40),
    "filelist": (
        _filelist,
        lambda _: cann.filelist(cann.row("copy", "a", "$(TARGET_ENV)/b", links="c;d")),
    ),
    "deb": (
        _members_of(DebExtractor()),
        lambda path: make_deb(path, "a", _FILES, compression="none").read_bytes(),
    ),
    "rpm": (
        _members_of(RpmExtractor()),
        lambda path: make_rpm(path, _FILES, "w.ufdio").read_bytes(),
    ),
    "msi": (_members_of(MsiExtractor()), lambda _: windows.make_msi({"a/b.dll": b"b" * 99})),
    "vendor-list": (_vendor_list, lambda _: _VENDOR_LIST),
    "lock": (_lock, lambda _: (STORED / "lock.json").read_bytes()),
    "manifest": (_manifest, lambda _: (STORED / "manifest.json").read_bytes()),
    "bundle": (_bundle, lambda _: (STORED / "patch.sh").read_bytes()),
    "extents": (_extents, lambda _: compact.table()),
    "chunk-index": (_chunk_index, lambda _: (COMPACT / "old.chunks").read_bytes()),
}


def feed(name, content, scratch):
    with suppress(SdkpackError):
        TARGETS[name][0](content, scratch)
