"""Reading text as editors save it."""

import codecs

import pytest

from sdkpack.base.errors import UsageError
from sdkpack.base.text import decode

TEXT = "# caf\u00e9\nformat = 1\n"


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_every_unicode_encoding_and_line_end_gives_the_same_text(mark, encoding, line_end):
    assert decode((mark + TEXT.replace("\n", line_end)).encode(encoding), "file") == TEXT


@pytest.mark.parametrize("mark", [b"", codecs.BOM_UTF8])
def test_another_encoding_is_refused_with_the_line(mark):
    with pytest.raises(UsageError, match="file: line 3 is not UTF-8"):
        decode(mark + b"a\nb\n\xe9\n", "file")
