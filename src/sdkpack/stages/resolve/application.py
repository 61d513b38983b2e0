"""The lock of a build for an application: the SDK's part that it lacks, and its own files."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import msgspec

from sdkpack.base.paths import is_windows
from sdkpack.base.text import words
from sdkpack.catalog import Catalog, Release, chip_named
from sdkpack.catalog.recipes import ComponentRecipe
from sdkpack.model import Blob, Component, Lock, Request
from sdkpack.model.application import APP, BROUGHT, PYTHON, Application, site_packages
from sdkpack.model.layout import BASE, Farm, Layout
from sdkpack.model.lock import APPLICATION_FACT
from sdkpack.stages.resolve import expanded, lock_of, variables_of
from sdkpack.stages.resolve.availability import Availability, Candidate, availability_of
from sdkpack.stages.resolve.nearest import wanted_release
from sdkpack.stages.resolve.needs import ApplicationNeeds
from sdkpack.stages.resolve.selection import (
    ChosenComponent,
    ComponentRequest,
    requested_components,
    select,
)
from sdkpack.tree.activation.variables import FALLBACK_PATH
from sdkpack.tree.manifest import Environment
from sdkpack.tree.node_rules import FrameworkTrial

HEADERS = "headers"  # of the libraries that the application brings
_UNSHARED_FOLDER = "lib-unshared"


@dataclass(frozen=True)
class ApplicationFiles:
    python: str
    glibc: str
    wheels: Sequence[Blob] = ()
    interpreter: Sequence[Blob] = ()
    bytecode_pythons: Mapping[str, Blob] = field(default_factory=dict)


def default_components(needs: ApplicationNeeds, platform: str, is_carried: bool) -> dict[str, str]:
    """With the reason for each."""
    if needs.components or is_carried or not needs.claims:
        return dict(needs.components)
    leader = needs.claims[0].package.title
    reason = f"compiles extensions for {leader}, which brings its libraries"
    found = dict.fromkeys(needs.table.compiler, reason)
    included = [name for name in needs.table.extension_headers if name in needs.brought]
    if is_windows(platform):  # there, linking takes the toolkit's import libraries too
        return found | dict.fromkeys(included, f"extensions for {leader} use it")
    return found | ({HEADERS: f"extensions for {leader} include them"} if included else {})


def resolve_application(
    catalog: Catalog,
    candidate: Candidate,
    request: Request,
    needs: ApplicationNeeds,
    files: ApplicationFiles,
    defaults: Mapping[str, str],
) -> Lock:
    """`defaults` are the components to take if the request names none."""
    release = candidate.release
    requested, reasons = _requested(request, release, needs, defaults)
    if requested.named or requested.profile:
        available = _availability(catalog, candidate, request, requested, needs)
        chosen, lacks = select(available, requested)
    else:
        available = _nothing_available(candidate, request)
        chosen, lacks = {}, []
    for name, reason in reasons.items():
        chosen[name] = dataclasses.replace(chosen[name], reason=reason)
    blobs = (*files.interpreter, *files.wheels)
    lock = lock_of(catalog, available, chosen, lacks, requested, request, blobs)
    variables = variables_of(available, chosen)
    lock = msgspec.structs.replace(
        lock,
        facts=lock.facts | {APPLICATION_FACT: _release_reason(release, needs)},
        layout=_without_shadows(lock, needs, bool(files.interpreter)),
    )
    if not files.wheels:
        return lock
    application = _application(needs, files, chosen, variables)
    lock = msgspec.structs.replace(lock, application=application)
    return _with_python(lock, files) if files.interpreter else lock


def _requested(
    request: Request, release: Release, needs: ApplicationNeeds, defaults: Mapping[str, str]
) -> tuple[ComponentRequest, dict[str, str]]:
    """Also the reasons for the components that the user did not name."""
    requested = requested_components(request, release)
    renames = release.era.renames
    reasons = {}
    if not words(request.components):
        reasons = {renames.get(name, name): reason for name, reason in defaults.items()}
        reasons = {name: why for name, why in reasons.items() if name not in requested.unwanted}
        requested = dataclasses.replace(requested, profile=None)
    named = dict.fromkeys(reasons, "") | requested.named
    oldest = {}
    for name, version in needs.companions.items():
        is_wanted = name in named or (requested.profile and name in needs.components)
        if is_wanted and not named.get(name) and name not in requested.unwanted:
            named[name] = version.partition(".")[0]
            oldest[name] = version
    reasons = {name: why for name, why in reasons.items() if name not in requested.named}
    # Where nothing compiles, a library comes without its headers and its static twin.
    compiles = not named.keys().isdisjoint(needs.table.compiler)
    slim = set() if compiles else (reasons.keys() & needs.table.libraries) - needs.with_headers
    return dataclasses.replace(requested, named=named, oldest=oldest, slim=slim), reasons


def _nothing_available(candidate: Candidate, request: Request) -> Availability:
    release = candidate.release
    chip = chip_named(request.chip, release)
    return Availability(release, str(request.platform), candidate.source, {}, [], [], {}, chip)


def _availability(
    catalog: Catalog,
    candidate: Candidate,
    request: Request,
    requested: ComponentRequest,
    needs: ApplicationNeeds,
) -> Availability:
    """What the application brings comes only when it is named, or when a tool needs it."""
    release = candidate.release
    available = availability_of(
        catalog,
        release,
        str(request.platform),
        candidate.source,
        requested.named,
        chip_named(request.chip, release),
        requested.oldest,
        request.preferences,
    )
    components = {}
    for name, component in available.components.items():
        if component.profile == "runtime":
            lacking = {
                need: why for need, why in component.needs.items() if need not in needs.brought
            }
            on_request = component.on_request or name in needs.brought
            component = msgspec.structs.replace(component, needs=lacking, on_request=on_request)
        components[name] = component
    available = dataclasses.replace(available, components=components)
    return _with_headers(available, requested, needs) if HEADERS in requested.named else available


def _with_headers(
    available: Availability, requested: ComponentRequest, needs: ApplicationNeeds
) -> Availability:
    """The files of some brought components become one component, without their libraries."""
    names = [
        name
        for name in needs.table.extension_headers
        if name in needs.brought and name not in requested.named
    ]
    rules = [
        msgspec.structs.replace(rule, component=HEADERS) if rule.component in names else rule
        for rule in available.rules
    ]
    inputs = {file.input for name in names for file in available.files_of(name)}
    only_libraries = {name for name in inputs if f"{name}-dev" in inputs}
    headers = ComponentRecipe(
        summary=f"the headers and stubs of {', '.join(names)}",
        on_request=True,
        expected=tuple(file for name in names for file in available.components[name].expected),
    )
    return dataclasses.replace(
        available,
        components=available.components | {HEADERS: headers},
        rules=rules,
        files=[file for file in available.files if file.input not in only_libraries],
    )


def _release_reason(release: Release, needs: ApplicationNeeds) -> str:
    wanted = wanted_release(needs)
    is_wanted = f"{release.version}.".startswith(f"{wanted}.")
    if not needs.release or release.recipe.name != needs.sdk:
        return needs.reason
    if is_wanted and wanted != needs.release:
        return f"{needs.reason}, for which {wanted} is the usual release"
    if is_wanted:
        return needs.reason
    return f"{needs.reason}; this build has {release.version} in its place"


def _without_shadows(lock: Lock, needs: ApplicationNeeds, is_carried: bool) -> Layout:
    """Keeps off the loader's path the libraries that the application has itself."""
    layout = lock.layout
    table = needs.table
    names = {component.name for component in lock.components}
    folder = "".join(layout.library_folders[:1])
    if HEADERS in names:
        unwanted = [n for n in table.extension_headers if n in needs.brought and n not in names]
        globs = tuple(f"{folder}/{table.libraries[name]}" for name in unwanted)
        layout = layout.without(globs, BROUGHT)
    lends = is_carried and any(claim.is_provider for claim in needs.claims)
    if lends or (len(names) > 1 and names.isdisjoint(needs.brought)):
        return layout
    if len(names) == 1:
        return Layout()
    if lock.for_windows:  # frameworks open their DLLs by full paths
        return layout
    ours = tuple(
        table.libraries[name]
        for name in sorted(names - needs.brought.keys())
        if name in table.libraries
    )
    paths = dict(layout.environment.paths)
    folders = {name for name, target in layout.links.items() if target == folder} | {folder}
    kept = [path for path in paths.pop("LD_LIBRARY_PATH", []) if path not in folders]
    farms: tuple[Farm, ...] = ()
    if ours:
        farms = (Farm(folder, _UNSHARED_FOLDER, only=ours, with_aliases=True),)
        kept.insert(0, _UNSHARED_FOLDER)
    environment = dataclasses.replace(layout.environment, paths=paths | {"LD_LIBRARY_PATH": kept})
    return msgspec.structs.replace(layout, farms=layout.farms + farms, environment=environment)


def _application(
    needs: ApplicationNeeds,
    files: ApplicationFiles,
    chosen: Mapping[str, ChosenComponent],
    variables: Mapping[str, str],
) -> Application:
    wheels = tuple(blob.input for blob in files.wheels)
    if not files.interpreter:
        return Application(files.python, files.glibc, wheels)
    trials = []
    flags: dict[str, str] = {}
    for claim in needs.claims:
        title = claim.package.title
        if claim.framework:
            flags |= claim.framework.flags
            if code := claim.framework.trial:
                trials.append(FrameworkTrial(title, code.load, code.compute))
        elif claim.module.isidentifier():
            trials.append(FrameworkTrial(title, f"import {claim.module}"))
    loans = tuple(loan for loan in needs.table.loans if loan.component in (None, *chosen))
    places = {**variables, "app": APP, "site": site_packages(files.python)}
    plain = Application(files.python, files.glibc, wheels, loans=loans)
    return msgspec.structs.replace(
        expanded(plain, Application, places, "the table of frameworks"),
        interpreter=tuple(blob.input for blob in files.interpreter),
        flags=dict(sorted(flags.items())),
        trials=tuple(trials),
        libraries=tuple(needs.table.libraries.values()),
    )


def _with_python(lock: Lock, files: ApplicationFiles) -> Lock:
    others = tuple(component.name for component in lock.components)
    python = Component(
        name=PYTHON,
        package=f"{lock.metapackage}-{PYTHON}",
        version=files.python,
        summary="conda-forge's Python, with its libraries",
        license="Python-2.0",
        reason="--app",
        needs=(BASE,),
    )
    app = Component(
        name=APP,
        package=f"{lock.metapackage}-{APP}",
        version=lock.version,
        summary="the application's wheels",
        license="LicenseRef-Application",
        reason=f"--app: {len(files.wheels)} wheels",
        needs=(*others, PYTHON),
    )
    own = Environment(
        # The last, because a host with no /proc and no C++ run time finds nothing else.
        paths={"PATH": [f"{APP}/bin"], FALLBACK_PATH: [f"{APP}/lib"]},
        values={"PYTHONNOUSERSITE": "1"},
    )
    environment = lock.layout.environment.joined(own)
    return msgspec.structs.replace(
        lock,
        components=(*lock.components, python, app),
        layout=msgspec.structs.replace(lock.layout, environment=environment),
        bytecode_pythons=dict(files.bytecode_pythons),
    )
