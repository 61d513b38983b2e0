"""Each archive of a package is one zstd frame, in whatever order its files come."""

import io
import random
import subprocess
import tarfile
import zipfile

import pytest
from support.programs import need

from sdkpack.model import zstd
from sdkpack.stages.emit.conda.zstd_frames import Frame, SharedCompressor
from sdkpack.stages.emit.tar_writer import TarWriter


def only_frame(packed):
    decoder = zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: 27})
    plain = decoder.decompress(packed)
    assert decoder.eof and not decoder.unused_data
    return plain


def contents(seed):
    """Short periods make zstd use the offsets that a frame starts with: 1, 4 and 8."""
    chance = random.Random(seed)
    for number in range(40):
        period = chance.randbytes(chance.choice([1, 2, 4, 8, 13, 5000, 400_000]))
        size = chance.choice([0, 3, 700, 40_000, 3_000_000])
        name = "long/" * chance.choice([0, 40]) + str(number)
        yield chance.choice("abc"), name, (period * (size // len(period) + 1))[:size]


def packed_in_turns(seed, compression, jobs):
    shared, outputs = SharedCompressor(compression, jobs), {owner: bytearray() for owner in "abc"}
    frames = {owner: Frame(shared, output.extend) for owner, output in outputs.items()}

    def turn_to(owner):
        if shared.turn_to(owner):
            frames[owner].begin_turn()
        return TarWriter(frames[owner].write)

    for owner, name, content in contents(seed):
        turn_to(owner).whole_file(name, content)
    for owner, frame in frames.items():
        turn_to(owner).end()
        frame.end()
    return outputs


@pytest.mark.parametrize(("seed", "compression"), [(0, "fast"), (1, "balanced"), (2, "small")])
def test_turns_give_one_frame_and_the_same_bytes_for_any_jobs(seed, compression):
    outputs = packed_in_turns(seed, compression, jobs=1)
    assert outputs == packed_in_turns(seed, compression, jobs=3)
    for owner, packed in outputs.items():
        plain = only_frame(packed)
        with tarfile.open(fileobj=io.BytesIO(plain)) as archive:
            found = {member.name: archive.extractfile(member).read() for member in archive}
        assert found == {name: content for o, name, content in contents(seed) if o == owner}
        assert subprocess.check_output([need("zstd"), "-dc"], input=packed) == plain


def test_every_member_of_every_package_is_one_frame(cli, local):
    for artifact in cli.json(*local, "--format", "conda")["artifacts"]:
        with zipfile.ZipFile(artifact["path"]) as package:
            _, *archives = package.namelist()
            assert [len(only_frame(package.read(name))) % 512 for name in archives] == [0, 0]
