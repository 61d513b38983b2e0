"""The settings and the reporter that every command runs with."""

import logging
import sys
import threading
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sdkpack.api import ContainerOptions, Reporter, Settings, load_settings
from sdkpack.base.console import tell
from sdkpack.base.files import human_size
from sdkpack.model import Advance

_SETTINGS = (
    "cache",
    "offline",
    "mirrors",
    "ca_file",
    "meta",
    "recipes",
    "jobs",
    "retries",
    "timeout",
    "executor",
    "engine",
)
_LINE_EVERY_S = 10


logging.basicConfig(format="warning: %(message)s", level=logging.CRITICAL)
logging.getLogger("sdkpack").setLevel(logging.WARNING)


def settings_of(options: Namespace) -> Settings:
    return load_settings(
        options.config, **{name: getattr(options, name, None) for name in _SETTINGS}
    )


def container_options(options: Namespace) -> ContainerOptions:
    return ContainerOptions(env=options.env, gpus=options.gpus, interactive=options.interactive)


class ConsoleReporter(Reporter):
    """A progress bar on a terminal; elsewhere, a plain line now and then."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._bar: Any = None

    def note(self, text: str) -> None:
        with self._lock:
            if self._bar is not None:
                self._bar.clear()
            tell(text)

    def warn(self, text: str) -> None:
        self.note(f"warning: {text}")

    @contextmanager
    def progress(self, label: str, total: int | None) -> Iterator[Advance]:
        if total == 0 or not sys.stderr.isatty():
            yield self._lines(label, total)
            return
        from tqdm import tqdm

        with tqdm(desc=label, total=total, unit="B", unit_scale=True, leave=False) as bar:

            def advance(size: int) -> None:
                with self._lock:
                    bar.update(size)

            outer = self._bar
            self._bar = bar
            try:
                yield advance
            finally:
                self._bar = outer

    def _lines(self, label: str, total: int | None) -> Advance:
        done = 0
        last = time.monotonic()

        def advance(size: int) -> None:
            nonlocal done, last
            with self._lock:
                done += size
                if time.monotonic() - last >= _LINE_EVERY_S:
                    last = time.monotonic()
                    tell(
                        f"{label}: {human_size(done)}"
                        + (f" of {human_size(total)}" if total else "")
                    )

        return advance
