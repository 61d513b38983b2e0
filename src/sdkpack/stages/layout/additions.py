"""What sdkpack adds to the vendor's files: licences, links, texts, activation."""

import hashlib
import posixpath
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from sdkpack.base.paths import parents
from sdkpack.base.patterns import matches
from sdkpack.model import Blob, Component, Entry, Lock, read_span
from sdkpack.model.layout import BASE, Farm
from sdkpack.stages.layout.builder import TreeBuilder
from sdkpack.stages.layout.router import relative
from sdkpack.tree.activation import SHELLS, windows
from sdkpack.tree.activation.variables import modulefile, modulefile_path
from sdkpack.tree.manifest import CARRIED_FOLDER, LICENSE_FOLDER

_LIBRARY = re.compile(r"(lib[\w.+-]+?\.so)(\.\d+)*")


def _link(tree: TreeBuilder, path: str, component: str, target: str) -> None:
    if path not in tree.entries:
        tree.add_link(Entry(path, component, "link", 0o777, target=target))


def add_licenses(tree: TreeBuilder, component: str, blob: str, texts: Mapping[str, bytes]) -> None:
    """Each package carries its licence, in a folder that no other package has."""
    for member, text in sorted(texts.items()):
        path = f"{LICENSE_FOLDER}/{component}/{posixpath.basename(member)}"
        sha256 = hashlib.sha256(text).hexdigest()
        if path in tree.entries and tree.entries[path].sha256 != sha256:
            path += f".{sha256[:8]}"
        tree.add_file(Entry(path, component, size=len(text), blob=blob, member=member), [text])


def add_carried(tree: TreeBuilder, blob: Blob, path: Path) -> None:
    place = f"{CARRIED_FOLDER}/{blob.filename}"
    size = path.stat().st_size
    tree.add_file(Entry(place, CARRIED_FOLDER, size=size, blob=blob.filename), read_span(path))


def add_links(tree: TreeBuilder, lock: Lock) -> None:
    """The recipe's links, and the names that the linker and the loader look for."""
    folders = tree.folders()

    def link_if_free(path: str, component: str, target: str) -> None:
        if path not in folders and not any(folder in tree.entries for folder in parents(path)):
            _link(tree, path, component, relative(target, path))
            folders.update(parents(path))

    def add_farm(farm: Farm) -> None:
        if farm.folder not in folders:
            return
        start = f"{farm.folder}/"
        for path, entry in sorted(
            item for item in tree.entries.items() if item[0].startswith(start)
        ):
            rest = path.removeprefix(start)
            rest = rest if farm.deep else rest.partition("/")[0]
            if matches(rest, farm.only) and not rest.startswith("."):
                link_if_free(f"{farm.to}/{rest}", entry.component, start + rest)

    for path, target in lock.layout.links.items():
        link_if_free(path, BASE, target)
    for farm in lock.layout.farms:
        add_farm(farm)
    _add_aliases(tree, lock)
    for farm in lock.layout.farms:
        if farm.with_aliases:
            add_farm(farm)


def _add_aliases(tree: TreeBuilder, lock: Lock) -> None:
    for path, entry in sorted(item for item in tree.entries.items() if ".so" in item[0]):
        folder, name = posixpath.split(path)
        library = _LIBRARY.fullmatch(name)
        if library and entry.kind == "file" and folder in lock.layout.library_folders:
            soname = tree.elves[path].soname if path in tree.elves else ""
            for alias in filter(_LIBRARY.fullmatch, (soname, library[1])):
                _link(tree, f"{folder}/{alias}", entry.component, name)


def add_texts(tree: TreeBuilder, lock: Lock, components: Sequence[Component]) -> None:
    present = {component.name for component in components}
    for text in lock.layout.texts:
        if text.component in present and text.path not in tree.entries:
            tree.add_text(text.path, text.component, text.text)


def add_activation(tree: TreeBuilder, lock: Lock) -> None:
    sdk = lock.sdk
    environment = lock.layout.environment
    if lock.for_windows:
        for name, script in windows.tree_scripts(sdk, environment).items():
            tree.add_text(name, BASE, script)
        return
    for kind in SHELLS.values():
        shell = kind(sdk, environment)
        tree.add_text(f"activate{shell.suffix}", BASE, shell.tree_script())
        tree.add_text(f"deactivate{shell.suffix}", BASE, shell.deactivate_script())
    text = modulefile(sdk, lock.version, environment)
    tree.add_text(modulefile_path(sdk, lock.version), BASE, text)
