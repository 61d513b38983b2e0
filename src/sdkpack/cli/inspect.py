"""`inspect` and `verify`."""

from argparse import Namespace
from collections import defaultdict

from sdkpack import api
from sdkpack.base.console import say, say_first_rows, say_json, say_table
from sdkpack.base.files import human_size
from sdkpack.base.text import printable
from sdkpack.cli.common import settings_of
from sdkpack.cli.comparisons import say_comparison
from sdkpack.installer.commands import repair_command
from sdkpack.tree.commands import report_verdict

_INSTALLERS = ("makeself", "7z")


def _printable(name: str) -> str:
    return name if name.isprintable() else ascii(name)


def inspect_command(options: Namespace) -> int:
    found = api.inspect(
        options.path, settings_of(options), sdk=options.sdk, platform=options.platform
    )
    if options.json:
        say_json(found)
        return 0
    total = human_size(sum(member.size for member in found.members))
    say(f"{found.path}: {found.container}, {len(found.members)} members, {total}")
    say_table(((name, _printable(value)) for name, value in found.facts.items()), indent="  ")
    say()
    if options.files:
        say_table((m.kind, m.size, _printable(m.path)) for m in found.members)
    else:
        _say_folders(found, options.verbose)
    _say_rehearsal(found, options.files)
    return 0


def _say_folders(found: api.Inspection, verbose: bool) -> None:
    sizes = defaultdict(list)
    for member in found.members:
        sizes["/".join(member.path.split("/")[:2])].append(member.size)
    largest_first = sorted(sizes.items(), key=lambda item: -sum(item[1]))
    rows = ((_printable(name), len(own), human_size(sum(own))) for name, own in largest_first)
    say_first_rows(rows, verbose, limit=16)


def _say_rehearsal(found: api.Inspection, every_name: bool) -> None:
    for comparison in found.vendor_manifests:
        say()
        say_comparison(comparison, every_name)
    for warning in found.warnings:
        say(f"A build would warn: {printable(warning)}")
    if found.build_error:
        say(f"A BUILD WOULD FAIL: {printable(found.build_error)}")
    if not found.vendor_manifests and found.container in _INSTALLERS:
        say("\nTo compare an installer with its own manifests, name its release with --sdk.")


def verify_command(options: Namespace) -> int:
    if options.repair:
        return repair_command(options)
    verdict = api.verify(options.path, options.against, options.volumes)
    return report_verdict(verdict, options.path, options.json)
