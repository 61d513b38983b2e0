"""Planning, fetching and building."""

from sdkpack.model import Plan, Reporter, Request
from sdkpack.pipeline import build as flow
from sdkpack.pipeline.plan import resolve_request
from sdkpack.pipeline.site import Site
from sdkpack.pipeline.task import Build, Fetched
from sdkpack.settings import Settings


def plan(
    request: Request, settings: Settings | None = None, reporter: Reporter | None = None
) -> Plan:
    """What `build` would do if the first source is within reach.

    Uses no network or cache, except to resolve an application.
    """
    return resolve_request(request, Site(settings, reporter)).plan


def fetch(
    request: Request, settings: Settings | None = None, reporter: Reporter | None = None
) -> Fetched:
    """Fill the cache with all that `request` needs, and write its lock."""
    return flow.fetch(request, Site(settings, reporter))


def build(
    request: Request, settings: Settings | None = None, reporter: Reporter | None = None
) -> Build:
    """Make the artifacts that `request` asks for. On any failure, none of them appears.

    If a bundle's runtime cannot be had, the other formats are made and `skipped` says why.
    """
    return flow.build(request, Site(settings, reporter))
