"""An audit as one HTML page that needs no script and no network."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from typing import Any

from sdkpack.audit.provenance import Provenance
from sdkpack.audit.results import AuditReport, BuildAudit, JudgedAdvisory, counted, gate_verdict
from sdkpack.audit.subjects import Subject
from sdkpack.base.errors import some
from sdkpack.base.files import human_size

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 68rem; margin: 2.5rem auto;
  padding: 0 1.2rem; color: #1c2430; background: #fff; font-variant-ligatures: none }
h1 { margin: 0; font-size: 1.7rem; line-height: 1.25 }
h2 { margin: 2.6rem 0 .5rem; font-size: 1.2rem }
h3 { margin: 1.6rem 0 .2rem; font-size: 1rem } p { margin: .4rem 0 } a { color: #1553a8 }
.quiet, small { color: #596579; font-weight: 400 } small { display: block }
nav { margin: 1rem 0 } nav a { margin-right: 1.1rem; white-space: nowrap }
.box { margin: 1rem 0; padding: .7rem 1rem; border-left: 4px solid #8794a8; background: #f3f5f8 }
.box.open { border-color: #c2300f; background: #fdf1ed }
.box.limit { border-color: #c98a00; background: #fff8e6 } .box b { font-size: 1.05rem }
.counts { display: flex; flex-wrap: wrap; gap: .7rem; margin: 1rem 0 }
.counts div { flex: 1 1 8rem; padding: .6rem .9rem; border: 1px solid #dde2ea; border-radius: 6px }
.counts b { display: block; font-size: 1.7rem; line-height: 1.2 }
.scroll { overflow-x: auto } table { border-collapse: collapse; width: 100%; font-size: .93em }
td, th { text-align: left; vertical-align: top; padding: .35rem .9rem .35rem 0;
  border-bottom: 1px solid #dde2ea } th { color: #596579; font-weight: 600; white-space: nowrap }
code, pre { font: .88em/1.45 ui-monospace, monospace; overflow-wrap: anywhere }
pre { white-space: pre-wrap; background: #f3f5f8; padding: 1rem } .whole { white-space: nowrap }
.badge { padding: .05rem .5rem; border-radius: 1rem; white-space: nowrap; background: #e4e8ef }
.medium { background: #ffe7a8 } .high, .critical { background: #c2300f; color: #fff }
.critical { background: #70130a } details { margin: .5rem 0 } summary { cursor: pointer }
.advisories th:nth-child(1) { width: 9rem } .advisories th:nth-child(2) { width: 6.5rem }
.advisories th:nth-child(3) { width: 13rem } .advisories th:nth-child(5) { width: 18rem }
@media print { nav { display: none } tr { break-inside: avoid } body { margin: 0; font-size: 11px }
  .badge { print-color-adjust: exact } }
"""
_SECTIONS = {
    "advisories": "Advisories",
    "waivers": "Waivers",
    "contents": "Contents",
    "origins": "Origins and hashes",
    "licences": "Licence texts",
}


def page(
    subject: Subject,
    report: AuditReport,
    provenance: Provenance,
    sbom: Mapping[str, Any],
    texts: Mapping[str, bytes],
    lacking_texts: str,
) -> str:
    (build,) = report.builds
    title = escape(f"Audit of {build.title}")
    sections = {
        "advisories": _advisories(build),
        "waivers": _waivers(report),
        "contents": _contents(sbom),
        "origins": _origins(subject, provenance),
        "licences": _licences(texts, lacking_texts),
    }
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width">',
        f"<title>{title}</title><style>{_STYLE}</style><h1>{title}</h1>",
        _p(
            f"The {build.kind} {build.path.resolve().name}, "
            f"audited at {report.time} by sdkpack {report.sdkpack}",
            "quiet",
        ),
        "<nav>"
        + " ".join(f'<a href="#{k}">{name}</a>' for k, name in _SECTIONS.items())
        + "</nav>",
        *_summary(build, report, provenance),
    ]
    for anchor, name in _SECTIONS.items():
        parts += [f'<h2 id="{anchor}">{name}</h2>', *sections[anchor]]
    return "\n".join(parts) + "\n"


def _p(text: str, kind: str = "") -> str:
    return f'<p class="{kind}">{escape(text)}</p>' if text else ""


def _box(kind: str, headline: str, paragraphs: Iterable[str]) -> str:
    body = "".join(map(_p, paragraphs))
    return (
        f'<div class="box {kind}"><b>{escape(headline[:1].upper() + headline[1:])}</b>{body}</div>'
    )


def _code(text: str) -> str:
    return f"<code>{escape(text)}</code>"


def _small(text: str) -> str:
    return f"<small>{escape(text)}</small>" if text else ""


def _whole(text: str) -> str:
    return f'<span class="whole">{escape(text)}</span>'


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]], kind: str = "") -> str:
    """The cells are HTML."""
    lines = ["<tr>" + "".join(f"<th>{head}" for head in heads)]
    lines += ("<tr>" + "".join(f"<td>{cell}" for cell in row) for row in rows)
    return f'<div class="scroll {kind}"><table>' + "\n".join(lines) + "</table></div>"


def _summary(build: BuildAudit, report: AuditReport, provenance: Provenance) -> Iterator[str]:
    is_open = build.in_state("affected") or build.in_state("unknown") or not build.covered
    yield _box("open" if is_open else "", build.verdict, [gate_verdict(report), *build.notes])
    if build.advisories:
        counts = {
            "apply": len(build.in_state("affected")),
            "of them waived": sum(1 for item in build.in_state("affected") if item.waiver),
            "cannot be ruled out": len(build.in_state("unknown")),
            "component left out": len(build.in_state("left-out")),
            "already fixed": len(build.in_state("fixed")),
        }
        tiles = "".join(f"<div><b>{count}</b>{name}</div>" for name, count in counts.items())
        yield f'<div class="counts">{tiles}</div>'
    no_data = (
        f"No data for these parts: {', '.join(build.not_covered)}." if build.not_covered else ""
    )
    yield _box("limit", "What this audit covers", [report.coverage, no_data, *report.warnings])
    if build.judged_by == "files":
        method = "By the files that its manifest lists, and by their versions. No code was scanned."
    else:
        method = "By the components and wheels that the lock names. No code was scanned."
    facts = [("Signer", provenance.signer), ("Integrity", provenance.integrity), ("Method", method)]
    facts += (
        ("Table", f"{table.path.name} of {table.date}, from {table.made_from}")
        for table in report.tables
    )
    yield "<table>" + "".join(f"<tr><th>{k}<td>{escape(v)}" for k, v in facts) + "</table>"


def _advisory_row(advisory: JudgedAdvisory) -> list[str]:
    name = _whole(advisory.id)
    if advisory.link:
        name = f'<a href="{escape(advisory.link)}" rel="noreferrer">{name}</a>'
    rating = f"{advisory.severity} {advisory.score:.1f}"
    badge = (
        f'<span class="badge {advisory.severity}" title="{escape(advisory.vector)}">{rating}</span>'
    )
    if advisory.fails:
        badge += "<small>fails the gate</small>"
    where = _whole(", ".join(advisory.components))
    for copy in advisory.copies:
        is_elsewhere = copy.held_by == "wheel" or copy.holder != copy.component
        where += _small(
            f"in {copy.place}" if is_elsewhere else some(copy.files, 1) if copy.files else ""
        )
    release, *other_ways = re.split("[,;] ", advisory.remedy, maxsplit=1)
    remedy = _whole(release) + _small("".join(other_ways))
    if waiver := advisory.waiver:
        remedy += f"<small><b>Waived:</b> {escape(waiver.reason)}</small>"
    return [name, badge, where, escape(advisory.weakness) + _small(advisory.note), remedy]


def _advisory_table(advisories: Sequence[JudgedAdvisory]) -> str:
    heads = ("Advisory", "Severity", "Component", "Weakness", "What ends it")
    return _table(heads, map(_advisory_row, advisories), "advisories")


def _advisories(build: BuildAudit) -> Iterator[str]:
    if not build.advisories:
        yield _p("The table has no data for this build. That does not mean that it has no flaws.")
    if affected := build.in_state("affected"):
        yield "<h3>These apply</h3>" + _advisory_table(affected)
    if unknown := build.in_state("unknown"):
        yield "<h3>These cannot be ruled out</h3>"
        yield _p("The build has a copy of the component whose release is not known.", "quiet")
        yield _advisory_table(unknown)
    closed = {
        "the component is left out": build.in_state("left-out"),
        "this release has the fix": build.in_state("fixed"),
    }
    for why, advisories in closed.items():
        if advisories:
            summary = f"Not counted, because {why}: {counted(len(advisories))}"
            yield f"<details><summary>{summary}</summary>{_advisory_table(advisories)}</details>"


def _waivers(report: AuditReport) -> Iterator[str]:
    if not report.waivers:
        yield _p("There are none.")
        return
    rows = (
        [_whole(waiver.id), waiver.state, _whole(waiver.until or "no end"), escape(waiver.reason)]
        for waiver in report.waivers
    )
    yield _table(("Waiver", "State", "Until", "Reason"), rows)


def _contents(sbom: Mapping[str, Any]) -> Iterator[str]:
    rows = []
    for item in sbom["components"]:
        if item["type"] == "file":
            continue
        (license,) = item.get("licenses", [{"expression": "not known"}])
        own = [f"the vendor's {entry['value']}" for entry in item.get("properties", ())]
        rows.append(
            [
                _whole(item["name"]) + _small(item.get("description", "")),
                _whole(item["version"]) + _small("".join(own)),
                escape(license.get("expression") or license["license"]["name"]),
                "<br>".join(_code(item[key]) for key in ("purl", "cpe") if key in item),
            ]
        )
    yield _table(("Package", "Version", "Licence", "Identifiers"), rows)


def _origins(subject: Subject, provenance: Provenance) -> Iterator[str]:
    if provenance.files:
        yield "<h3>What was audited</h3>"
        rows = (
            [escape(f.name), _whole(human_size(f.size)), _code(f.sha256)] for f in provenance.files
        )
        yield _table(("File", "Size", "SHA-256"), rows)
    yield "<h3>What it is made from</h3>"
    inputs = [
        [
            escape(item.filename) + _small(item.origin),
            _whole(human_size(item.size) if item.size else "not known"),
            _code(item.sha256 or "not known yet")
            + _small("" if item.pinned else "not pinned: no table or index vouches for this hash"),
        ]
        for item in subject.manifest.inputs
    ]
    yield _table(("File and origin", "Size", "SHA-256"), inputs)


def _licences(texts: Mapping[str, bytes], lacking: str) -> Iterator[str]:
    if lacking:
        yield f'<div class="box limit">{_p(lacking)}</div>'
    paths_by_text: dict[bytes, list[str]] = {}
    for path, text in texts.items():
        paths_by_text.setdefault(text, []).append(path)
    for text, paths in paths_by_text.items():
        same = (
            f' <span class="quiet">and {len(paths) - 1} more with this text</span>'
            if paths[1:]
            else ""
        )
        body = (
            "This is not a text file. The export has it."
            if b"\0" in text
            else text.decode(errors="replace")
        )
        yield (
            f"<details><summary>{escape(paths[0])}{same}</summary>"
            f"{_small(', '.join(paths[1:]))}<pre>{escape(body)}</pre></details>"
        )
