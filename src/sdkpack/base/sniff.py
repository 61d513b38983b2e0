"""What a file is, as far as its first bytes tell: for saying what came in place of another."""

import re

from sdkpack.base.text import printable, redact

HEAD_BYTES = 4096
_SIGNS = (
    (rb"version https://git-lfs", "a Git LFS pointer, not the file that it points to"),
    (rb"/annex/objects/", "a git-annex pointer, not the file that it points to"),
    (rb"(?i:\s*<(!doctype html|html|head|body))", "a web page"),
    (rb"-----BEGIN SSH SIGNATURE", "a signature"),
    (rb"#![^\n]*\r\n", "a script whose line ends became CRLF, as a copy in text mode leaves it"),
    (rb"#!", "a script"),
    (rb"\x1f\x8b", "gzip data"),
    (rb"\xfd7zXZ\0", "xz data"),
    (rb"\x28\xb5\x2f\xfd", "zstd data"),
    (rb"BZh[1-9]", "bzip2 data"),
    (rb"PK\x03\x04", "a zip archive"),
    (rb"7z\xbc\xaf", "a 7z archive"),
    (rb"hsqs", "a squashfs image"),
    (rb"!<arch>\ndebian", "a Debian package"),
    (rb"\xed\xab\xee\xdb", "an RPM package"),
    (rb"\x7fELF", "a Linux program or library"),
    (rb"MZ", "a Windows program"),
    (rb"%PDF-", "a PDF document"),
    (rb"\0\x05\x16\x07", "a file of macOS attributes"),
    (rb"(?s:.{257}ustar)", "a tar archive"),
    (rb"\0+\Z", "all zeros, as an unfinished copy is"),
)


def looks_like(head: bytes) -> str:
    """Words that follow "it is"; none if the bytes tell nothing."""
    if not head:
        return "empty"
    head = head[:HEAD_BYTES].removeprefix(b"\xef\xbb\xbf")
    for pattern, what in _SIGNS:
        if re.match(pattern, head):
            return what
    if re.fullmatch(rb"[\t\r\n -~]+", head):
        kind = {b"{": "JSON", b"<": "XML"}.get(head.lstrip()[:1], "text")
        # Servers say why they refuse in these fields. Other text might hold a secret.
        said = re.search(rb'(?i)(?:<(?:code|message)>|"(?:error|message)": *")([^<"]{1,100})', head)
        return f'{kind} that says "{redact(printable(said[1].decode()))}"' if said else kind
    return ""


def instead(head: bytes) -> str:
    """The end of a message about a file that is not the expected one."""
    what = looks_like(head)
    return f"; by its first bytes it is {what}" if what else ""
