"""The tables: reading them, and adding a release to a site's own."""

import dataclasses
from pathlib import Path

from sdkpack.artifacts.documents import starts_like_json
from sdkpack.base.errors import some
from sdkpack.base.text import read_limited
from sdkpack.catalog.additions import (
    Catalogued,
    check_version,
    from_apt_index,
    from_installer,
    split_release,
    write_update,
)
from sdkpack.catalog.apt import read_apt_index
from sdkpack.catalog.companion_files import from_companion_file, missing_packages
from sdkpack.catalog.nvidia import from_manifest, parse_redist
from sdkpack.catalog.updates import TableUpdate, companions
from sdkpack.model import Blob, Reporter, UsageError
from sdkpack.model.documents import MAX_DOCUMENT_BYTES, convert
from sdkpack.model.platforms import platform_named
from sdkpack.pipeline.site import Site
from sdkpack.settings import Settings, load_settings
from sdkpack.stages.fetch import fetch
from sdkpack.stages.fetch.registry_lookup import Registries
from sdkpack.stages.resolve.overview import ReleaseDetails, ReleaseSummary, details_of, summaries


def releases(settings: Settings | None = None) -> list[ReleaseSummary]:
    """Every release. An alias stands by the release that it means on this host."""
    return summaries(Site(settings).catalog)


def show(sdk: str, platform: str | None = None, settings: Settings | None = None) -> ReleaseDetails:
    return details_of(Site(settings).catalog, sdk, platform_named(platform))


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
    manifest is fetched: from `url`, or as the tables pin it for `sdk`. A companion's own
    wheel, conda package or archive is also copied into the cache.
    """
    settings = settings or load_settings()
    if not settings.meta:
        raise UsageError("no folder is named for the site's tables", "Pass --meta DIR.")
    existing = [folder for folder in settings.meta if folder.exists()]
    site = Site(dataclasses.replace(settings, meta=existing), reporter)
    product, version = split_release((sdk or "").strip().lower(), site.catalog)
    if source or (product and product not in site.catalog.recipes and not file):
        if file or url or not product:
            raise UsageError(
                "--source, and a companion's name with no file, are for adding from a registry",
                "Give --sdk NAME-VERSION, and no file or --url.",
            )
        check_version(version)
        registries = Registries(site.catalog, site.cache, site.settings, site.reporter)
        registry = (source or "").strip().lower()
        update = registries.look_up(product, version, registry, platform_named(platform))
    elif file:
        update = _from_file(Path(file), product, version, platform, url or "", site)
    else:
        path, url = _fetch_manifest(product, version, url or "", site)
        update = _from_file(path, product, version, platform, url, site)
    done = write_update(update, settings.meta[-1], site.catalog, repin=repin, dry_run=dry_run)
    if file and update.given_sha256 and not dry_run:
        _keep_for_builds(Path(file), update, site)
    return done


def _keep_for_builds(path: Path, update: TableUpdate, site: Site) -> None:
    """Whoever has a companion's file at hand may have no way to fetch it."""
    if not site.cache.get(update.given_sha256):
        site.cache.copy_in(path, update.given_sha256)
    name = companions(site.catalog)[update.product][1]
    if missing := missing_packages(update, site.catalog):
        site.reporter.warn(f"{name} also needs {some(missing, 12)}; add each in the same way")
    site.reporter.note(
        f"{path.name} is now in the cache. Build with --with {name}={update.version} and the same "
        "--meta; on another host, first `sdkpack import` it."
    )


def _fetch_manifest(product: str, version: str, url: str, site: Site) -> tuple[Path, str]:
    """The file, and the URL that it came from."""
    pin = None if url else site.catalog.table(product, version).manifest
    if pin:
        url = pin.url
    if not url:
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
    return fetch([blob], site.cache, site.settings, site.reporter)[blob.input].path, url


def _from_file(
    path: Path, product: str, version: str, platform: str | None, url: str, site: Site
) -> TableUpdate:
    if not path.is_file():
        raise UsageError(f"{path} is not a file", "Check the path, or give a URL with --url.")
    if text := read_apt_index(path):
        return from_apt_index(text, product, version, url, site.catalog)
    if not starts_like_json(path):
        update = None
        if product not in site.catalog.recipes:
            update = from_companion_file(path, product, version, platform, url, site.catalog)
        return update or from_installer(path, product, version, platform, url, site.catalog)
    manifest = parse_redist(read_limited(path, MAX_DOCUMENT_BYTES), url or path.name)
    return from_manifest(manifest, version, url, site.catalog)
