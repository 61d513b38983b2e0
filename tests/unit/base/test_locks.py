"""The lock that processes and hosts share."""

import errno
import fcntl
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import standins
from support.programs import run

from sdkpack.base.locks import locked, try_lock


@pytest.mark.parametrize("failure", [None, errno.ENOLCK, errno.ENOSYS])
def test_the_lock_excludes_with_and_without_flock(tmp_path, monkeypatch, failure):
    def unsupported(*_):
        raise OSError(failure, "no locks here")

    if failure:
        monkeypatch.setattr(fcntl, "flock", unsupported)
    counter = tmp_path / "counter"
    counter.write_text("0")

    def count(_):
        with locked(tmp_path / "lock"):
            counter.write_text(str(int(counter.read_text()) + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, range(40)))
    assert counter.read_text() == "40" and os.listdir(tmp_path) == ["counter"]
    if failure:
        gone = run(sys.executable, "-c", "import os; print(os.getpid())").stdout.strip()
        standins.write_folder(
            tmp_path, {f"lock.d/{gone}@{os.uname().nodename}": b"", "far.d/1@elsewhere": b""}
        )
        count(0)
        assert try_lock(tmp_path / "far") is None
