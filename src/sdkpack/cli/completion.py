"""`completion`: for bash and zsh, from the parser and the tables as they are now."""

import re
from argparse import Namespace
from collections.abc import Iterable
from typing import get_args

import shtab

from sdkpack import api, plugins
from sdkpack.base.console import say
from sdkpack.catalog.recipes import PROFILES
from sdkpack.cli.parser import make_completion_parser
from sdkpack.model.lock import Compression
from sdkpack.model.plan import BACKENDS, FOLDERS
from sdkpack.model.platforms import PLATFORMS

_PLAIN = re.compile(r"[\w.-]+")  # so that no word needs quoting
# Where shtab has nothing to offer, files are offered.
_ENDINGS = {
    "bash": """\
_sdkpack() { _shtab_sdkpack; }
complete -o default -F _sdkpack sdkpack""",
    "zsh": """\
_sdkpack() {
  local insert=$compstate[insert]
  _shtab_sdkpack "$@"
  if (( ! compstate[nmatches] )); then
    compstate[insert]=$insert
    _files
  fi
}
_shtab_sdkpack_register() {
  if (( $+functions[compdef] )); then
    compdef _sdkpack sdkpack
    add-zsh-hook -d precmd _shtab_sdkpack_register
  fi
}
_shtab_sdkpack_register""",
}


def completion_command(options: Namespace) -> int:
    releases = [name for release in api.releases() for name in (release.alias, release.id)]
    offered: dict[str, Iterable[str]] = {
        "sdk": releases,
        "platform": PLATFORMS,
        "components": PROFILES,
        "format": [name for name in plugins.names("emitters") if name not in (*BACKENDS, FOLDERS)],
        "compression": get_args(Compression),
        "executor": ["auto", *plugins.names("executors")],
    }
    choices = {
        argument: [word for word in dict.fromkeys(words) if _PLAIN.fullmatch(word)]
        for argument, words in offered.items()
    }
    say(shtab.complete(make_completion_parser(choices), options.shell))
    say(_ENDINGS[options.shell])
    return 0
