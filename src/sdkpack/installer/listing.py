"""`--list`: what a bundle or a patch holds, as lines of text and as JSON.

A patch has no Python of its own, so it also carries these ready made, for its script to print.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from sdkpack.base.errors import IntegrityError, some
from sdkpack.base.files import human_size
from sdkpack.base.records import from_plain
from sdkpack.base.text import WIDTH, licenses_in, printable, wrapped
from sdkpack.base.versions import version_key
from sdkpack.installer.bundle import Bundle
from sdkpack.installer.summary import BuildSummary, SummaryChange
from sdkpack.tree.manifest import MAX_MANIFEST_BYTES, Entry, Manifest

LISTING_MEMBER = "listing.gz"
CHANGES_MEMBER = "changes.json"
_FILES_SHOWN = 10
_NAMES_SHOWN = 8
_COLUMNS = 4


@dataclass(frozen=True)
class BundleListing:
    manifest: Manifest
    manifest_sha256: str
    build_number: int
    component_sizes: Mapping[str, int]
    compact: bool
    base: str = ""  # the rest is for a patch
    base_title: str = ""
    changed_files: Sequence[Entry] = ()
    changes: Sequence[SummaryChange] = ()

    @staticmethod
    def of(bundle: Bundle) -> "BundleListing":
        return BundleListing(
            manifest=bundle.manifest,
            manifest_sha256=bundle.manifest_sha256,
            build_number=bundle.index.build_number,
            component_sizes=bundle.component_sizes,
            compact=bundle.is_compact,
            base=bundle.index.base,
            base_title=bundle.index.base_title,
            changed_files=bundle.changed_files,
            changes=_stated_changes(bundle),
        )

    @property
    def description(self) -> str:
        return str(BuildSummary.of(self.manifest, self.manifest_sha256, self.build_number))

    def document(self) -> dict[str, object]:
        """All but `volumes`, which is not known yet when a patch's listing is made."""
        manifest = self.manifest
        return {
            "kind": "patch" if self.base else "bundle",
            **{
                name: getattr(manifest, name)
                for name in ("sdk", "version", "platform", "source", "degraded")
            },
            "description": self.description,
            "manifest": self.manifest_sha256,
            "build_number": self.build_number,
            "base": self.base or None,
            "base_description": self.base_title or None,
            "changes": [vars(change) for change in self.changes],
            "components": [
                vars(part) | {"size": self.component_sizes.get(part.name, 0)}
                for part in manifest.components
            ],
            "changed_files": [entry.path for entry in self.changed_files],
            "compact": self.compact,
        }

    def lines(self, verbose: bool) -> list[str]:
        return self._patch_lines(verbose) if self.base else self._bundle_lines(verbose)

    @property
    def _name(self) -> str:
        degraded = ", degraded" if self.manifest.degraded else ""
        return f"{self.description}{degraded}, manifest {self.manifest_sha256[:12]}"

    def _patch_lines(self, verbose: bool) -> list[str]:
        lines = wrapped(f"{self.base_title}, manifest {self.base[:12]}", "A patch for ")
        lines += wrapped(self._name, "It leads to ")
        if self.changes:
            limit = len(self.changes) if verbose else _NAMES_SHOWN
            lines += wrapped(some(map(str, self.changes), limit), "It changes  ")
        files = self.changed_files
        count = f"{len(files)} {'file' if len(files) == 1 else 'files'}"
        total = human_size(sum(entry.size for entry in files))
        carries = f"It carries  {count}, {total} when installed"
        if not verbose and len(files) > _FILES_SHOWN:
            carries += f". These are the {_FILES_SHOWN} largest; -v lists all"
            files = sorted(files, key=lambda entry: -entry.size)[:_FILES_SHOWN]
        return [
            *lines,
            carries,
            *(f"  {human_size(e.size):>7}  {printable(e.path)}" for e in files),
        ]

    def _bundle_lines(self, verbose: bool) -> list[str]:
        parts = self.manifest.components
        sizes = [human_size(self.component_sizes.get(part.name, 0)) for part in parts]
        total = human_size(sum(self.component_sizes.values()))
        lines = [*wrapped(self._name), f"{len(parts)} components, {total} when installed:"]
        packages = self.manifest.application.packages if self.manifest.application else []
        if verbose:
            rows = [("COMPONENT", "VERSION", "SIZE", "FROM THE HOST", "LICENCE")]
            for part, size in zip(parts, sizes, strict=True):
                needs = _from_host(part.glibc, part.host_libraries)
                rows.append((part.name, part.version, size, ", ".join(needs), part.license))
            lines += _aligned(rows)
            if packages:
                named = ((item.name, item.version, item.license) for item in packages)
                lines += ["The application's packages:", *_aligned(named)]
            return lines
        cells = [f"{part.name} {size}" for part, size in zip(parts, sizes, strict=True)]
        lines += _in_columns(cells)
        if packages:
            lines.append(f"The application has {len(packages)} packages.")
        glibc = max((part.glibc for part in parts), key=version_key, default="")
        if needs := _from_host(glibc, self.manifest.host_libraries):
            lines += wrapped(some(needs, _NAMES_SHOWN), "From the host: ")
        licenses = licenses_in(part.license for part in parts)
        lines += wrapped(", ".join(licenses), "Licences: ")
        return [*lines, "-v gives the version, licence and needs of each."]

    def for_script(self) -> bytes:
        """Each line starts with a letter for its view: short, verbose or JSON."""
        # The script writes the JSON's first line, and the number of volumes.
        views = {
            "s": self.lines(verbose=False),
            "v": self.lines(verbose=True),
            "j": json.dumps(self.document(), indent=2).split("\n")[1:],
        }
        return "".join(f"{view}{line}\n" for view in views for line in views[view]).encode()


def _stated_changes(patch: Bundle) -> list[SummaryChange]:
    """Only its maker had the base. A patch of sdkpack 0.1 states none."""
    sizes = {name: size for name, size, _ in patch.index.members}
    if CHANGES_MEMBER not in sizes:
        return []
    try:
        if sizes[CHANGES_MEMBER] > MAX_MANIFEST_BYTES:
            raise ValueError("it is larger than a manifest may be")
        document = json.loads(b"".join(patch.checked_chunks(CHANGES_MEMBER)))
        return from_plain(list[SummaryChange], document, skip_unknown=True)
    except (ValueError, RecursionError) as error:
        raise IntegrityError(
            f"{patch.path} has a bad list of changes: {error}", "Make the patch again."
        ) from error


def _from_host(glibc: str, libraries: Sequence[str]) -> list[str]:
    return [f"glibc {glibc}", *libraries] if glibc else list(libraries)


def _aligned(rows: Iterable[Sequence[str]]) -> list[str]:
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def _in_columns(cells: Sequence[str]) -> list[str]:
    width = max(map(len, cells), default=0) + 2
    count = max(1, min(_COLUMNS, WIDTH // width))
    padded = [*cells, *[""] * (-len(cells) % count)]
    return _aligned(padded[start : start + count] for start in range(0, len(padded), count))
