"""How a release's facts and its downloads are put into words."""

from collections.abc import Mapping, Sequence

from sdkpack.base.files import human_size
from sdkpack.base.paths import is_windows
from sdkpack.model import Blob

_OF_DRIVERS = ("driver", "windows_driver", "oldest_driver")
_ONLY_FOR_PROGRAMS = ("host_compiler_component",)


def driver_text(paired: str, oldest: str) -> str:
    if paired and oldest:
        return f"{oldest} or newer; {paired} for every feature"
    return f"{paired or oldest} or newer" if paired or oldest else ""


def fact_fields(facts: Mapping[str, str], platform: str) -> list[tuple[str, str]]:
    """The driver first."""
    paired = facts.get("windows_driver" if is_windows(platform) else "driver", "")
    fields = [("driver", driver_text(paired, facts.get("oldest_driver", "")))]
    for name, text in facts.items():
        if name not in (*_OF_DRIVERS, *_ONLY_FOR_PROGRAMS):
            fields.append((name.replace("_", " "), text))
    return fields


def size_of(blobs: Sequence[Blob]) -> str:
    total = sum(blob.size or 0 for blob in blobs)
    if all(blob.size for blob in blobs):
        return human_size(total)
    return f"more than {human_size(total)}" if total else "size not known"
