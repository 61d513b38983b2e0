"""Is the tree whole? Vendor layouts drift, so what the recipe expects is checked, not assumed."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from sdkpack.base.errors import some
from sdkpack.base.paths import follow
from sdkpack.base.patterns import matches
from sdkpack.model import Component, Lock, Reporter, SdkpackError
from sdkpack.model.layout import BASE, PathFile
from sdkpack.stages.layout.builder import RECIPE_HINT, TreeBuilder

_ROOT = "\0"  # stands for the tree's root while paths are expanded


def present_components(
    lock: Lock, tree: TreeBuilder, outline: Iterable[str], reporter: Reporter
) -> list[Component]:
    """The lock's components that the inputs really hold. Refuses a gap that matters."""
    held = {BASE, *tree.components()}
    held |= {component.name for component in lock.components if component.may_be_empty}
    present = [component for component in lock.components if component.name in held]
    needed = {need for component in present for need in component.needs}
    absent = [component for component in lock.components if component.name not in held]
    if vital := [c.name for c in absent if c.essential or (c.name in needed and c.required)]:
        hint = RECIPE_HINT
        if not any(component.essential for component in absent):
            users = [c.name for c in present if not set(c.needs).isdisjoint(vital)]
            hint = (
                f"{some(users)} cannot work without it. To build the rest, pass "
                f"--without {','.join(vital)}. {RECIPE_HINT}"
            )
        raise SdkpackError(
            f"the inputs hold no file of {some(vital)}. Found there: {some(sorted(outline), 40)}",
            hint,
        )
    if notable := [c.name for c in absent if not c.optional or c.name in needed]:
        reporter.warn(f"the inputs hold no file of {some(notable, 40)}; building without")
    return present


def unmet_needs(components: Sequence[Component]) -> set[str]:
    """What these components need, and the inputs hold nothing of."""
    return {need for c in components for need in c.needs} - {c.name for c in components}


def check_edits(lock: Lock, tree: TreeBuilder, reporter: Reporter) -> None:
    """An edit that changes nothing is mistyped, or the vendor's file has moved on."""
    edited = [entry for entry in tree.entries.values() if entry.edit]
    for edit in lock.layout.edits:
        applied = any(edit.why in e.edit and matches(e.path, edit.files) for e in edited)
        if edit.expected and not applied:
            reporter.warn(
                f'the recipe\'s edit "{edit.why}" changed nothing: '
                f"no text file at {some(edit.files)} has its pattern"
            )


def _lacks(lock: Lock, tree: TreeBuilder, component: Component, glob: str) -> bool:
    if not component.development and matches(glob, lock.layout.development):
        return False
    if lock.for_windows:
        return not any(matches(path.lower(), (glob.lower(),)) for path in tree.entries)
    return glob not in tree.entries and not any(matches(path, (glob,)) for path in tree.entries)


def check_required(lock: Lock, tree: TreeBuilder, component: Component) -> None:
    """Also refuses an expected file that is there, but not where its consumers look."""
    for glob in (*component.required, *component.expected):
        if not _lacks(lock, tree, component, glob):
            continue
        own = sorted(p for p, e in tree.entries.items() if e.component == component.name)
        name = (posixpath.basename(glob),)
        namesakes = sorted(p for p in tree.entries if matches(posixpath.basename(p), name))
        # Tools such as Nsight have private copies, which say nothing of this component.
        if glob in component.required or not set(namesakes).isdisjoint(own):
            found = some(namesakes or own, 12)
            raise SdkpackError(
                f"{component.name} lacks the required file {glob}. Found: {found}", RECIPE_HINT
            )


def check_expected(
    lock: Lock, tree: TreeBuilder, components: Sequence[Component], reporter: Reporter
) -> None:
    lacking = defaultdict(list)
    for component in components:
        for glob, consequence in component.expected.items():
            if _lacks(lock, tree, component, glob):
                lacking[consequence].append(glob)
    for consequence, globs in lacking.items():
        reporter.warn(f"the tree lacks {some(globs, 40)}: {consequence}")


def check_companion(lock: Lock, tree: TreeBuilder, component: Component) -> None:
    """Refuses one that links to another generation of a library that the tree has."""
    if not component.companion:
        return
    for path, elf in tree.elves.items():
        folder = posixpath.dirname(path)
        is_its_own = tree.entries[path].component == component.name
        if not is_its_own or folder not in lock.layout.library_folders:
            continue
        for name in elf.needed:
            ours = f"{folder}/{name.partition('.so')[0]}.so" in tree.entries
            if ours and f"{folder}/{name}" not in tree.entries:
                raise SdkpackError(
                    f"{component.name} {component.version} needs {name}, which is from another "
                    f"release than {lock.sdk} {lock.version}",
                    f"Choose another version with --with {component.name}=VERSION.",
                )


def check_path_file(tree: TreeBuilder, rule: PathFile, content: bytes) -> None:
    variables = rule.variables | {rule.own_folder: f"{_ROOT}/{posixpath.dirname(rule.path)}"}
    links = tree.links
    folders = tree.folders()
    text = content.decode(errors="replace").replace(_ROOT, "")
    for name, value in re.findall(r"(?m)^[ \t]*(\w+)[ \t]*(?:\+=|=\+|\?=|=)(.*)$", text):
        expanded = _expanded(value.strip(), variables)
        variables.setdefault(name, expanded)
        for path in re.findall(_ROOT + r'([^\s":]*)', expanded):
            if "$(" in path or matches(path, rule.optional):
                continue
            if (end := follow(path, links)) not in tree.entries and end not in folders:
                raise SdkpackError(
                    f"{rule.path} sets {name} to {end or path}, which the tree lacks", RECIPE_HINT
                )


def _expanded(value: str, variables: Mapping[str, str]) -> str:
    # Cut short, so that variables which double each other cannot fill the memory.
    return re.sub(r"\$\((\w+)\)", lambda found: variables.get(found[1], found[0]), value[:4096])[
        :4096
    ]
