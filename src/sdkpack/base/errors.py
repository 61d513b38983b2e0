"""The errors that sdkpack reports. Each says what went wrong and, as a hint, what to do."""

import difflib
import errno
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

# How zstd, zlib, threads and the loader say it.
_NO_MEMORY = re.compile(
    "Allocation error|Unable to create .*context|[Oo]ut of memory|can't start new thread"
    "|failed to map segment"
)
_SHORT_LIST = 12


class SdkpackError(Exception):
    """A job failed for a reason that the user can act on."""

    exit_status = 1

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.message, self.hint)


class UsageError(SdkpackError):
    """The request, or a file that the user typed, makes no sense."""

    exit_status = 2


class IntegrityError(SdkpackError):
    """Bytes are not what a hash, signature or manifest says they are."""

    exit_status = 3


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A question and a space, or nothing if none of the `known` words is near."""
    by_letters = {name.lower().lstrip("-"): name for name in known}
    letters = word.lower().lstrip("-")
    begun = [name for name in by_letters if len(letters) > 2 and name.startswith(letters)]
    nearest = difflib.get_close_matches(letters, by_letters, n=1, cutoff=0.6) or begun
    return f"Did you mean {by_letters[nearest[0]]}? " if nearest else ""


def suggest(word: str, known: Iterable[str]) -> str:
    """A hint that names the nearest of the `known` words. A long list is spared if there is one."""
    choices = list(dict.fromkeys(known))
    guess = did_you_mean(word, choices)
    if guess and len(choices) > _SHORT_LIST:
        return guess.strip()
    return f"{guess}Known: {some(choices, 2 * _SHORT_LIST)}."


def some(names: Iterable[str], limit: int = 8) -> str:
    """The first few names, and how many were left out."""
    listed = list(names)
    rest = f" and {len(listed) - limit} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + rest or "none"


def check_format(found: object, newest: int, origin: object) -> None:
    """Refuse a stored file that has no format version, or one from a later release."""
    if not isinstance(found, int) or isinstance(found, bool) or found < 1:
        raise UsageError(
            f"{origin}: the field `format` is missing or is not a positive whole number",
            f"Files of this kind have format {newest}.",
        )
    if found > newest:
        raise SdkpackError(
            f"{origin} has format {found}, but this sdkpack reads formats up to {newest}",
            "It comes from a newer release. Upgrade sdkpack.",
        )


@contextmanager
def errors_about(name: object) -> Iterator[None]:
    """Put the input's name before errors that arise from reading it."""
    try:
        yield
    except SdkpackError as error:
        raise type(error)(f"{name}: {error.message}", error.hint) from error


def is_out_of_memory(error: BaseException | None) -> bool:
    """Also if that led to `error`: a reader may have taken it for damage."""
    while error is not None:
        if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
            return True
        if not isinstance(error, SdkpackError | OSError) and _NO_MEMORY.search(str(error)):
            return True
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    return False


def as_failure(error: Exception) -> SdkpackError:
    """What to tell the user of any error."""
    if is_out_of_memory(error):
        return SdkpackError(
            "this process ran out of memory, or may start no more threads",
            "The files are not at fault. Raise the limit (`ulimit -v`, `ulimit -u`, or the job's "
            "memory) to 1 GiB or more, or give a build fewer --jobs, then run again.",
        )
    if isinstance(error, SdkpackError):
        return error
    if isinstance(error, OSError):
        where = f"{error.filename}: " if error.filename else ""
        return SdkpackError(f"{where}{error.strerror or error}", "Put that right and run again.")
    return SdkpackError(
        f"unexpected {type(error).__name__}: {error}",
        "This is a bug in sdkpack. Please report it, with the output of --debug.",
    )
