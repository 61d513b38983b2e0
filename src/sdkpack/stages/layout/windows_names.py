"""The names that a tree for Windows may have."""

import re

from sdkpack.base.errors import some
from sdkpack.model import SdkpackError

# Of Windows' 260, the rest is for the folder that the tree is put in.
MAX_PATH_CHARACTERS = 200
_DEVICE = re.compile(r"(?i)(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\..*)?")
_PROGRAMS = (".exe", ".bat", ".cmd", ".com")


def windows_mode(path: str) -> int:
    """What Windows itself reports, so that a tree verifies there."""
    return 0o755 if path.lower().endswith(_PROGRAMS) else 0o644


class WindowsNames:
    def __init__(self) -> None:
        self.problems: list[str] = []
        self._spellings: dict[str, str] = {}

    def spelling(self, path: str) -> str | None:
        """`path` in the letter case that it, or its folders, first had. None if it is refused."""
        names = path.split("/")
        if len(path) > MAX_PATH_CHARACTERS:
            self.problems.append(f"{path} is longer than {MAX_PATH_CHARACTERS} characters")
        elif any(map(_DEVICE.fullmatch, names)):
            self.problems.append(f"{path} has the name of a device")
        elif re.search(r'[<>:"|?*]|[. ](/|\Z)', path):
            self.problems.append(f'{path} has one of <>:"|?*, or ends a name in a dot or space')
        else:
            spelt = ""
            for name in names:
                spelt += f"/{name}" if spelt else name
                spelt = self._spellings.setdefault(spelt.lower(), spelt)
            return spelt
        return None

    def check(self) -> None:
        if self.problems:
            raise SdkpackError(
                f"Windows cannot hold these files: {some(self.problems, 20)}",
                "Leave out their component with --without, or the files in the recipe.",
            )
