"""A build's bundle: getting the runtime that it carries."""

import zlib
from collections.abc import Sequence
from pathlib import Path

from sdkpack.api.site import Site
from sdkpack.base.errors import some
from sdkpack.base.files import hash_file
from sdkpack.model import Blob, IntegrityError, SdkpackError, UsageError
from sdkpack.model.emitters import Runtime
from sdkpack.stages.emit.bundle import runtime
from sdkpack.stages.fetch import fetch
from sdkpack.store.cache import Cached


class NoRuntimeError(SdkpackError):
    """No bundle can be made here, though the other formats can."""


def fetch_runtime(blobs: Sequence[Blob], platform: str, site: Site) -> dict[str, Cached]:
    if not blobs:
        raise NoRuntimeError(
            f"no table pins a Python for {platform}",
            "Add one to a site table, python/VERSION.toml; see docs/bundles.md.",
        )
    names = some(f"{blob.channel}/{blob.filename}" for blob in blobs)
    hint = (
        f"Get the conda packages {names} and pass them to `sdkpack import`, or name a mirror of "
        "the channel in .condarc."
    )
    if why := site.reach.why_unavailable(blobs):
        raise NoRuntimeError(f"its Python is out of reach: {why}", hint)
    try:
        return fetch(blobs, site.cache, site.settings, site.reporter)
    except (IntegrityError, UsageError):
        raise
    except SdkpackError as error:
        raise NoRuntimeError(error.message, hint) from error


def prepare_runtime(blobs: Sequence[Blob], platform: str, site: Site) -> Runtime:
    fetched = fetch_runtime(blobs, platform, site)
    files = [fetched[blob.input] for blob in blobs]
    rules = hash_file(Path(runtime.__file__))
    key = f"runtime {rules} {zlib.ZLIB_RUNTIME_VERSION} {[file.sha256 for file in files]}"
    # Trimming and compressing take seconds, so the result is kept.
    if (part := site.cache.read_memo(key)) is None:
        part = runtime.python_part([file.path for file in files], site.settings.jobs)
        site.cache.write_memo(key, part)
    return Runtime([(file.path, file.sha256) for file in files], part)
