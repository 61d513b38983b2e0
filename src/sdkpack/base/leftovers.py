"""What programs and systems leave in folders by themselves. It is never ours, and never a fault."""

import re

_FOLDERS = (
    r"__pycache__|lost\+found|\.snapshots?|\.zfs|@eaDir|\.AppleDouble|__MACOSX|\.Trash(?:es|-\d+)"
    r"|\.Spotlight-V100|\.fseventsd|\.TemporaryItems|System Volume Information|\$RECYCLE\.BIN"
)
_FILES = (
    r"\.DS_Store|\._.*|Thumbs\.db|desktop\.ini|\.directory|.*:Zone\.Identifier"
    r"|\.nfs[0-9a-f.]+|\.fuse_hidden[0-9a-f]+|\.__smb[0-9a-f]+|a?quota\.(?:user|group)"
    r"|.*~|\..*\.sw[a-p]|#.*#|\.#.*"
)
_NAME = re.compile(f"{_FOLDERS}|{_FILES}", re.IGNORECASE)


def is_leftover(path: str) -> bool:
    """`path` is relative, with slashes."""
    return any(map(_NAME.fullmatch, path.split("/")))
