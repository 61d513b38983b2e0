"""Reading ELF files as they stream past."""

import re

from hypothesis import given
from hypothesis import strategies as st
from support import standins
from support.programs import run
from support.strategies import EDITS, edited, pieces

from sdkpack.stages.layout.elf import ElfProbe


def probe(content, size):
    elf = ElfProbe()
    for piece in pieces(content, size):
        elf.feed(piece)
    return elf.result()


@given(EDITS, st.integers(50, 5000))
def test_the_elf_probe_survives_damage_at_any_chunk_size(edits, size):
    content = edited(standins.library("libx.so.1"), edits)
    assert probe(content, size) == probe(content, len(content))


def test_the_elf_probe_agrees_with_readelf_on_a_large_library(tmp_path):
    source = (
        "#include <math.h>\nconst char a[50<<20]={1}; char b[30<<20]={1}; "
        "double f(double x){return exp(x);}"
    )
    run(
        "gcc",
        "-xc",
        "-",
        "-shared",
        "-fPIC",
        "-Wl,-soname,libbig.so.3",
        "-lm",
        "-o",
        tmp_path / "l",
        input=source,
    )
    told = run("readelf", "-dV", tmp_path / "l").stdout
    elf = probe((tmp_path / "l").read_bytes(), 1 << 20)
    assert (elf.soname, list(elf.needed)) == ("libbig.so.3", re.findall(r"NEEDED.*\[(.*)\]", told))
    assert elf.glibc == max(
        re.findall(r"GLIBC_([\d.]+)", told), key=lambda v: list(map(int, v.split(".")))
    )
