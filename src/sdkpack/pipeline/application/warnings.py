"""What will not work of an application with this lock. It is said before anything is built."""

from collections.abc import Collection, Iterator

from sdkpack.base.errors import some
from sdkpack.base.versions import has_reached, version_key
from sdkpack.catalog import Release
from sdkpack.model import Lock
from sdkpack.stages.resolve.nearest import is_compatible
from sdkpack.stages.resolve.needs import ApplicationNeeds


def shortcomings(
    lock: Lock, release: Release, needs: ApplicationNeeds, packages: Collection[str]
) -> Iterator[str]:
    yield from needs.remarks
    yield from needs.conflicts.values()
    if not needs.claims:
        return
    if lock.sdk != needs.sdk or (needs.release and not is_compatible(lock.version, needs)):
        yield f"the application will not work with {lock.sdk} {lock.version}: {needs.reason}"
    if lock.sdk != needs.sdk:
        return
    versions = {component.name: component.version for component in lock.components}
    recipe = release.recipe
    names = (release.era.renames.get(name, name) for name in needs.components)
    lacking = [
        name
        for name in names
        if name in recipe.components and recipe.components[name].covers(lock.version)
        if versions.keys().isdisjoint((name, *recipe.components[name].replaced_by))
    ]
    if lacking:
        yield (
            f"the application will not work without {some(lacking, 20)}. --components replaces "
            "what it needs, --without drops from that, and --with adds to it"
        )
    for name, oldest in needs.companions.items():
        if name in versions and name in needs.components:
            is_same_major = version_key(versions[name])[0] == version_key(oldest)[0]
            if not (is_same_major and has_reached(versions[name], oldest)):
                yield f"{name} {versions[name]} will not work: {needs.components[name]}"
    if lock.source in recipe.fallback and not versions.keys().isdisjoint(needs.table.compiler):
        yield f"some extensions will not link. {recipe.sources[lock.source].caveat}"
    yield from _of_compiling(versions, needs, packages, lock.carries_application)


def _of_compiling(
    components: Collection[str],
    needs: ApplicationNeeds,
    packages: Collection[str],
    is_carried: bool,
) -> Iterator[str]:
    has_compiler = any(name in components for name in needs.table.compiler)
    for claim in needs.claims:
        if not (framework := claim.framework):
            continue
        title = claim.package.title
        for name, when in framework.compiles.items():
            if name not in components and is_carried:
                yield f"{title} needs {name} on the target, or --with {name}: {when}"
        absent = [name for name in framework.extension_needs if name not in packages]
        if absent and has_compiler and is_carried:
            yield f"{title} builds extensions with {some(absent)}; add that to the requirements"
        if not is_carried and needs.components:
            for variable, flag in framework.flags.items():
                yield f"{title} finds the toolkit only with {variable}={flag.format(root='TREE')}"
