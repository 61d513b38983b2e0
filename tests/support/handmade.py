"""A library and a runfile that Python writes alone, so that the quick tier needs no program."""

import hashlib
import struct

_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SEGMENT = struct.Struct("<IIQQQQQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_LOAD, _DYNAMIC, _GNU_STACK = 1, 2, 0x6474E551
_NEEDED, _HASH, _STRTAB, _SYMTAB, _STRSZ, _SYMENT, _SONAME = 1, 4, 5, 6, 10, 11, 14
_GLOBAL_FUNCTION = 0x12
_RETURN_42 = b"\xb8\x2a\x00\x00\x00\xc3\x00\x00"


def library(soname, needed="libc.so.6"):
    """For x86-64, with the function `answer`. It loads, but has no sections for a linker."""
    strings = f"\0answer\0{needed}\0GLIBC_2.2.5\0{soname}\0".encode()
    hashes = struct.pack("<6I", 1, 2, 1, 0, 0, 0)  # one bucket, which holds the one symbol
    code_at = _HEADER.size + 3 * _SEGMENT.size
    symbols = bytes(_SYMBOL.size) + _SYMBOL.pack(1, _GLOBAL_FUNCTION, 0, 1, code_at, 6)
    symbols_at = code_at + len(_RETURN_42)
    hashes_at = symbols_at + len(symbols)
    dynamic_at = hashes_at + len(hashes)
    dynamic_size = 8 * 16
    tags = {
        _NEEDED: strings.index(needed.encode()),
        _SONAME: len(strings) - len(soname) - 1,
        _HASH: hashes_at,
        _SYMTAB: symbols_at,
        _SYMENT: _SYMBOL.size,
        _STRTAB: dynamic_at + dynamic_size,
        _STRSZ: len(strings),
        0: 0,
    }
    dynamic = b"".join(struct.pack("<qQ", *tag) for tag in tags.items())
    body = _RETURN_42 + symbols + hashes + dynamic + strings
    size = code_at + len(body)
    identity = b"\x7fELF\x02\x01\x01"
    return b"".join(
        [
            _HEADER.pack(identity, 3, 62, 1, 0, 64, 0, 0, 64, _SEGMENT.size, 3, 0, 0, 0),
            _SEGMENT.pack(_LOAD, 7, 0, 0, 0, size, size, 4096),
            _SEGMENT.pack(_DYNAMIC, 6, dynamic_at, dynamic_at, 0, dynamic_size, dynamic_size, 8),
            _SEGMENT.pack(_GNU_STACK, 6, 0, 0, 0, 0, 0, 16),
            body,
        ]
    )


def runfile(payload, checksum):
    """With the variables of a makeself 2.4 header, at about its length. It cannot be run."""
    digest = hashlib.new({"MD5": "md5", "SHA": "sha256"}[checksum], payload).hexdigest()
    lines = [
        "#!/bin/sh",
        "# In the form of Makeself 2.4.5",
        f'{checksum}="{digest}"',
        'label="Stand-in"',
        f'filesizes="{len(payload)}"',
        f'totalsize="{len(payload)}"',
        'skip="700"',
        "exit 1",
    ]
    lines += ["# the script would be here"] * (700 - len(lines))
    return "".join(f"{line}\n" for line in lines).encode() + payload
