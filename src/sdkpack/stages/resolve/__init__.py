"""Resolve: a request and the catalog give a lock. Needs neither network nor cache."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeVar, cast, get_args

import msgspec

from sdkpack.base.errors import UsageError, suggest
from sdkpack.base.patterns import matches
from sdkpack.base.text import words
from sdkpack.base.versions import has_reached
from sdkpack.catalog import Catalog, Release, chip_named, expand, version_variables
from sdkpack.catalog.recipes import ComponentRecipe
from sdkpack.catalog.tables import File
from sdkpack.model import Blob, Component, Lock, Request, zstd
from sdkpack.model.ascend import AscendRules
from sdkpack.model.documents import convert, in_stored_order
from sdkpack.model.layout import BASE, Evidence, Layout, VendorManifest
from sdkpack.model.lock import ADVICE_SUFFIX, FORMAT, SKIPPED_FACT, Compression
from sdkpack.model.repack import Repack
from sdkpack.model.rules import Rule
from sdkpack.stages.resolve.availability import Availability, availability_of
from sdkpack.stages.resolve.rules import is_for_development, unknown_inputs
from sdkpack.stages.resolve.selection import (
    ChosenComponent,
    ComponentRequest,
    needs_of,
    requested_components,
    select,
)
from sdkpack.tree.node_rules import NodeRules

MAX_BUILD_NUMBER = 999_999
RUNTIME_TABLE = "python"

T = TypeVar("T")


def resolve(
    catalog: Catalog, release: Release, platform: str, source: str, request: Request
) -> Lock:
    requested = requested_components(request, release)
    chip = chip_named(request.chip, release)
    available = availability_of(
        catalog, release, platform, source, requested.named, chip, preferences=request.preferences
    )
    chosen, lacks = select(available, requested)
    return lock_of(catalog, available, chosen, lacks, requested, request)


def lock_of(
    catalog: Catalog,
    available: Availability,
    chosen: Mapping[str, ChosenComponent],
    lacks: Sequence[str],
    requested: ComponentRequest,
    request: Request,
    other_blobs: Sequence[Blob] = (),
) -> Lock:
    release, platform, source = available.release, available.platform, available.source
    recipe = release.recipe
    variables = variables_of(available, chosen)
    files = _files(available, chosen)
    layout = _layout(available, chosen, files, request)
    advice = expand(recipe.sources[source].advice, variables)
    notes = {f"{name}_note": file.note for name, file in files.items() if file.note}
    known = {file.input for file in available.files}
    if of_host := sorted({need for file in files.values() for need in file.needs} - known):
        notes["host_packages"] = " ".join(of_host)
    if requested.profile and (skipped := unknown_inputs(known, available.rules)):
        notes[SKIPPED_FACT] = " ".join(skipped)
    notes |= recipe.sources[source].facts | _advice(available, chosen, requested)
    components = (
        _base(release, variables),
        *(_component(available, name, chosen, variables) for name in chosen),
    )
    blobs = (msgspec.structs.replace(file.blob, advice=advice) for file in files.values())
    origin = f"the recipe {recipe.name}"
    lock = Lock(
        format=FORMAT,
        sdk=recipe.name,
        version=release.version,
        platform=platform,
        source=source,
        compression="balanced",
        build_number=0,
        zstd=zstd.zstd_version,
        blobs=(*blobs, *other_blobs),
        components=tuple(expanded(item, Component, variables, origin) for item in components),
        layout=expanded(layout, Layout, variables, origin),
        facts=recipe.facts | release.table.facts | notes,
        chip=available.chip,
        runtime=runtime_for(catalog, platform),
        proof=recipe.proof and expanded(recipe.proof, NodeRules, variables, origin),
        lacks=tuple(lacks),
        repack=release.repack
        and expanded(_repack(release.repack, available, chosen), Repack, variables, origin),
    )
    return with_options(lock, request)


def _advice(
    available: Availability, chosen: Collection[str], requested: ComponentRequest
) -> dict[str, str]:
    found = {}
    for name in chosen:
        companion = available.components[name].companion
        if not companion or not (advice := companion.advice) or requested.named.get(name):
            continue
        is_too_new = has_reached(available.companion_versions[name], advice.from_version)
        if is_too_new and advice.applies(available.release.version, available.platform):
            found[name + ADVICE_SUFFIX] = advice.text
    return found


def _files(available: Availability, chosen: Mapping[str, ChosenComponent]) -> dict[str, File]:
    """By input, in the order in which they are read."""
    assembly = available.release.recipe.layout.assembly
    order = assembly.order if assembly else ()
    inputs = {file.input for file in available.files}

    def turn(name: str) -> tuple[bool, int]:
        # Companions go last, so that they can be decoded while the SDK's own files are packed.
        return name in available.companion_versions, order.index(name) if name in order else 0

    def has_only_headers(file: File) -> bool:
        listed = available.release.recipe.sources[available.source].development_inputs
        return matches(file.input, listed) or is_for_development(file, inputs, available.suffixes)

    return {
        file.input: file
        for name in sorted(chosen, key=turn)
        for file in available.files_of(name)
        if chosen[name].development or not has_only_headers(file)
    }


def _layout(
    available: Availability, chosen: Collection[str], inputs: Collection[str], request: Request
) -> Layout:
    recipe = available.release.recipe
    era = available.release.era
    usual = recipe.platform_layouts.get(available.platform, recipe.layout)
    additions = [
        recipe.sources[available.source].layout,
        *(available.components[n].layout for n in chosen),
    ]
    for addition in filter(None, additions):
        usual = usual.joined(addition)
    environment = usual.environment
    for own in filter(None, (available.components[name].environment for name in chosen)):
        environment = environment.joined(own)

    def concerned(item: Rule | Evidence | VendorManifest) -> bool:
        return any(matches(name, (item.input,)) for name in inputs)

    return msgspec.structs.replace(
        usual,
        rules=tuple(filter(concerned, available.rules)),
        licenses=usual.licenses
        + recipe.sources[available.source].licenses
        + recipe.companion_licenses,
        evidence=tuple(filter(concerned, usual.evidence)),
        manifests=tuple(filter(concerned, usual.manifests)),
        edits=tuple(edit.as_locked() for edit in usual.edits),
        links=usual.links | era.links,
        farms=usual.farms + era.farms,
        environment=environment,
        assembly=_assembly(usual.assembly, available, request),
    )


def _assembly(
    assembly: AscendRules | None, available: Availability, request: Request
) -> AscendRules | None:
    if assembly and (assembly.sandbox or not request.run_vendor_installer):
        return msgspec.structs.replace(
            assembly,
            skip=assembly.skip + tuple(sorted(words(request.skip_parts))),
            run_installer=request.run_vendor_installer,
        )
    if request.skip_parts or request.run_vendor_installer or request.vendor_patches:
        raise UsageError(
            f"{available.release.id} takes no --skip-part, --vendor-patch or "
            "--run-vendor-installer",
            "Leave them out.",
        )
    return None


def with_options(lock: Lock, request: Request) -> Lock:
    """`lock`, with the request's compression and build number where it gives them."""
    compression = (request.compression or lock.compression).lower()
    number = lock.build_number if request.build_number is None else request.build_number
    if compression not in get_args(Compression):
        raise UsageError(
            f"unknown compression {compression!r}", suggest(compression, get_args(Compression))
        )
    if not 0 <= number <= MAX_BUILD_NUMBER:
        raise UsageError(f"impossible build number {number}", f"Use 0 to {MAX_BUILD_NUMBER}.")
    return msgspec.structs.replace(
        lock, compression=cast("Compression", compression), build_number=number
    )


def _repack(recipe: Repack, available: Availability, chosen: Collection[str]) -> Repack:
    where = (available.release.version, available.platform)
    targets = (
        msgspec.structs.replace(
            target,
            copies=tuple(copy for copy in target.copies if copy.applies(*where)),
            requirements=tuple(item for item in target.requirements if item.applies(*where)),
        )
        for target in recipe.targets
        if target.companion in (None, *chosen)
    )
    return Repack(recipe.name, recipe.kind, tuple(targets))


def runtime_for(catalog: Catalog, platform: str) -> tuple[Blob, ...]:
    """The newest Python in the tables. Every lock has it, so that any lock can give a bundle."""
    tables = (catalog.table(RUNTIME_TABLE, v) for v in reversed(catalog.versions(RUNTIME_TABLE)))
    files = next(filter(None, (table.find("conda", platform) for table in tables)), ())
    return tuple(file.blob for file in files)


def _base_of(component: ComponentRecipe, chosen: Collection[str]) -> list[str]:
    return [name for name in component.needs_one_of if name in chosen][:1]


def variables_of(available: Availability, chosen: Collection[str]) -> dict[str, str]:
    release, recipe = available.release, available.release.recipe
    chip = recipe.chips[available.chip].variables if available.chip else {}
    own = recipe.platforms[available.platform] | release.era.variables | chip
    bases = [base for name in chosen for base in _base_of(available.components[name], chosen)]
    variables = release.table.facts | version_variables(release.version) | own
    variables["spelling"] = release.table.spelling or release.version
    variables |= {
        "source": available.source,
        "chip": available.chip or "",
        "base": "".join(bases[:1]),
    }
    for name, version in available.companion_versions.items():
        variables |= version_variables(version, f"{name}_")
    for name, text in (recipe.variables | own).items():
        variables[name] = expand(text, variables)
    return variables


def expanded(value: T, kind: type[T], variables: Mapping[str, str], origin: str) -> T:
    def fill(item: Any) -> Any:
        if isinstance(item, dict):
            return in_stored_order({fill(key): fill(child) for key, child in item.items()})
        if isinstance(item, list | tuple):
            return [fill(child) for child in item]
        return expand(item, variables) if isinstance(item, str) else item

    return convert(fill(msgspec.to_builtins(value)), kind, origin)


def _known_specs(specs: Collection[str], variables: Mapping[str, str]) -> tuple[str, ...]:
    """Without those that need a fact or variable which this release or platform lacks."""
    return tuple(spec for spec in specs if "{" not in expand(spec, variables))


def _base(release: Release, variables: Mapping[str, str]) -> Component:
    recipe = release.recipe
    return Component(
        name=BASE,
        package=f"sdkpack-{recipe.name}-{BASE}",
        version=release.version,
        summary=f"{recipe.summary}: layout and activation",
        license=recipe.license,
        reason="in every build",
        constrains=_known_specs(recipe.constrains, variables),
    )


def _files_to_check(
    available: Availability, name: str, variables: Mapping[str, str]
) -> tuple[tuple[str, ...], dict[str, str]]:
    """The globs whose absence stops a build, and those that give a warning."""
    component = available.components[name]
    # A companion may come from another source than the SDK.
    source = next((file.source for file in available.files_of(name)), available.source)
    sources = available.release.recipe.sources
    may_lack = sources[source].may_lack if source in sources else {}
    where = (available.release.version, available.platform)
    expected = {file.path: file.otherwise for file in component.expected if file.applies(*where)}
    required = []
    for glob in component.required:
        path = expand(glob, variables)
        if excuses := [text for lacked, text in may_lack.items() if matches(path, (lacked,))]:
            expected[glob] = excuses[0]
        else:
            required.append(glob)
    return tuple(required), expected


def _component(
    available: Availability,
    name: str,
    chosen: Mapping[str, ChosenComponent],
    variables: Mapping[str, str],
) -> Component:
    recipe = available.release.recipe
    component = available.components[name]
    choice = chosen[name]
    companion = component.companion is not None
    required, expected = _files_to_check(available, name, variables)
    return Component(
        name=name,
        package=f"sdkpack-{name}" if companion else f"sdkpack-{recipe.name}-{name}",
        version=available.companion_versions.get(name, available.release.version),
        summary=component.summary,
        license=component.license or recipe.license,
        reason=choice.reason,
        development=choice.development,
        essential=component.essential or choice.named or companion,
        optional=component.optional,
        companion=companion,
        needs=(
            BASE,
            *_base_of(component, chosen),
            *sorted(needs_of(available, name, choice.development)),
        ),
        may_be_empty=bool(available.suffixes),
        required=required,
        expected=expected,
        pkgconfig=component.pkgconfig,
        constrains=_known_specs(component.constrains, variables),
    )
