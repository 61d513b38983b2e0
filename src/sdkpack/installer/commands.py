"""A prefix's commands, shared by every front end."""

import shlex
from argparse import Namespace
from pathlib import Path

from sdkpack.base.console import Parser, say, say_json, say_table, say_wrapped, tell
from sdkpack.base.errors import UsageError, some
from sdkpack.base.files import human_size
from sdkpack.installer import lifecycle
from sdkpack.installer.bundle import Bundle, open_bundle, verify_bundle
from sdkpack.installer.extract import TREE_FOLDER, extract
from sdkpack.installer.handover import hand_over_if_newer
from sdkpack.installer.install import install
from sdkpack.installer.listing import BundleListing
from sdkpack.installer.options import add_prefix_arguments
from sdkpack.installer.signatures import RequiredSigners, Vet, read_signers
from sdkpack.installer.status_text import say_status
from sdkpack.installer.survey import signers_of
from sdkpack.tree.channel import CHANNEL_FOLDER
from sdkpack.tree.commands import report_verdict


def _report(outcome: lifecycle.Outcome, options: Namespace) -> int:
    dry_run = getattr(options, "dry_run", False)
    for warning in outcome.warnings:
        tell(f"warning: {warning}")
    if options.json:
        say_json(vars(outcome) | {"dry_run": dry_run})
        return 0
    opening = f"{outcome.action}{' (dry run)' if dry_run else ''}: "
    state = f"{outcome.description}, generation {outcome.generation}"
    if not outcome.changed:
        say(f"{opening}nothing changed; {outcome.prefix} already has {state}")
    elif outcome.action in ("prune", "uninstall"):
        numbers = ", ".join(map(str, outcome.removed)) or "none"
        verb = "to remove" if dry_run else "removed"
        say(f"{opening}generations {verb} from {outcome.prefix}: {numbers}")
    else:
        say(f"{opening}{outcome.prefix}/current {'would be' if dry_run else 'is now'} {state}")
    if not options.quiet:
        _say_details(outcome, options.verbose, dry_run)
    return 0


def _say_details(outcome: lifecycle.Outcome, verbose: bool, dry_run: bool) -> None:
    say_table(sorted(outcome.removed_descriptions.items()), "  ")
    if changes := [str(change) for change in outcome.changes]:
        listed = ", ".join(changes) if verbose else some(changes)
        say_wrapped(listed, f"  Changes from generation {outcome.previous}: ")
    if outcome.written_bytes or outcome.shared_files:
        say(f"  {human_size(outcome.written_bytes)} new, {outcome.shared_files} files shared")
        if outcome.host_libraries:
            say_wrapped(", ".join(outcome.host_libraries), "  The host supplies: ")
        if not dry_run:
            say(f'  Activate: eval "$({shlex.quote(f"{outcome.prefix}/bin/sdkctl")} env)"')


def _list(bundle: Bundle, options: Namespace) -> None:
    listing = BundleListing.of(bundle)
    if options.json:
        say_json({"volumes": bundle.header.volumes} | listing.document())
    else:
        say("\n".join(listing.lines(options.verbose)))


def _required_signers(options: Namespace) -> Vet | None:
    """Those of the command line and those of the prefix, if it names one."""
    kept = signers_of(Path(options.prefix)) if options.prefix else None
    added = read_signers(Path(options.require_signer)) if options.require_signer else None
    return RequiredSigners(kept, added) if added or kept else None


def _as_bundle_arguments(options: Namespace) -> list[str]:
    arguments = []
    for name in ("prefix", "require_signer", "extract"):
        if value := getattr(options, name):
            arguments.append(f"--{name.replace('_', '-')}={value}")
    for name in ("components", "volumes"):
        arguments += [f"--{name}={value}" for value in getattr(options, name)]
    for name in ("list", "repair", "allow_older", "dry_run", "json", "debug", "verbose", "quiet"):
        if getattr(options, name, False):
            arguments.append(f"--{name.replace('_', '-')}")
    return arguments


def install_command(options: Namespace) -> int:
    file = Path(options.file)
    if vet := _required_signers(options):
        hand_over_if_newer(file, vet, _as_bundle_arguments(options))
    if options.list or options.extract or getattr(options, "verify", False):
        with open_bundle(file, [Path(folder) for folder in options.volumes], vet) as bundle:
            return _look_into(bundle, options)
    if not options.prefix:
        raise UsageError("no prefix is named", "Pass --prefix DIR, or see --help.")
    outcome = install(
        file,
        options.prefix,
        components=options.components,
        volumes=options.volumes,
        require_signer=options.require_signer,
        allow_older=options.allow_older,
        repair=getattr(options, "repair", False),
        dry_run=options.dry_run,
    )
    return _report(outcome, options)


def _look_into(bundle: Bundle, options: Namespace) -> int:
    if getattr(options, "verify", False):
        return report_verdict(verify_bundle(bundle), options.file, options.json)
    if options.list or options.dry_run:
        _list(bundle, options)
        return 0
    folder = Path(options.extract).absolute()
    if options.components:
        tell("warning: --extract writes every component; --components applies to an install")
    extract(bundle, folder)
    channel = None if bundle.is_compact else folder / CHANNEL_FOLDER
    tree = folder / TREE_FOLDER if bundle.is_compact else None
    if options.json:
        say_json({"extracted": folder, "channel": channel, "tree": tree})
    elif channel:
        say(f"Extracted to {folder}; its conda channel is {channel}")
    else:
        say(f"Extracted to {folder}; its tree is {tree}")
        say("  Only a plain bundle, built without --compact, holds a conda channel.")
    return 0


def verify_command(options: Namespace) -> int:
    if options.repair:
        return repair_command(options)
    return report_verdict(lifecycle.verify_prefix(options.path), options.path, options.json)


def repair_command(options: Namespace) -> int:
    """The same as a bundle's `--repair`."""
    parser = Parser()
    add_prefix_arguments("install", parser)
    defaults = vars(parser.parse_args(["--", options.repair]))
    return install_command(
        Namespace(**(defaults | vars(options) | {"prefix": options.path, "repair": True}))
    )


def rollback_command(options: Namespace) -> int:
    return _report(
        lifecycle.rollback(options.prefix, options.steps, to=options.to, dry_run=options.dry_run),
        options,
    )


def prune_command(options: Namespace) -> int:
    return _report(lifecycle.prune(options.prefix, options.keep, dry_run=options.dry_run), options)


def uninstall_command(options: Namespace) -> int:
    return _report(lifecycle.uninstall(options.prefix, dry_run=options.dry_run), options)


def trust_command(options: Namespace) -> int:
    lifecycle.trust(options.prefix, options.key)
    return status_command(options)


def status_command(options: Namespace) -> int:
    status = lifecycle.status(options.prefix)
    for warning in status.warnings:
        tell(f"warning: {warning}")
    if options.json:
        say_json(status)
    else:
        say_status(status, options.verbose)
    return 0
