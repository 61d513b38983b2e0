"""The settings and the reporter that every command runs with."""

import logging
import os
import sys
import threading
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sdkpack.api import ContainerOptions, Reporter, Settings, load_settings
from sdkpack.base.console import tell
from sdkpack.base.files import human_size
from sdkpack.model import Advance
from sdkpack.settings import project_file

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
_BAR_WITHOUT_ESTIMATE = "{l_bar}{bar}| {n_fmt}/{total_fmt} [{elapsed}, {rate_fmt}]"


logging.basicConfig(format="warning: %(message)s", level=logging.CRITICAL)
logging.getLogger("sdkpack").setLevel(logging.WARNING)


def settings_of(options: Namespace, of_project: bool = False) -> Settings:
    """A command that works on a project also finds it from a folder below."""
    config = options.config or (project_file() if of_project else None)
    return load_settings(config, **{name: getattr(options, name, None) for name in _SETTINGS})


def container_options(options: Namespace) -> ContainerOptions:
    return ContainerOptions(env=options.env, gpus=options.gpus, interactive=options.interactive)


def shown_path(path: Path) -> str:
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)


def can_estimate(share_done: float, seconds: float) -> bool:
    """The first bytes come while threads start and downloads begin, so their pace misleads."""
    return (share_done >= 0.1 and seconds >= 5) or seconds >= 60


class ConsoleReporter(Reporter):
    """A progress bar on a terminal; elsewhere, a plain line now and then."""

    def __init__(self, options: Namespace) -> None:
        self._is_quiet: bool = options.quiet
        self._lock = threading.RLock()
        self._bar: Any = None

    def note(self, text: str) -> None:
        if not self._is_quiet:
            self._tell(text)

    def _tell(self, text: str) -> None:
        with self._lock:
            if self._bar is not None:
                self._bar.clear()
            tell(text)

    def warn(self, text: str) -> None:
        self._tell(f"warning: {text}")

    @contextmanager
    def progress(self, label: str, total: int | None) -> Iterator[Advance]:
        if self._is_quiet:
            yield lambda _: None
            return
        if total == 0 or not sys.stderr.isatty():
            yield self._lines(label, total)
            return
        from tqdm import tqdm

        started = time.monotonic()
        with tqdm(
            desc=label,
            total=total,
            unit="B",
            unit_scale=True,
            leave=False,
            smoothing=0,
            bar_format=_BAR_WITHOUT_ESTIMATE if total else None,
        ) as bar:

            def advance(size: int) -> None:
                with self._lock:
                    if total and can_estimate(bar.n / total, time.monotonic() - started):
                        bar.bar_format = None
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
