"""The errors that sdkpack reports. Each says what went wrong and, as a hint, what to do."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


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


def suggest(word: str, known: Iterable[str]) -> str:
    """A hint that names the nearest of the `known` words, and lists them."""
    choices = list(dict.fromkeys(known))
    nearest = difflib.get_close_matches(word, choices, n=1, cutoff=0.5)
    guess = f"Did you mean {nearest[0]}? " if nearest else ""
    return f"{guess}Known: {some(choices, 60)}."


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
