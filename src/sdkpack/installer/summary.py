"""What tells one build of an SDK from another, and how messages say it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from sdkpack.base.errors import some
from sdkpack.base.text import printable
from sdkpack.installer.record import Generation
from sdkpack.tree.manifest import Manifest

_DETAILS_SHOWN = 3


@dataclass(frozen=True)
class SummaryChange:
    kind: str  # sdk, source, chip, build, component, package, or manifest if nothing else differs
    name: str
    before: str  # empty if it was added
    after: str  # empty if it was removed

    def __str__(self) -> str:
        if self.kind == "manifest":
            text = f"files only (manifest {self.before[:12]} -> {self.after[:12]})"
        elif self.before and self.after:
            text = f"{self.name} {self.before} -> {self.after}"
        else:
            text = f"{self.name} {'added' if self.after else 'removed'}"
        return printable(text)


@dataclass(frozen=True)
class BuildSummary:
    """None stands for what is not known, such as the chip of a generation that was pruned."""

    sdk: str
    title: str
    version: str
    manifest: str  # its hash
    components: dict[str, str]  # the version of each
    build_number: int | None = None
    source: str | None = None
    chip: str | None = None
    packages: dict[str, str] | None = None  # an application's

    @staticmethod
    def of(manifest: Manifest, sha256: str, build_number: int | None) -> "BuildSummary":
        packages = manifest.application.packages if manifest.application else []
        return BuildSummary(
            sdk=manifest.sdk,
            title=manifest.title,
            version=manifest.version,
            manifest=sha256,
            components={part.name: part.version for part in manifest.components},
            build_number=build_number,
            source=manifest.source,
            chip=manifest.facts.get("chip", ""),
            packages={package.name: package.version for package in packages},
        )

    @staticmethod
    def from_record(sdk: str, item: Generation) -> "BuildSummary":
        source = item.title.rpartition(", from ")[2].removesuffix(")")
        sha256 = item.origin or item.manifest
        return BuildSummary(
            sdk, item.title, item.version, sha256, item.versions, item.build_number, source
        )

    @property
    def companions(self) -> dict[str, str]:
        """The components that have a version of their own."""
        return {name: own for name, own in self.components.items() if own != self.version}

    def __str__(self) -> str:
        details = [f"{name} {version}" for name, version in sorted(self.companions.items())]
        if self.chip:
            details.append(f"chip {self.chip}")
        if self.build_number:
            details.append(f"build {self.build_number}")
        return printable(", ".join([self.title, *details]))

    def among(self, others: Sequence["BuildSummary"]) -> str:
        """Its name, with what it takes to tell it from these."""
        alike = [other for other in others if str(other) == str(self)]
        details: dict[str, None] = {}
        for change in (change for other in alike for change in changes_between(other, self)):
            if change.kind in ("component", "package") and not change.after:
                details[f"without {change.name}"] = None
            elif change.kind == "component":
                details[f"with {change.name}"] = None
            elif change.kind == "package":
                details[f"{change.name} {change.after}"] = None
        return printable(f"{self}, {some(details, _DETAILS_SHOWN)}") if details else str(self)


def changes_between(old: BuildSummary, new: BuildSummary) -> list[SummaryChange]:
    """The weightiest come first."""
    changes = [
        SummaryChange(kind, name, str(before), str(after))
        for kind, name, before, after in (
            ("sdk", new.sdk, old.version, new.version),
            ("source", "source", old.source, new.source),
            ("chip", "chip", old.chip, new.chip),
            ("build", "build", old.build_number, new.build_number),
        )
        if before != after and None not in (before, after)
    ]
    companions = old.companions | new.companions
    for change in _changed_versions("component", old.components, new.components):
        if change.name in companions or not (change.before and change.after):
            changes.append(change)
    if old.packages is not None and new.packages is not None:
        packages = _changed_versions("package", old.packages, new.packages)
        changes += (change for change in packages if change.name not in companions)
    if not changes and old.manifest != new.manifest:
        changes.append(SummaryChange("manifest", "manifest", old.manifest, new.manifest))
    return changes


def _changed_versions(
    kind: str, old: Mapping[str, str], new: Mapping[str, str]
) -> Iterator[SummaryChange]:
    for name in sorted(old.keys() | new.keys(), key=lambda n: (n not in old or n not in new, n)):
        if old.get(name) != new.get(name):
            yield SummaryChange(kind, name, old.get(name, ""), new.get(name, ""))
