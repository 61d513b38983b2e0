"""A prefix beside a simple model of it, while admins, users and accidents act on it.

Every step ends with a check of four rules: nothing of anybody else's is lost, the record agrees
with the tree, every refusal has a way on, and the choice of components is remembered.
"""

import dataclasses
import itertools
import os
import shutil
import tempfile
from collections import Counter
from pathlib import Path

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from sdkpack import api
from sdkpack.model import SdkpackError
from support.acme import FOLDERS, Release
from support.children import GROUP, in_child
from support.standins import noise

MANIFEST = "sdkpack-manifest.json"
RECORDS = (".sdkpack/prefix.json", ".sdkpack/.prefix.spare.part")
ADMINS = st.sampled_from([60001, 60001, 60002])
KILLS = st.none() | st.integers(0, 160)
PICKS = st.integers(0, 59)
CHOICES = st.sampled_from([None, None, None, "all", "libs", "compiler", "docs,libs", "docs"])


class Shelf:
    """A row of releases, plain and compact, and a patch of some kind from each to the next."""

    def __init__(self, bundler):
        # Each component has the same chunks, so a compact bundle's files rely on the others'.
        table = noise(35_000).hex().encode()
        twins = {"bin/table": table + b"bin", "lib/table": table, "doc/table": table + b"doc"}
        fixed = twins | {"bin/acmecc": b"#!/bin/sh\n# fixed\n"}
        no_docs = {"lib/data": b"new\n", "lib/table": table + b"new", "doc/manual": None}
        last = {"lib/data": None, "lib/moved": b"data\n", "lib/table": b"last" + table}
        self.releases = [
            Release(bundler, "first", "1.0.0", twins),
            Release(bundler, "fixed-compiler", "1.0.0", fixed, "--compact"),
            Release(bundler, "no-docs", "1.1.0", no_docs, "--compact"),
            Release(bundler, "last", "2.0.0", last),
        ]
        self.patches = {}
        for old, new in itertools.pairwise(self.releases):
            base = old.manifest if old.chunk_index else old.file
            self.patches[old, new] = api.diff(base, new.file, new.file.with_name("patch"))[0].path
        # Other users may be unable to read Python's own files, so all is imported now.
        for release in self.releases:
            api.install(release.file, bundler.folder / "warm")
        api.uninstall(bundler.folder / "warm")


@dataclasses.dataclass
class Tree:
    release: Release
    components: set
    choice: set | None  # None for all
    previous: int | None
    forgotten: bool = False  # both copies of the record were lost since


def with_needs(components):
    return components | ({"libs"} if "compiler" in components else set())


class Lifecycle(RuleBasedStateMachine):
    def __init__(self, shelf, counts: Counter):
        super().__init__()
        self.shelf = shelf
        self.counts = counts
        self.site = Path(tempfile.mkdtemp())
        self.root = self.site / "apps/acme"
        self.trees = {}  # all that were ever made, by number
        self.kept = set()
        self.current = None
        self.marks = set()  # each is in a file, a link or a folder's name that is not sdkpack's
        self.touched = set()  # paths in trees that somebody edited or deleted
        self.locked = set()  # read-only folders
        self.lost_a_manifest = False
        self.rollback_was_cut = False

    @initialize(umask=st.sampled_from([0o022, 0o077, 0o002]), first=st.integers(0, 3))
    def set_up(self, umask, first):
        self.umask = umask
        self.site.chmod(0o755)
        self.root.parent.mkdir()
        os.chown(self.root.parent, 0, GROUP)
        self.root.parent.chmod(0o2775)
        for release in self.shelf.releases:
            shutil.copy(release.file, self.site / release.name)
        for (_, new), patch in self.shelf.patches.items():
            shutil.copy(patch, self.site / f"to-{new.name}")
        self.install_file(self.shelf.releases[first], None, 60001, None)

    # Running commands

    def command(self, job, admin, kill_at=None):
        """Its outcome or its error; None if it was killed. Advice to open a folder is followed."""
        result = in_child(job, admin, self.umask, kill_at)
        while isinstance(result, SdkpackError) and "cannot write to" in result.message:
            folder = Path(result.message.rpartition(" ")[2])
            assert folder in self.locked, result.message
            self.unlock(folder)
            self.counts["refusals that named a read-only folder"] += 1
            result = in_child(job, admin, self.umask, kill_at)
        assert isinstance(result, api.Outcome | SdkpackError | None), repr(result)
        self.counts["kills"] += result is None
        return result

    def linked(self):
        link = self.root / "current"
        return int(Path(os.readlink(link)).name) if link.is_symlink() else None

    def folder(self, number):
        return self.root / f"generations/{number}"

    def is_sound(self, number):
        return self.folder(number) / MANIFEST not in self.touched

    def chain(self):
        """The kept generations that rollbacks lead through."""
        numbers = []
        number = self.current
        while number := self.trees[number].previous:
            numbers.append(number)
        return [number for number in numbers if number in self.kept]

    # Installs

    @rule(number=st.integers(0, 3), asked=CHOICES, admin=ADMINS, kill_at=KILLS)
    def install(self, number, asked, admin, kill_at):
        self.install_file(self.shelf.releases[number], asked, admin, kill_at)

    @precondition(lambda self: self.current)
    @rule(admin=ADMINS, kill_at=KILLS, any_base=st.booleans(), pick=PICKS)
    def patch(self, admin, kill_at, any_base, pick):
        pairs = list(self.shelf.patches)
        fitting = [pair for pair in pairs if pair[0] is self.trees[self.current].release]
        base, release = fitting[0] if fitting and not any_base else pairs[pick % len(pairs)]
        self.install_file(release, None, admin, kill_at, base=base)

    @precondition(lambda self: self.current)
    @rule(admin=ADMINS, kill_at=KILLS)
    def repair(self, admin, kill_at):
        self.install_file(self.trees[self.current].release, None, admin, kill_at, repair=True)

    def install_file(self, release, asked, admin, kill_at, base=None, repair=False):
        old = self.trees.get(self.current)
        file = self.site / (f"to-{release.name}" if base else release.name)
        choice = old.choice if old and not asked else None
        if asked not in (None, "all"):
            choice = set(asked.split(","))
        if old and old.forgotten and not asked:
            choice = None if old.components >= release.components else old.components
        components = with_needs((choice or release.components) & release.components)

        def job():
            return api.install(file, self.root, components=[asked or ""], repair=repair)

        before = self.linked() or self.current
        result = self.command(job, admin, kill_at)
        if result is None and self.linked() in (None, before):
            self.check_rules()
            result = self.command(job, admin)
        if isinstance(result, SdkpackError):
            self.follow_advice(result, release, asked, admin, base, components)
            return
        if old and old.forgotten and not asked and (old.release is release or old.release is base):
            components = self.components_on_disk(self.linked())  # the file tells what it was
            assert components >= old.components & release.components
            choice = None if components == release.components else components
        if result and choice and not choice <= release.components:
            assert "lacks docs" in " ".join(result.warnings)
        self.rollback_was_cut = False
        if self.linked() != self.current:
            is_same = old and self.content_of(old) == (
                release.version,
                release.files_of(components),
            )
            previous = old.previous if is_same else self.current
            self.current = self.linked()
            assert self.current not in self.kept
            self.trees[self.current] = Tree(release, components, choice, previous)
            self.kept.add(self.current)
            self.touched -= {p for p in self.touched if p.is_relative_to(self.folder(self.current))}
            assert self.files_on_disk(self.current) == release.files_of(components)
        else:
            assert self.content_of(old) == (release.version, release.files_of(components))
            old.choice = choice
            if base in (None, old.release) or old.forgotten:
                old.release = release
            old.forgotten = False
        if result:
            self.check_prefix_is_mended(is_whole_bundle=not base, tree_too=repair)

    def follow_advice(self, error, release, asked, admin, base, components):
        old = self.trees.get(self.current)
        said = error.message
        self.counts["other refusals"] += 1
        if "has no component" in said:
            assert "docs" in asked and "docs" not in release.components
        elif "none of the components" in said:
            assert not components
            self.install_file(release, "all", admin, None)
        else:
            if "wrong base" in said:
                assert base is not old.release or old.forgotten
            elif "relies on files" in said:
                assert self.touched
            elif "is not what generation" in said:
                assert old.forgotten
            elif "cannot put right" in said:
                assert self.locked
                self.unlock(*self.locked)
                self.adopt_repair()
            else:
                assert "does not carry all of docs" in said and "docs" not in old.components, said
            self.install_file(release, None, admin, None)

    def adopt_repair(self):
        old = self.trees[self.current]
        self.current = self.linked()
        self.trees[self.current] = dataclasses.replace(old)
        self.kept.add(self.current)

    def check_prefix_is_mended(self, is_whole_bundle, tree_too):
        problems = api.verify(self.root).problems
        of_prefix = [p for p in problems if "of the prefix" in p.detail]
        if is_whole_bundle and not self.locked:
            assert not of_prefix
            version = self.trees[self.current].release.version
            module = self.root / "modulefiles/acme" / version
            assert not module.is_symlink() or module.resolve().is_relative_to(
                self.folder(self.current)
            )
        if tree_too:
            assert problems == of_prefix

    # Going back, and removing

    @precondition(lambda self: self.current)
    @rule(pick=st.none() | PICKS, admin=ADMINS, kill_at=st.none() | st.integers(0, 40))
    def rollback(self, pick, admin, kill_at):
        to = None if pick is None else sorted(self.kept)[pick % len(self.kept)]
        target = to or next(iter(self.chain()), None)
        result = self.command(lambda: api.rollback(self.root, to=to), admin, kill_at)
        if isinstance(result, SdkpackError):
            stays = self.rollback_was_cut and not self.is_sound(self.current)
            assert target is None or not self.is_sound(target) or stays, result.message
            return
        may_stay = result is None or (self.rollback_was_cut and to is None)
        now = self.linked() or self.current
        assert now == target or (may_stay and now == self.current)
        self.rollback_was_cut = result is None
        self.current = now

    @precondition(lambda self: self.current)
    @rule(keep=st.integers(0, 2), admin=ADMINS, kill_at=st.none() | st.integers(0, 80))
    def prune(self, keep, admin, kill_at):
        stay = {self.current, *self.chain()[:keep]}
        result = self.command(lambda: api.prune(self.root, keep), admin, kill_at)
        if isinstance(result, SdkpackError):
            assert not self.is_sound(self.current), result.message
            self.repair(admin, None)
            return
        listed = {item.number for item in api.status(self.root).generations}
        assert stay <= listed & self.kept if result is None else stay == listed
        if result and not self.locked:
            for number in self.kept - stay:
                self.check_named(self.folder(number), result)
        self.kept &= listed

    @precondition(lambda self: self.current)
    @rule(admin=ADMINS, kill_at=KILLS, dice=st.integers(0, 2))
    def uninstall(self, admin, kill_at, dice):
        if dice:  # rarely, so that prefixes grow old
            self.prune(dice, admin, None)
            return
        result = self.command(lambda: api.uninstall(self.root), admin, kill_at)
        self.check_nothing_is_lost()
        if self.locked:
            self.unlock(*self.locked)
            result = None
        if result is None and (self.root / ".sdkpack").exists():
            result = self.command(lambda: api.uninstall(self.root), admin)
        assert not isinstance(result, SdkpackError), result.message
        if result:
            self.check_named(self.root, result)
        self.check_nothing_is_lost()
        # Their owners take the rest away, unless it lies where an install can go on around it.
        if not any(self.root.glob("generations/*")):
            shutil.rmtree(self.root, ignore_errors=True)
            self.marks.clear()
        self.current = None
        self.kept.clear()

    def check_named(self, folder, outcome):
        for path in folder.rglob("*"):
            if path.is_symlink() or path.is_file() or not any(path.iterdir()):
                assert path in outcome.left
                is_damage = (
                    self.lost_a_manifest or ".changed-" in path.name or ".damaged-" in path.name
                )
                assert self.marks_in(path) or is_damage, f"{path} is ours, and was left"

    # Other people, and accidents

    def new_mark(self):
        self.marks.add(mark := f"mark{len(self.marks)}x")
        return mark

    def one_of(self, paths, pick):
        paths = sorted(paths)
        return paths[pick % len(paths)] if paths else None

    def real_folders(self):
        found = (p for p in (self.root, *self.root.rglob("*")) if p.is_dir() and not p.is_symlink())
        return [path for path in found if "mark" not in str(path) and "/work" not in str(path)]

    def tree_files(self):
        return [
            self.folder(number) / path
            for number in self.kept
            for path in self.content_of(self.trees[number])[1]
            if (self.folder(number) / path).is_file()
        ]

    @precondition(lambda self: self.current)
    @rule(pick=PICKS, how=st.sampled_from(["append", "replace", "delete"]))
    def edit(self, pick, how):
        if not (path := self.one_of(self.tree_files(), pick)):
            return
        if how != "append" and not self.marks_in(path):
            path.unlink()
        self.touched |= {
            path,
            *(p for p in self.tree_files() if path.exists() and p.samefile(path)),
        }
        if how != "delete":
            self.append_mark(path)

    def append_mark(self, path):
        with path.open("a") as stream:
            stream.write(f"{self.new_mark()}\n")

    @precondition(lambda self: self.current)
    @rule(pick=PICKS, kind=st.sampled_from(["file", "link", "folder", "backup", "bytecode"]))
    def leave_a_stray(self, pick, kind):
        folder = self.one_of(self.real_folders(), pick)
        mark = self.new_mark()
        if kind == "link":
            (folder / mark).symlink_to(f"/{mark}")
        elif kind == "folder":
            (folder / mark).mkdir()
        else:
            name = {"file": mark, "backup": f"{mark}~", "bytecode": f"__pycache__/{mark}.pyc"}[kind]
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(mark)

    @precondition(lambda self: self.current)
    @rule(pick=PICKS, delete=st.booleans())
    def harm_the_tools(self, pick, delete):
        patterns = (
            "bin/sdkctl",
            ".sdkpack/runtime-*/**/*",
            "modulefiles/acme/.modulerc",
            "current",
        )
        found = (path for pattern in patterns for path in self.root.glob(pattern))
        names = ("sdkctl", "python", "os.pyc", ".modulerc", "current")
        if not (path := self.one_of((path for path in found if path.name in names), pick)):
            return
        if path.name == "current":
            # Without the link, a switch that was cut off could count as made or as not made.
            if [e.after for e in api.status(self.root).history if e.after][-1:] == [self.current]:
                path.unlink()
        elif delete and not self.marks_in(path):
            path.unlink()
        else:
            self.append_mark(path)

    @precondition(lambda self: self.current)
    @rule(pick=PICKS, delete=st.booleans())
    def harm_a_manifest(self, pick, delete):
        path = self.folder(self.one_of(self.kept, pick)) / MANIFEST
        if delete and path.exists() and not self.marks_in(path):
            path.unlink()
        else:
            self.append_mark(path)
        self.touched.add(path)
        self.lost_a_manifest = True
        self.learn_what_was_rebuilt()

    @precondition(lambda self: self.current)
    @rule(both=st.booleans(), remains=st.sampled_from([None, b"", b'{"format": 1, "gen', b"[]"]))
    def harm_the_record(self, both, remains):
        for path in (self.root / name for name in RECORDS[: 1 + both]):
            path.unlink(missing_ok=True)
            if remains is not None:
                path.write_bytes(remains)
        self.learn_what_was_rebuilt()

    def learn_what_was_rebuilt(self):
        records = (self.root / name for name in RECORDS)
        if any(path.exists() and path.read_bytes().endswith(b"}\n") for path in records):
            return
        status = api.status(self.root)
        listed = {item.number: item for item in status.generations}
        assert set(filter(self.is_sound, self.kept)) <= listed.keys() <= self.trees.keys()
        self.kept = set(listed)
        for number in self.kept:
            self.trees[number].forgotten = True
            self.trees[number].previous = max((n for n in self.kept if n < number), default=None)
        self.current = self.linked() or max(self.kept, default=None)
        if self.current not in self.kept:
            assert status.current is None
            self.current = None
        self.rollback_was_cut = False

    @precondition(lambda self: self.current)
    @rule(pick=PICKS)
    def make_read_only(self, pick):
        folder = self.one_of(self.real_folders(), pick)
        folder.chmod(folder.stat().st_mode & ~0o222)
        self.locked.add(folder)

    def unlock(self, *folders):
        for folder in folders:
            self.locked.remove(folder)
            if folder.exists():
                folder.chmod(folder.stat().st_mode | 0o220)

    # The rules

    def content_of(self, tree):
        return tree.release.version, tree.release.files_of(tree.components)

    def files_on_disk(self, number):
        tree = self.folder(number)
        paths = (path for top in FOLDERS.values() for path in (tree / top).rglob("*"))
        return {str(path.relative_to(tree)): path.read_bytes() for path in paths if path.is_file()}

    def components_on_disk(self, number):
        return {name for name, top in FOLDERS.items() if (self.folder(number) / top).is_dir()}

    def marks_in(self, path):
        is_file = path.is_file() and not path.is_symlink()
        text = path.name + (path.read_text() if is_file else "")
        return {mark for mark in self.marks if mark in text}

    def check_nothing_is_lost(self):
        found = {mark for path in self.root.rglob("*") for mark in self.marks_in(path)}
        assert found == self.marks, "a file that is not ours was deleted"

    def check_rules(self):
        self.check_nothing_is_lost()
        if not self.current:
            return
        status = api.status(self.root)
        assert status.current.number == self.current
        assert self.kept <= {item.number for item in status.generations}
        for number in self.kept:
            for path, content in self.content_of(self.trees[number])[1].items():
                file = self.folder(number) / path
                assert file in self.touched or file.read_bytes() == content

    @invariant()
    def after_each_step(self):
        self.counts["steps"] += 1
        self.check_rules()

    def teardown(self):
        shutil.rmtree(self.site)
