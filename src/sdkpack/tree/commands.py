"""What `verify` and `explain` print of one tree, in every front end."""

from argparse import Namespace

from sdkpack.base.console import say, say_json, say_table
from sdkpack.base.errors import IntegrityError, some
from sdkpack.tree.explain import explain
from sdkpack.tree.verify import Verdict


def report_verdict(verdict: Verdict, path: object, as_json: bool) -> int:
    if as_json:
        say_json(
            {
                "path": path,
                "ok": verdict.ok,
                "checked": verdict.checked,
                "problems": verdict.problems,
                "only_there": verdict.only_there,
                "leftovers": verdict.leftovers,
            }
        )
        return 0 if verdict.ok else IntegrityError.exit_status
    say_table(("only in the vendor's install", name) for name in verdict.only_there)
    if verdict.leftovers:
        say(f"Left by other programs, and not checked: {some(verdict.leftovers, 3)}")
    if verdict.ok:
        say(f"{path}: all {verdict.checked} entries are as they should be")
    else:
        say_table((problem.state, problem.path, problem.detail) for problem in verdict.problems)
        say(f"{path}: problems with {len(verdict.problems)}, of {verdict.checked} entries")
    return 0 if verdict.ok else IntegrityError.exit_status


def explain_command(options: Namespace) -> int:
    found = explain(options.file)
    if options.json:
        say_json(found)
        return 0
    entry = found.file
    part = found.component
    source = found.input
    rows = {
        "link": found.link and f"{found.link.path} -> {found.link.target}",
        "file": entry.path,
        "leads to": entry.target,
        "tree": f"{found.tree}: {found.title}",
        "component": f"{part.name} ({part.package} {part.version})",
        "sha256": entry.sha256,
        "from": f"{source.filename}{'' if source.pinned else ' (unpinned)'}"
        if source
        else "made by sdkpack",
        "  sha256": source and source.sha256,
        "  origin": source and source.origin,
        "  member": entry.member,
        "edit": source and (entry.edit or "none"),
        "licence": " ".join([part.license, *found.license_files]),
        "on disk": f"CHANGED: {found.change}" if found.change else "as packaged",
    }
    say_table((name, value) for name, value in rows.items() if value)
    return 0
