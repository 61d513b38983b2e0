"""Which names a tree may hold."""

import os
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.strategies import PATHS

from sdkpack.base.paths import clean_path
from sdkpack.model import SdkpackError


@given(st.text() | PATHS)
def test_a_clean_path_stays_inside(name):
    with suppress(SdkpackError):
        cleaned = clean_path(name)
        assert os.path.normpath(f"/top/{cleaned}") == f"/top/{cleaned}".rstrip("/")
        assert clean_path(cleaned) == cleaned


@given(PATHS | st.text("ab é./", max_size=12))
def test_only_a_path_that_is_absolute_or_climbs_is_refused(name):
    if name.startswith("/") or ".." in name.split("/"):
        with pytest.raises(SdkpackError, match="unsafe path"):
            clean_path(name)
    else:
        assert (clean_path(name) or ".") == os.path.normpath(name)
