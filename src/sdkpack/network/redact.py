"""Keeping passwords and tokens out of messages."""

import re

_USERINFO = re.compile(r"(?i)\b([a-z][a-z0-9+.-]*://)[^\s/]*@")
_QUERY = re.compile(r"(/[^\s?'\"]*)\?[^\s'\")]+")
_PATH_TOKEN = re.compile(r"/t/[^/\s]+/")  # how conda servers carry a token


def redact(text: str) -> str:
    """`text` without the user, password, query or path token of any URL in it."""
    return _PATH_TOKEN.sub("/t/***/", _QUERY.sub(r"\1?***", _USERINFO.sub(r"\1***@", text)))
