"""conda-forge's Python, made to work from any folder.

conda writes an environment's path into some files. Here the text files work it out for
themselves, and the binaries stay as they are.
"""

import json
import re
from collections.abc import Mapping
from contextlib import closing

from sdkpack.archives import within_limits
from sdkpack.base.paths import clean_path
from sdkpack.base.patterns import matches
from sdkpack.model import Blob, Entry, IntegrityError, Member
from sdkpack.model.application import APP, PYTHON, site_packages
from sdkpack.stages.layout.application.files import ApplicationWriter
from sdkpack.stages.layout.input_files import InputFile
from sdkpack.stages.layout.reader import text_of
from sdkpack.tree.manifest import LICENSE_FOLDER, InstalledPackage
from sdkpack.tree.writer import normal_mode

_PLACEHOLDER = re.compile(rb"/[\w./-]*?_placehold[\w]*")
_LICENSES = ("info/licenses/**", "share/licenses/**")
# The libraries' own programs would come before the host's on PATH. Bytecode is made anew.
_KEPT = ("bin/{python,pydoc,idle}*", "{include,lib,ssl}/**", "share/zoneinfo/**")
_LEFT_OUT = (
    "**/__pycache__/**",
    "**/*.orig",
    "bin/python3.1",
    "lib/python3.1",
    "lib/terminfo",
    "lib/**/{tcl,tk,itcl,tdbc}Config.sh",
)
_RELOCATED = ("bin/*", "lib/pkgconfig/*.pc", "lib/python3.*/_sysconfigdata*.py")
_REAL_PREFIX = b'prefix_real=$(dirname -- "$(dirname -- "$(readlink -f -- "$0")")")'
_MARK = b"@PREFIX@"
_SYSCONFIG_ENDING = b"""

def _relocate():
    import os

    prefix = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    quoted = prefix
    if not all(character.isalnum() or character in "/._-+" for character in prefix):
        quoted = "'" + prefix.replace("'", "'\\\\''") + "'"
    for name, value in build_time_vars.items():
        if isinstance(value, str):
            is_command_line = " " in value
            build_time_vars[name] = value.replace("@PREFIX@", quoted if is_command_line else prefix)


_relocate()
"""
_START_MODULE = "_sdkpack_start"
_START = '''\
"""Sets what this Python and its packages cannot find by themselves. Written by sdkpack."""

import os
import sys


def _start(flags):
    # OpenSSL looks where conda-forge built it. The host's certificates include the site's own.
    if "SSL_CERT_FILE" not in os.environ:
        hosts = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt")
        found = [path for path in (*hosts, "/etc/ssl/ca-bundle.pem") if os.path.exists(path)]
        os.environ["SSL_CERT_FILE"] = found[0] if found else f"{sys.base_prefix}/ssl/cacert.pem"
    root = os.path.dirname(sys.base_prefix)
    for variable, flag in flags.items():
        option, _, value = flag.partition("=")
        given = os.environ.get(variable, "")
        if option not in given:
            value = value.replace("{root}", root)
            value = f'"{value}"' if " " in value else value
            os.environ[variable] = f"{given} {option}={value}".strip()


'''


def add_python_package(blob: Blob, file: InputFile, writer: ApplicationWriter) -> InstalledPackage:
    index: dict[str, str] = {}
    owner = blob.filename.rsplit("-", 2)[0].strip("_")
    with closing(within_limits(file.open_members())) as members:
        for member in members:
            name = clean_path(member.path)
            entry = Entry(
                f"{APP}/{name}",
                PYTHON,
                mode=normal_mode(member.mode),
                size=member.size,
                blob=blob.filename,
                member=name,
            )
            if name == "info/index.json":
                index = json.loads(text_of(member))
            elif member.kind == "file" and matches(name, _LICENSES):
                path = f"{LICENSE_FOLDER}/{PYTHON}/{owner}/{name.split('/', 2)[2]}"
                text = Entry(path, PYTHON, size=member.size, blob=blob.filename, member=name)
                writer.add(text, member.content)
            elif matches(name, _KEPT) and not matches(name, _LEFT_OUT):
                _add(member, entry, writer)
    if "name" not in index:
        raise IntegrityError("it is not a conda package", "Check its table.")
    return InstalledPackage(
        index["name"], index["version"], index.get("license", ""), blob.filename
    )


def _add(member: Member, entry: Entry, writer: ApplicationWriter) -> None:
    if member.kind == "link":
        link = Entry(
            entry.path,
            PYTHON,
            "link",
            0o777,
            target=member.target,
            blob=entry.blob,
            member=entry.member,
        )
        writer.tree.add_link(link)
    elif member.kind != "file":
        return
    elif not matches(entry.member, _RELOCATED) or re.fullmatch(r"bin/python3\.\d+", entry.member):
        writer.add(entry, member.content)
    else:
        _add_relocated(entry, text_of(member), writer)


def _add_relocated(entry: Entry, text: bytes, writer: ApplicationWriter) -> None:
    first_line, _, rest = text.partition(b"\n")
    why = "its prefix is worked out from its own place"
    if not _PLACEHOLDER.search(text):
        writer.add_text(entry, text)
    elif first_line.startswith(b"#!") and b"python" in first_line:
        writer.add_script(entry, rest)
    elif entry.path.endswith(".pc"):
        writer.add_text(entry, _PLACEHOLDER.sub(b"${pcfiledir}/../..", text), why)
    elif entry.path.endswith(".py"):
        writer.add_text(entry, _PLACEHOLDER.sub(_MARK, text) + _SYSCONFIG_ENDING, why)
    else:
        # python-config. Its own way to this variable fails on a path with a space.
        text = re.sub(rb"(?m)^prefix_real=.*", _REAL_PREFIX, text)
        writer.add_text(entry, _PLACEHOLDER.sub(b"${prefix_real}", text), why)


def add_start_hook(python: str, flags: Mapping[str, str], writer: ApplicationWriter) -> None:
    folder = site_packages(python)
    code = f"{_START}_start({dict(flags)!a})\n"
    writer.add_text(Entry(f"{folder}/{_START_MODULE}.py", PYTHON), code.encode())
    writer.add_text(
        Entry(f"{folder}/{_START_MODULE}.pth", PYTHON), f"import {_START_MODULE}\n".encode()
    )
