"""Adding a release to a site's tables: what a file pins, and what of that is new."""

import difflib
import re
from dataclasses import dataclass
from pathlib import Path

import msgspec

from sdkpack.archives import extractor_for
from sdkpack.base.errors import errors_about, some, suggest
from sdkpack.base.files import replace_file
from sdkpack.base.folders import ensure_own_folder
from sdkpack.base.streams import read_span, sha256_and_md5
from sdkpack.base.text import decode, read_limited
from sdkpack.catalog import Catalog
from sdkpack.catalog.apt import apt_files, wheels_beside
from sdkpack.catalog.tables import KEY_FIELDS, File
from sdkpack.catalog.updates import TableUpdate, companions, named_like, plain_version
from sdkpack.model import IntegrityError, UsageError
from sdkpack.model.documents import MAX_DOCUMENT_BYTES, convert
from sdkpack.model.platforms import platform_named
from sdkpack.tree.manifest import VERSION_PATTERN


@dataclass(frozen=True)
class Catalogued:
    product: str
    version: str
    table: Path
    added: list[str]  # file names
    repinned: list[str]
    diff: str  # empty if the tables had it all


def split_release(sdk: str, catalog: Catalog) -> tuple[str, str]:
    """The product and the version; both empty if nothing was named."""
    if not sdk:
        return "", ""
    products = [*catalog.recipes, *companions(catalog)]
    if not (product := next((name for name in products if sdk.startswith(f"{name}-")), "")):
        forms = (f"{name}-VERSION" for name in products)
        raise UsageError(f"{sdk!r} is not a whole release's name", suggest(sdk, forms))
    return product, plain_version(sdk.removeprefix(f"{product}-"))


def check_version(version: str) -> None:
    if not re.match(VERSION_PATTERN, version):
        raise UsageError(f"{version!r} is not a version", "Pass --sdk NAME-VERSION.")


def from_installer(
    path: Path, product: str, version: str, platform: str | None, url: str, catalog: Catalog
) -> TableUpdate:
    with errors_about(path):
        extractor = extractor_for(path)
        extractor.describe(path)
    sha256, md5 = sha256_and_md5(read_span(path))
    row = {"container": extractor.name, "size": path.stat().st_size, "sha256": sha256, "md5": md5}
    row |= {"url": url} if url else {"filename": path.name}
    known = [p for p in catalog.pins_with(path.name) if version in ("", p.version)]
    if known:  # one package may be in a table under several roles
        roles = (dict(zip(KEY_FIELDS, pin.file.key, strict=True)) for pin in known)
        files = [convert(row | role, File, path) for role in roles]
        return TableUpdate(known[0].product, known[0].version, files)
    told = named_like(path.name, catalog)
    spelling = told.get("version", "") if not version else ""
    product, version = (product, version) if product else (told.get("sdk", ""), spelling)
    if not product or not (platform or told):
        raise UsageError(
            f"the name {path.name} does not tell its release and platform",
            "Pass --sdk NAME-VERSION and --platform.",
        )
    publishing = catalog.recipes[product].publishing
    row |= {
        "source": publishing.installer_source,
        "platform": platform_named(platform or told["platform"]),
        "variant": told.get("chip", "").lower(),
        "input": told.get("input", publishing.installer_input).lower(),
        "headers": publishing.headers,
    }
    version = plain_version(version)
    if spelling == version:
        spelling = ""
    return TableUpdate(product, version, [convert(row, File, path)], spelling)


def from_apt_index(
    text: str, product: str, version: str, url: str, catalog: Catalog
) -> TableUpdate:
    recipe = catalog.recipes.get(product)
    if not recipe or not recipe.publishing.apt_source or not (url or recipe.publishing.apt_via):
        raise UsageError(
            "an apt index needs its --url, and --sdk NAME-VERSION of an SDK that comes as debs",
            "For example: --sdk rocm-7.2.2 --url URL/dists/jammy/main/binary-amd64/Packages.gz",
        )
    files = list(apt_files(text, url, recipe, version))
    table = catalog.table(product, version)
    return TableUpdate(product, version, files + wheels_beside(files, table, recipe))


def write_update(
    update: TableUpdate, folder: Path, catalog: Catalog, *, repin: bool, dry_run: bool
) -> Catalogued:
    check_version(update.version)
    added, repinned = _new_pins(update, repin, catalog)
    path = folder / update.product / f"{update.version}.toml"
    old = new = decode(read_limited(path, MAX_DOCUMENT_BYTES), path) if path.exists() else ""
    if added or repinned:
        from sdkpack.catalog.editing import with_files  # tomlkit is slow to import

        new = with_files(old, [*added, *repinned], update.spelling)
    if new != old and not dry_run:
        ensure_own_folder(path.parent)
        replace_file(path, new.encode())
    diff = difflib.unified_diff(old.splitlines(True), new.splitlines(True), str(path), str(path))
    return Catalogued(
        product=update.product,
        version=update.version,
        table=path,
        added=[file.name for file in added],
        repinned=[file.name for file in repinned],
        diff="".join(diff),
    )


def _new_pins(update: TableUpdate, repin: bool, catalog: Catalog) -> tuple[list[File], list[File]]:
    """The files that the tables lack a SHA-256 for, and those that contradict the tables."""
    known = {file.key: file for file in catalog.table(update.product, update.version).files}
    added = []
    repinned = []
    clashes = []
    for file in update.files:
        old = known.get(file.key)
        if old is None:
            added.append(file)
            continue
        if file.sha256 in old.blob.hashes:
            if file.preferred and not old.preferred:
                added.append(msgspec.structs.replace(old, preferred=True))
            elif old.size is None and old.requirement and not old.alternatives:
                added.append(msgspec.structs.replace(old, size=file.size))
            continue
        changes = {"sha256": file.sha256, "md5": file.md5, "size": file.size, "alternatives": ()}
        place = {"url": file.url, "filename": None} if file.url else {}
        if file.requirement or file.channel or file.via:
            updated = msgspec.structs.replace(file, since=old.since, before=old.before)
        else:
            updated = msgspec.structs.replace(old, **changes, **place)
        updated = msgspec.structs.replace(updated, preferred=file.preferred or old.preferred)
        if old.sha256 or (old.md5 and old.md5 != file.md5):
            repinned.append(updated)
            ours = file.sha256 if old.sha256 else file.md5
            clashes.append(f"\n  {old.name}: pinned as {old.sha256 or old.md5}, now {ours}")
        else:
            added.append(updated)
    if clashes and not repin:
        raise IntegrityError(
            f"this contradicts the tables:{some(clashes, 10)}",
            "If the vendor really replaced the file and you trust the new one, pass --repin.",
        )
    return added, repinned
