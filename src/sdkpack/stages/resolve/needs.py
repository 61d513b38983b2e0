"""From the claims of an application's packages to what it needs as a whole."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sdkpack.base.versions import release_key, version_key
from sdkpack.catalog import Catalog
from sdkpack.catalog.frameworks import FrameworkTable
from sdkpack.stages.resolve.claims import Claim, Claims


@dataclass
class ApplicationNeeds:
    sdk: str
    table: FrameworkTable
    claims: list[Claim]
    release: str = ""  # or its start; empty if nothing tells
    reason: str = ""
    components: dict[str, str] = field(default_factory=dict)  # that it lacks, with the reasons
    brought: dict[str, str] = field(default_factory=dict)  # with the package that has each
    companions: dict[str, str] = field(default_factory=dict)  # the oldest that will do
    conflicts: dict[str, str] = field(default_factory=dict)  # by the SDK's or a companion's name
    remarks: list[str] = field(default_factory=list)

    @property
    def with_headers(self) -> set[str]:
        frameworks = filter(None, (claim.framework for claim in self.claims))
        return {name for framework in frameworks for name in framework.needs_headers}


def needs_from(claims: Claims, catalog: Catalog) -> ApplicationNeeds | None:
    """None for an application that uses no SDK."""
    known, remarks = _without_replaced(claims.known())
    others = claims.of_others()
    firm = [builds for builds in others if not builds[0].is_hint]
    if not known and not firm:
        firm = others
    # A package with one build leaves no choice, so it comes first.
    firm.sort(key=len)
    if not (known or firm):
        return None
    chosen = list(known)
    for builds in firm:
        fitting = [claim for claim in builds if all(_agree(claim, other) for other in chosen)]
        chosen.append((fitting or builds)[0])
    sdk = chosen[0].sdk
    needs = ApplicationNeeds(sdk, catalog.frameworks[sdk], [c for c in chosen if c.sdk == sdk])
    needs.remarks = remarks
    leader = next((claim for claim in needs.claims if claim.release), chosen[0])
    if rival := next((claim for claim in chosen if not _agree(claim, leader)), None):
        both = " and ".join(f"{claim.sdk} {claim.major}".strip() for claim in (leader, rival))
        if not needs.table.exact or rival.sdk != sdk:
            needs.conflicts[sdk] = f"the application needs both {both}: {leader}, and {rival}"
    _choose_release(needs, leader)
    _gather_components(needs, catalog)
    return needs


def _agree(first: Claim, second: Claim) -> bool:
    majors = {first.major, second.major} - {""}
    return first.sdk == second.sdk and len(majors) < 2


def _without_replaced(claims: Sequence[Claim]) -> tuple[list[Claim], list[str]]:
    """torch_npu requires torch, which an index may have only as a build for another SDK."""
    for claim in claims:
        replaced = claim.framework.replaces if claim.framework else ()
        unused = [c for c in claims if c.package.name in replaced and c.sdk != claim.sdk]
        if unused:
            kept = [c for c in claims if c.sdk != unused[0].sdk]
            remark = f"{unused[0]}, which {claim.package.name} does not use; its CPU build will do"
            return kept, [remark]
    return list(claims), []


def _choose_release(needs: ApplicationNeeds, leader: Claim) -> None:
    """What is brought decides, since headers and compilers must match it. Else the newest."""
    same = [claim for claim in needs.claims if claim.release and _agree(claim, leader)]
    brought = [claim for claim in same if claim.is_provider and "." in claim.release]
    if needs.table.exact or not same:
        best = leader
    elif brought:
        best = max(brought, key=lambda claim: len(version_key(claim.release)))
        best = next(claim for claim in same if claim.release == best.release)
    else:
        best = max(same, key=lambda claim: release_key(claim.release))
    needs.release, needs.reason = best.release, str(best)


def _gather_components(needs: ApplicationNeeds, catalog: Catalog) -> None:
    recipe = catalog.recipes[needs.sdk]
    # The libraries inside a framework's own wheel serve its extensions, but no other framework.
    has_others = any(claim.framework and claim.needs for claim in needs.claims)
    for claim in needs.claims:
        if claim.is_provider or not has_others:
            needs.brought |= dict.fromkeys(claim.brings, claim.package.title)
    asked: dict[str, Claim] = {}
    for claim in needs.claims:
        for name in claim.needs:
            if name not in needs.brought:
                needs.components.setdefault(name, f"{claim.package.title} needs it")
        for name, version in claim.companions.items():
            if name not in recipe.components or not recipe.components[name].companion:
                continue
            first = asked.setdefault(name, claim)
            if version_key(first.companions[name])[0] != version_key(version)[0]:
                needs.conflicts.setdefault(name, _two_majors(name, first, claim))
            elif not claim.is_provider:
                oldest = needs.companions.get(name, version)
                needs.companions[name] = max(oldest, version, key=version_key)
    for name, oldest in needs.companions.items():
        if name in needs.components:
            needs.components[name] = f"{asked[name].package.title} needs {_line(name, oldest)}"


def _line(name: str, oldest: str) -> str:
    major = oldest.partition(".")[0]
    return f"{name} {major}" + (f", from {oldest}" if "." in oldest else "")


def _two_majors(name: str, *claims: Claim) -> str:
    wishes = [
        f"{claim.package.title} {'is' if claim.is_provider else 'needs'} "
        f"{name} {version_key(claim.companions[name])[0]}"
        for claim in claims
    ]
    return f"the application needs two major versions of {name}: {', and '.join(wishes)}"
