"""`inspect` and `verify`."""

from argparse import Namespace
from collections import defaultdict

from sdkpack import api
from sdkpack.base.console import say, say_json, say_table
from sdkpack.base.files import human_size
from sdkpack.cli.common import settings_of
from sdkpack.installer.commands import repair_command
from sdkpack.tree.commands import report_verdict


def _printable(name: str) -> str:
    return name if name.isprintable() else ascii(name)


def inspect_command(options: Namespace) -> int:
    found = api.inspect(options.path, settings_of(options))
    if options.json:
        say_json(found)
        return 0
    total = human_size(sum(member.size for member in found.members))
    say(f"{found.path}: {found.container}, {len(found.members)} members, {total}")
    say_table(((name, _printable(value)) for name, value in found.facts.items()), indent="  ")
    say()
    if options.files:
        say_table((m.kind, m.size, _printable(m.path)) for m in found.members)
        return 0
    sizes = defaultdict(list)
    for member in found.members:
        sizes["/".join(member.path.split("/")[:2])].append(member.size)
    say_table((_printable(name), len(s), human_size(sum(s))) for name, s in sorted(sizes.items()))
    return 0


def verify_command(options: Namespace) -> int:
    if options.repair:
        return repair_command(options)
    verdict = api.verify(options.path, options.against, options.volumes)
    return report_verdict(verdict, options.path, options.json)
