"""`completion`: for bash and zsh, from the parser and the tables as they are now."""

import argparse
import re
from typing import get_args

from sdkpack import api, plugins
from sdkpack.base.console import say
from sdkpack.catalog.recipes import PROFILES
from sdkpack.cli.parser import COMMANDS, make_parser
from sdkpack.model.lock import Compression
from sdkpack.model.plan import BACKENDS, FOLDERS
from sdkpack.model.platforms import PLATFORMS

_PLAIN = re.compile(r"[\w.-]+")  # so that no word needs quoting
_SCRIPT = """\
_sdkpack() {{
  local word="${{COMP_WORDS[COMP_CWORD]}}" words=''
  case "$word" in
  -*) case "${{COMP_WORDS[1]}}" in
{options}
    esac ;;
  *) case "${{COMP_WORDS[COMP_CWORD - 1]}}" in
{values}
    *) [ "$COMP_CWORD" = 1 ] && words='{commands}' ;;
    esac ;;
  esac
  COMPREPLY=($(compgen -W "$words" -- "$word"))
}}
complete -o default -F _sdkpack sdkpack"""


def completion_command(options: argparse.Namespace) -> int:
    subparsers = next(a for a in make_parser()._actions if a.dest == "command").choices
    assert isinstance(subparsers, dict)
    flags = {
        name: [f for a in p._actions for f in a.option_strings] for name, p in subparsers.items()
    }
    flags["*"] = flags.pop("build")
    releases = api.releases()
    values = {
        "--sdk | show": [name for r in releases for name in (r.alias, r.id)],
        "--platform": PLATFORMS,
        "--components": PROFILES,
        "--format": [n for n in plugins.names("emitters") if n not in (*BACKENDS, FOLDERS)],
        "--compression": get_args(Compression),
        "--executor": ["auto", *plugins.names("executors")],
    }
    cases = (
        "\n".join(
            f"    {key}) words='{' '.join(filter(_PLAIN.fullmatch, dict.fromkeys(words)))}' ;;"
            for key, words in table.items()
        )
        for table in (flags, values)
    )
    if options.shell == "zsh":
        say("autoload -U +X bashcompinit && bashcompinit")
    say(_SCRIPT.format(options=next(cases), values=next(cases), commands=" ".join(COMMANDS)))
    return 0
