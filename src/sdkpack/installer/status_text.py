"""`status` for people. Unless it is asked for all, it fits a screen."""

from sdkpack.base.console import say, say_table
from sdkpack.base.errors import some
from sdkpack.installer.lifecycle import Status
from sdkpack.installer.record import Event
from sdkpack.installer.signed import CheckedSignature
from sdkpack.installer.summary import changes_between

_GENERATIONS_SHOWN = 5
_EVENTS_SHOWN = 6
_CHANGES_SHOWN = 2


def say_status(status: Status, verbose: bool) -> None:
    current = status.current
    name = status.descriptions[current.number] if current else "nothing is installed"
    say(f"{status.prefix}: {name}")
    say(f"A signature is {'required' if status.requires_signer else 'not required'}.")
    events = status.history if verbose else status.history[-_EVENTS_SHOWN:]
    for row in status.signatures:
        if current and row.generation == current.number and not any(_made(e, row) for e in events):
            say(f"Generation {row.generation} was {_signed_by(row)}.")
    _say_generations(status, verbose)
    say(f"History{_left_out(len(events), len(status.history))}:")
    _say_events(status, events, verbose)


def _left_out(shown: int, total: int) -> str:
    return f" ({shown} of {total}; -v shows all)" if shown < total else ""


def _say_generations(status: Status, verbose: bool) -> None:
    newest = status.generations[: None if verbose else _GENERATIONS_SHOWN]
    shown = [item for item in status.generations if item in newest or item is status.current]
    say(f"Generations{_left_out(len(shown), len(status.generations))}:")
    rows = (
        (
            "*" if item is status.current else "",
            item.number,
            item.origin[:12],
            status.descriptions[item.number],
            f"chosen: {', '.join(item.components)}" if item.components else "",
        )
        for item in shown
    )
    say_table(rows, "  ")


def _say_events(status: Status, events: list[Event], verbose: bool) -> None:
    steps = [f"{event.before or '-'} -> {event.after or '-'}" for event in events]
    action_width = max((len(event.action) for event in events), default=0)
    step_width = max(map(len, steps), default=0)
    for event, step in zip(events, steps, strict=True):
        opening = f"{event.time}  {event.action:<{action_width}}  {step:<{step_width}}"
        say(f"  {opening}  {_what_it_did(status, event, verbose)}".rstrip())
        for row in status.signatures:
            if _made(event, row):
                say(f"    {_signed_by(row)}")


def _what_it_did(status: Status, event: Event, verbose: bool) -> str:
    before = status.builds.get(event.before or 0)
    after = status.builds.get(event.after or 0)
    if before and after and (changes := changes_between(before, after)):
        return some(map(str, changes), len(changes) if verbose else _CHANGES_SHOWN)
    return status.descriptions.get(event.after or event.before or 0, "")


def _made(event: Event, row: CheckedSignature) -> bool:
    is_install = event.action != "rollback"
    return is_install and (event.after, event.time) == (row.generation, row.installed)


def _signed_by(row: CheckedSignature) -> str:
    later = f", as checked on {row.checked[:10]}" if row.checked != row.installed else ""
    return f"signed by {row.signer}{later}"
