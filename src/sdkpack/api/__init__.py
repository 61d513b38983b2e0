"""sdkpack's Python interface. It does what the command line does, and never prints or exits.

    from sdkpack import api

    result = api.build(api.Request(sdk="cu130", source="wheels", formats=["tree"]))
    assert api.verify(result.artifacts[0].path).ok

Without `settings`, a function reads sdkpack.toml and the SDKPACK_* variables. Failures are
subclasses of `SdkpackError`, or `OSError`.
"""

from sdkpack.api.artifacts import diff, inspect, verify
from sdkpack.api.audits import AuditReport, BuildAudit, JudgedAdvisory, JudgedWaiver, audit
from sdkpack.api.builds import build, fetch, plan
from sdkpack.api.cache import (
    CacheEntry,
    Pruned,
    cache_entries,
    damaged_cache_entries,
    import_files,
    prune_cache,
)
from sdkpack.api.catalog import add_to_catalog, releases, show
from sdkpack.api.companions import companion, companion_names, releases_named
from sdkpack.api.containers import build_in_container, try_in_containers
from sdkpack.api.differences import compare, measure_patch
from sdkpack.api.nodes import doctor, save_host_facts
from sdkpack.api.uploads import Published, publish
from sdkpack.artifacts.differences import Difference
from sdkpack.artifacts.reader import Inspection
from sdkpack.catalog.additions import Catalogued
from sdkpack.images.engine import ContainerOptions
from sdkpack.installer.install import install
from sdkpack.installer.lifecycle import Outcome, Status, prune, rollback, status, trust, uninstall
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
from sdkpack.model.comparison import Comparison
from sdkpack.node.bench import bench
from sdkpack.node.bench.report import report
from sdkpack.node.check import check
from sdkpack.node.findings import Finding, Findings
from sdkpack.pipeline.imports import Imported
from sdkpack.pipeline.task import Build, Fetched
from sdkpack.pipeline.trials import Trial, check_build
from sdkpack.plugins import Plugin, installed_plugins
from sdkpack.settings import Settings, load_settings
from sdkpack.stages.resolve.overview import CompanionSummary, ReleaseDetails, ReleaseSummary
from sdkpack.tree.activation import activation_script, environment
from sdkpack.tree.explain import Explanation, explain
from sdkpack.tree.verify import Problem, Verdict

__all__ = [
    "Artifact",
    "AuditReport",
    "Build",
    "BuildAudit",
    "CacheEntry",
    "Catalogued",
    "CompanionSummary",
    "Comparison",
    "ContainerOptions",
    "Difference",
    "Explanation",
    "Fetched",
    "Finding",
    "Findings",
    "Imported",
    "Inspection",
    "IntegrityError",
    "JudgedAdvisory",
    "JudgedWaiver",
    "Lock",
    "Outcome",
    "Plan",
    "Plugin",
    "Problem",
    "Pruned",
    "Published",
    "ReleaseDetails",
    "ReleaseSummary",
    "Reporter",
    "Request",
    "SdkpackError",
    "Settings",
    "Status",
    "Trial",
    "UsageError",
    "Verdict",
    "activation_script",
    "add_to_catalog",
    "audit",
    "bench",
    "build",
    "build_in_container",
    "cache_entries",
    "check",
    "check_build",
    "companion",
    "companion_names",
    "compare",
    "damaged_cache_entries",
    "diff",
    "doctor",
    "environment",
    "explain",
    "fetch",
    "import_files",
    "inspect",
    "install",
    "installed_plugins",
    "load_settings",
    "measure_patch",
    "plan",
    "prune",
    "prune_cache",
    "publish",
    "releases",
    "releases_named",
    "report",
    "rollback",
    "save_host_facts",
    "show",
    "status",
    "trust",
    "try_in_containers",
    "uninstall",
    "verify",
]
