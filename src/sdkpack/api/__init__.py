"""sdkpack's Python interface. It does what the command line does, and never prints or exits.

    from sdkpack import api

    result = api.build(api.Request(sdk="cu130", source="wheels", formats=["tree"]))
    assert api.verify(result.artifacts[0].path).ok

Without `settings`, a function reads sdkpack.toml and the SDKPACK_* variables. Failures are
subclasses of `SdkpackError`, or `OSError`.
"""

from sdkpack.api.browsing import ReleaseDetails, ReleaseSummary, releases, show
from sdkpack.api.building import Build, Fetched, build, fetch, plan
from sdkpack.api.caching import (
    CacheEntry,
    Imported,
    Pruned,
    cache_entries,
    damaged_cache_entries,
    import_files,
    prune_cache,
)
from sdkpack.api.cataloguing import Catalogued, add_to_catalog
from sdkpack.api.examining import Inspection, inspect, verify
from sdkpack.api.patching import diff
from sdkpack.installer.explain import Explanation, explain
from sdkpack.installer.lifecycle import (
    Outcome,
    Status,
    install,
    prune,
    rollback,
    status,
    trust,
    uninstall,
)
from sdkpack.installer.trees import activation_script, environment
from sdkpack.installer.verify import Problem, Verdict
from sdkpack.model import (
    Artifact,
    IntegrityError,
    Lock,
    Plan,
    Reporter,
    Request,
    SdkpackError,
    UsageError,
)
from sdkpack.plugins import Plugin, installed_plugins
from sdkpack.settings import Settings, load_settings

__all__ = [
    "Artifact",
    "Build",
    "CacheEntry",
    "Catalogued",
    "Explanation",
    "Fetched",
    "Imported",
    "Inspection",
    "IntegrityError",
    "Lock",
    "Outcome",
    "Plan",
    "Plugin",
    "Problem",
    "Pruned",
    "ReleaseDetails",
    "ReleaseSummary",
    "Reporter",
    "Request",
    "SdkpackError",
    "Settings",
    "Status",
    "UsageError",
    "Verdict",
    "activation_script",
    "add_to_catalog",
    "build",
    "cache_entries",
    "damaged_cache_entries",
    "diff",
    "environment",
    "explain",
    "fetch",
    "import_files",
    "inspect",
    "install",
    "installed_plugins",
    "load_settings",
    "plan",
    "prune",
    "prune_cache",
    "releases",
    "rollback",
    "show",
    "status",
    "trust",
    "uninstall",
    "verify",
]
