"""`catalog`: a new release, from a manifest, an installer or a registry, into a site's tables."""

import dataclasses
import difflib
import re
from dataclasses import dataclass
from pathlib import Path

import msgspec

from sdkpack.api.registry_additions import companions, from_registry
from sdkpack.archives import extractor_for
from sdkpack.base.errors import errors_about, some, suggest
from sdkpack.base.files import replace_file
from sdkpack.base.streams import read_head, read_span, sha256_and_md5
from sdkpack.base.text import decode, read_limited
from sdkpack.catalog.apt import apt_files, read_apt_index, wheels_beside
from sdkpack.catalog.nvidia import from_manifest, parse_redist
from sdkpack.catalog.tables import KEY_FIELDS, File
from sdkpack.catalog.updates import TableUpdate, named_like, plain_version
from sdkpack.model import Blob, IntegrityError, Reporter, UsageError
from sdkpack.model.documents import MAX_DOCUMENT_BYTES, convert
from sdkpack.model.platforms import platform_named
from sdkpack.pipeline.site import Site
from sdkpack.settings import Settings, load_settings
from sdkpack.stages.fetch import fetch
from sdkpack.tree.manifest import VERSION_PATTERN


@dataclass(frozen=True)
class Catalogued:
    product: str
    version: str
    table: Path
    added: list[str]  # file names
    repinned: list[str]
    diff: str  # empty if the tables had it all


def add_to_catalog(
    file: Path | str | None = None,
    *,
    sdk: str | None = None,
    platform: str | None = None,
    url: str | None = None,
    source: str | None = None,
    repin: bool = False,
    dry_run: bool = False,
    settings: Settings | None = None,
    reporter: Reporter | None = None,
) -> Catalogued:
    """Write what `file` pins into the last of the site's meta folders.

    With no file, `sdk` is looked up by name in the registry of `source`; without that too, the
    manifest is fetched: from `url`, or as the tables pin it for `sdk`.
    """
    settings = settings or load_settings()
    if not settings.meta:
        raise UsageError("no folder is named for the site's tables", "Pass --meta DIR.")
    existing = [folder for folder in settings.meta if folder.exists()]
    site = Site(dataclasses.replace(settings, meta=existing), reporter)
    product, version = _named((sdk or "").strip().lower(), site)
    if source or (product and product not in site.catalog.recipes):
        if file or url or not product:
            raise UsageError(
                "--source, and a companion's name, are for adding by name from a registry",
                "Give --sdk NAME-VERSION, and no file or --url.",
            )
        _check_version(version)
        source = (source or "").strip().lower()
        addition = from_registry(product, version, source, platform_named(platform), site)
    else:
        addition = _read(Path(file) if file else None, product, version, platform, url or "", site)
        _check_version(addition.version)
    added, repinned = _news(addition, repin, site)
    path = settings.meta[-1] / addition.product / f"{addition.version}.toml"
    old = new = decode(read_limited(path, MAX_DOCUMENT_BYTES), path) if path.exists() else ""
    if added or repinned:
        from sdkpack.catalog.editing import with_files  # tomlkit is slow to import

        new = with_files(old, [*added, *repinned], addition.spelling)
    if new != old and not dry_run:
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, new.encode())
    diff = difflib.unified_diff(old.splitlines(True), new.splitlines(True), str(path), str(path))
    names = [file.name for file in added], [file.name for file in repinned]
    return Catalogued(addition.product, addition.version, path, *names, "".join(diff))


def _named(sdk: str, site: Site) -> tuple[str, str]:
    """The product and the version; both empty if nothing was named."""
    if not sdk:
        return "", ""
    products = [*site.catalog.recipes, *companions(site.catalog)]
    if not (product := next((name for name in products if sdk.startswith(f"{name}-")), "")):
        forms = (f"{name}-VERSION" for name in products)
        raise UsageError(f"{sdk!r} is not a whole release's name", suggest(sdk, forms))
    return product, plain_version(sdk.removeprefix(f"{product}-"))


def _check_version(version: str) -> None:
    if not re.match(VERSION_PATTERN, version):
        raise UsageError(f"{version!r} is not a version", "Pass --sdk NAME-VERSION.")


def _read(
    path: Path | None, product: str, version: str, platform: str | None, url: str, site: Site
) -> TableUpdate:
    if path is None:
        pin = None if url else site.catalog.table(product, version).manifest
        if not (url := url or (pin.url if pin else "")):
            raise UsageError(
                f"the tables pin no manifest for {product}-{version}"
                if product
                else "there is nothing to add",
                "Give a manifest or an installer, a manifest's --url, or a registry's --source.",
            )
        fields = {"input": "manifest", "filename": "manifest.json", "container": "json", "url": url}
        blob = convert(fields | {"sha256": pin and pin.sha256}, Blob, "--url")
        if not pin:
            site.cache.note(blob.key, "")  # what was there before may since have been replaced
        path = fetch([blob], site.cache, site.settings, site.reporter)[blob.input].path
    elif not path.is_file():
        raise UsageError(f"{path} is not a file", "Check the path, or give a URL with --url.")
    is_json = re.match(rb"[\xef\xbb\xbf\xfe\xff\0\s]*\{", read_head(path, 256))
    if text := read_apt_index(path):
        return _apt(text, product, version, url, site)
    if not is_json:
        return _installer(path, product, version, platform, url, site)
    manifest = parse_redist(read_limited(path, MAX_DOCUMENT_BYTES), url or path.name)
    return from_manifest(manifest, version, url, site.catalog)


def _installer(
    path: Path, product: str, version: str, platform: str | None, url: str, site: Site
) -> TableUpdate:
    with errors_about(path):
        extractor = extractor_for(path)
        extractor.describe(path)
    sha256, md5 = sha256_and_md5(read_span(path))
    row = {"container": extractor.name, "size": path.stat().st_size, "sha256": sha256, "md5": md5}
    row |= {"url": url} if url else {"filename": path.name}
    known = [p for p in site.catalog.pins_with(path.name) if version in ("", p.version)]
    if known:  # one package may be in a table under several roles
        roles = (dict(zip(KEY_FIELDS, pin.file.key, strict=True)) for pin in known)
        files = [convert(row | role, File, path) for role in roles]
        return TableUpdate(known[0].product, known[0].version, files)
    told = named_like(path.name, site.catalog)
    spelling = told.get("version", "") if not version else ""
    product, version = (product, version) if product else (told.get("sdk", ""), spelling)
    if not product or not (platform or told):
        raise UsageError(
            f"the name {path.name} does not tell its release and platform",
            "Pass --sdk NAME-VERSION and --platform.",
        )
    publishing = site.catalog.recipes[product].publishing
    row |= {
        "source": publishing.installer_source,
        "platform": platform_named(platform or told["platform"]),
        "variant": told.get("chip", "").lower(),
        "input": told.get("input", publishing.installer_input).lower(),
        "headers": publishing.headers,
    }
    version = plain_version(version)
    return TableUpdate(
        product, version, [convert(row, File, path)], spelling * (spelling != version)
    )


def _apt(text: str, product: str, version: str, url: str, site: Site) -> TableUpdate:
    recipe = site.catalog.recipes.get(product)
    if not recipe or not recipe.publishing.apt_source or not (url or recipe.publishing.apt_via):
        raise UsageError(
            "an apt index needs its --url, and --sdk NAME-VERSION of an SDK that comes as debs",
            "For example: --sdk rocm-7.2.2 --url URL/dists/jammy/main/binary-amd64/Packages.gz",
        )
    files = list(apt_files(text, url, recipe, version))
    table = site.catalog.table(product, version)
    return TableUpdate(product, version, files + wheels_beside(files, table, recipe))


def _news(addition: TableUpdate, repin: bool, site: Site) -> tuple[list[File], list[File]]:
    """The files that the tables lack a SHA-256 for, and those that contradict the tables."""
    known = {
        file.key: file for file in site.catalog.table(addition.product, addition.version).files
    }
    added, repinned, clashes = [], [], []
    for file in addition.files:
        old = known.get(file.key)
        if old is None:
            added.append(file)
            continue
        if file.sha256 in old.blob.hashes:
            if old.size is None and old.requirement and not old.alternatives:
                added.append(msgspec.structs.replace(old, size=file.size))
            continue
        changes = {"sha256": file.sha256, "md5": file.md5, "size": file.size, "alternatives": ()}
        place = {"url": file.url, "filename": None} if file.url else {}
        if file.requirement or file.channel or file.via:
            updated = msgspec.structs.replace(file, since=old.since, before=old.before)
        else:
            updated = msgspec.structs.replace(old, **changes, **place)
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
