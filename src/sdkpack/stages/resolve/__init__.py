"""Resolve: a request and the catalog give a lock. Needs neither network nor cache."""

from collections.abc import Collection, Mapping
from typing import Any, TypeVar, cast, get_args

import msgspec

from sdkpack.catalog import Catalog, Release, expand, version_variables
from sdkpack.installer.errors import UsageError, suggest
from sdkpack.model import Blob, Component, Lock, Request, zstd
from sdkpack.model.documents import convert, in_stored_order
from sdkpack.model.layout import BASE, Evidence, Layout, Rule
from sdkpack.model.lock import FORMAT, Compression
from sdkpack.model.patterns import matches
from sdkpack.model.repack import Repack
from sdkpack.stages.resolve.offer import Offer, make_offer
from sdkpack.stages.resolve.selection import Choice, needs_of, read_wishes, select

MAX_BUILD_NUMBER = 999_999
RUNTIME_TABLE = "python"

T = TypeVar("T")


def resolve(
    catalog: Catalog, release: Release, platform: str, source: str, request: Request
) -> Lock:
    wishes = read_wishes(request)
    offer = make_offer(catalog, release, platform, source, wishes.named)
    chosen, lacks = select(offer, wishes)
    recipe, variables = release.recipe, _variables(offer)
    # Companions go last, so that they can be decoded while the SDK's own files are packed.
    ordered = sorted(chosen, key=lambda name: name in offer.companion_versions)
    files = {file.input: file for name in ordered for file in offer.files_of(name)}
    usual_layout = recipe.platform_layouts.get(platform, recipe.layout)
    licenses = recipe.sources[source].licenses + recipe.companion_licenses

    def concerned(item: Rule | Evidence) -> bool:
        return any(matches(name, (item.input,)) for name in files)

    layout = msgspec.structs.replace(
        usual_layout,
        rules=tuple(filter(concerned, offer.rules)),
        licenses=usual_layout.licenses + licenses,
        evidence=tuple(filter(concerned, usual_layout.evidence)),
    )
    components = (_base(release), *(_component(offer, *item) for item in chosen.items()))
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
        blobs=tuple(file.blob for file in files.values()),
        components=tuple(_expanded(item, Component, variables, origin) for item in components),
        layout=_expanded(layout, Layout, variables, origin),
        facts=release.table.facts | {f"{n}_note": f.note for n, f in files.items() if f.note},
        runtime=_runtime(catalog, platform),
        lacks=tuple(lacks),
        repack=release.repack
        and _expanded(_repack(release.repack, offer, chosen), Repack, variables, origin),
    )
    return with_options(lock, request)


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


def _repack(recipe: Repack, offer: Offer, chosen: Collection[str]) -> Repack:
    where = (offer.release.version, offer.platform)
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


def _runtime(catalog: Catalog, platform: str) -> tuple[Blob, ...]:
    """The newest Python in the tables. Every lock has it, so that any lock can give a bundle."""
    tables = (catalog.table(RUNTIME_TABLE, v) for v in reversed(catalog.versions(RUNTIME_TABLE)))
    files = next(filter(None, (table.find("conda", platform) for table in tables)), ())
    return tuple(file.blob for file in files)


def _variables(offer: Offer) -> dict[str, str]:
    recipe = offer.release.recipe
    own = recipe.platforms[offer.platform]
    variables = version_variables(offer.release.version) | {"source": offer.source} | own
    for name, version in offer.companion_versions.items():
        variables |= version_variables(version, f"{name}_")
    for name, text in (recipe.variables | own).items():
        variables[name] = expand(text, variables)
    return variables


def _expanded(value: T, kind: type[T], variables: Mapping[str, str], origin: str) -> T:
    def fill(item: Any) -> Any:
        if isinstance(item, dict):
            return in_stored_order({fill(key): fill(child) for key, child in item.items()})
        if isinstance(item, list | tuple):
            return [fill(child) for child in item]
        return expand(item, variables) if isinstance(item, str) else item

    return convert(fill(msgspec.to_builtins(value)), kind, origin)


def _base(release: Release) -> Component:
    recipe = release.recipe
    return Component(
        name=BASE,
        package=f"sdkpack-{recipe.name}-{BASE}",
        version=release.version,
        summary=f"{recipe.summary}: layout and activation",
        license=recipe.license,
        reason="in every build",
        constrains=recipe.constrains,
    )


def _component(offer: Offer, name: str, choice: Choice) -> Component:
    recipe, component = offer.release.recipe, offer.components[name]
    companion = component.companion is not None
    return Component(
        name=name,
        package=f"sdkpack-{name}" if companion else f"sdkpack-{recipe.name}-{name}",
        version=offer.companion_versions.get(name, offer.release.version),
        summary=component.summary,
        license=component.license or recipe.license,
        reason=choice.reason,
        development=choice.development,
        essential=component.essential or choice.named or companion,
        optional=component.optional,
        companion=companion,
        needs=(BASE, *sorted(needs_of(offer, name, choice.development))),
        required=component.required,
        pkgconfig=component.pkgconfig,
    )
