"""Which source a build takes when the vendor is out of reach, and whether its files are there."""

from collections.abc import Callable, Collection, Mapping

from sdkpack.base.errors import some
from sdkpack.base.files import human_size
from sdkpack.model import Blob, Lock, Plan, SdkpackError, UsageError
from sdkpack.pipeline.site import Site
from sdkpack.stages.fetch.channel_index import as_last_pinned
from sdkpack.stages.fetch.fetcher import by_hand

# For `--source auto`: makes the plan of each source that may stand in.
Fallbacks = Mapping[str, Callable[[], Plan]]


def choose_source(
    first: Plan, fallbacks: Fallbacks, site: Site, is_built: Callable[[Plan], bool]
) -> Plan:
    """The first plan, or an announced fallback if that cannot be reached."""
    if not fallbacks or is_built(first):
        return first
    why = _why_unreachable(first, site)
    if not why:
        return first
    refusals: dict[str, str] = {}
    for source, make_plan in fallbacks.items():
        try:
            plan = make_plan()
        except UsageError as error:
            refusals[source] = error.message
            continue
        if missing := _essentials_missing(plan.lock, site):
            refusals[source] = f"it has no {some(missing)}"
        elif is_built(plan) or not (obstacle := _obstacle(plan, site)):
            site.reporter.warn(_announcement(why, plan.lock, site))
            return plan
        elif plan.lock.is_fallback:
            refusals[source] = obstacle
    if not refusals or site.settings.offline:
        return first  # its failure names each file that is needed
    raise SdkpackError(
        f"{why}, and no other source will do:"
        + "".join(f"\n  {source}: {reason}" for source, reason in refusals.items()),
        "Name a mirror with --mirror, or give the vendor's file with --installer. To build with "
        "what one source has, name it with --source.",
    )


def require_packages(lock: Lock, at_hand: Collection[str], site: Site) -> None:
    """Refuses before any download if a registry has dropped a pinned package."""
    wanted = [blob for blob in _uncached(lock, site) if blob.input not in at_hand]
    if len(wanted) > 1 and (absent := site.reach.first_absent(wanted)):
        blob, why = absent
        raise SdkpackError(
            f"cannot fetch {blob.filename}: {why}",
            f"Try another mirror, or get {by_hand(blob)} by hand and pass it to `sdkpack import`. "
            f"Others may be missing too; --dry-run -v lists all. {blob.advice}".strip(),
        )


def _uncached(lock: Lock, site: Site) -> list[Blob]:
    blobs = (as_last_pinned(blob, site.cache) for blob in lock.blobs)
    return [blob for blob in blobs if not site.cache.find(blob)]


def _why_unreachable(plan: Plan, site: Site) -> str | None:
    return site.reach.why_unavailable(_uncached(plan.lock, site))


def _obstacle(plan: Plan, site: Site) -> str | None:
    if why := _why_unreachable(plan, site):
        return why
    absent = site.reach.first_absent(plan.lock.blobs)
    return absent[1] if absent else None


def _essentials_missing(lock: Lock, site: Site) -> list[str]:
    components = site.catalog.recipes[lock.sdk].components
    return [name for name in lock.lacks if name in components and components[name].essential]


def _announcement(why: str, lock: Lock, site: Site) -> str:
    summary = site.catalog.recipes[lock.sdk].sources[lock.source].summary
    sizes = [blob.size for blob in _uncached(lock, site)]
    amount = human_size(sum(filter(None, sizes))) if sizes else "nothing"
    if not all(sizes):
        amount = f"more than {amount}"
    text = f"{why}; falling back to {summary}: {lock.sdk} {lock.version}, {amount} to download."
    return f"{text} The result is degraded." if lock.degraded else text
