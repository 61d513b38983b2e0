"""A fleet's results as one HTML page that needs no script and no network."""

from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path

from sdkpack.base.files import replace_file
from sdkpack.node.bench.fleet import SLOW_BELOW, Figure, Fleet, compare

_CHARTS_SHOWN, _CHARTS_KEPT = 3, 24  # of each benchmark, the least even first
_WIDTH = 960
_HEIGHT = 150
_LEFT = 64
_BELOW = 22
_MAX_LABELS = 4
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem;
  color: #1c2430; background: #fff }
h1 { margin-bottom: 0 } h2 { margin-top: 2.2rem } h3 { font-size: 1em; margin: 1.2rem 0 .2rem }
table { border-collapse: collapse; width: 100% } small, .quiet { color: #596579; font-weight: 400 }
td, th { text-align: left; padding: .3rem .8rem .3rem 0; border-bottom: 1px solid #dde2ea }
td:first-child, .bad { color: #c2300f; font-weight: 600 }
summary { cursor: pointer; margin-top: 1rem }
svg { width: 100%; font-size: 12px } rect { fill: #9fb4cf } rect.slow, text.slow { fill: #c2300f }
text { fill: #596579 } line { stroke: #1c2430 } line.usual { stroke-dasharray: 4 4 }
"""


def report(
    folders: Sequence[Path | str], output: Path | str, slow_below: float = SLOW_BELOW
) -> Fleet:
    fleet = compare(folders, slow_below)
    replace_file(Path(output), _page(fleet, slow_below).encode(errors="replace"))
    return fleet


def _page(fleet: Fleet, slow_below: float) -> str:
    bad = len({suspect.host for suspect in fleet.suspects})
    total = len(fleet.hosts)
    verdict = f"{bad} of {total} nodes to look at" if bad else f"None of {total} nodes stands out"
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width">',
        f"<title>{verdict}</title><style>{_STYLE}</style><h1>{verdict}</h1>",
        f'<p class="quiet">{escape("; ".join(fleet.titles))}. A node is slow where the median of '
        f"its runs is below {slow_below:.0%} of the usual speed, the median of all nodes.</p>",
        *(f'<p class="bad">Left out: {escape(why)}</p>' for why in fleet.unreadable),
    ]
    if fleet.suspects:
        parts.append("<table><tr><th>Node<th>Benchmark<th>Speed<th>Finding")
        for s in fleet.suspects:
            cells = (s.host, s.benchmark, f"{s.share:.0%}" if s.share else "", s.why)
            parts.append("<tr>" + "".join(f"<td>{escape(cell)}" for cell in cells))
        parts.append("</table>")
    for benchmark in dict.fromkeys(figure.benchmark for figure in fleet.figures):
        figures = [figure for figure in fleet.figures if figure.benchmark == benchmark]
        figures.sort(key=lambda figure: min(figure.shares.values()))
        charts = [_chart(figure, slow_below) for figure in figures[:_CHARTS_KEPT]]
        parts += [f"<h2>{escape(benchmark)}</h2>", *charts[:_CHARTS_SHOWN]]
        if rest := charts[_CHARTS_SHOWN:]:
            more = f"{len(rest)} more of its {len(figures)} figures"
            parts += [f"<details><summary>{more}</summary>", *rest, "</details>"]
    return "\n".join(parts) + "\n"


def _chart(figure: Figure, slow_below: float) -> str:
    """A bar for each node, the slowest first, with a line from its worst run to its best."""
    hosts = sorted(figure.shares, key=lambda host: (figure.shares[host], host))
    top = 1.05 * max(values.maximum for values in figure.by_host.values()) or 1
    step = min(80, (_WIDTH - _LEFT) / len(hosts))

    def y(value: float) -> str:
        return f"{_HEIGHT * (1 - value / top):.1f}"

    shapes = []
    for number, host in enumerate(hosts):
        values = figure.by_host[host]
        left = _LEFT + number * step
        kind = ' class="slow"' if figure.shares[host] < slow_below else ""
        tip = f"{escape(host)}: {values.median:.4g} ({values.minimum:.4g} to {values.maximum:.4g})"
        middle = f"{left + 0.4 * step:.1f}"
        shapes.append(
            f'<rect{kind} x="{left:.1f}" y="{y(values.median)}" width="{0.8 * step:.1f}" '
            f'height="{_HEIGHT * values.median / top:.1f}"><title>{tip}</title></rect>'
            f'<line x1="{middle}" x2="{middle}" y1="{y(values.minimum)}" y2="{y(values.maximum)}"/>'
        )
    usual = y(figure.usual)
    return (
        f"<h3>{escape(figure.name)} <small>{escape(figure.unit)}</small></h3>"
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT + _BELOW}" role="img">{"".join(shapes)}'
        f'<line class="usual" x1="{_LEFT}" x2="{_WIDTH}" y1="{usual}" y2="{usual}"/>'
        f'<text x="{_LEFT - 8}" y="{usual}" dy="4" text-anchor="end">{figure.usual:.4g}</text>'
        f'<text x="{_LEFT - 8}" y="{_HEIGHT}" text-anchor="end">0</text>'
        f"{_caption(hosts, figure.shares, slow_below)}</svg>"
    )


def _caption(hosts: Sequence[str], shares: Mapping[str, float], slow_below: float) -> str:
    slow = [host for host in hosts if shares[host] < slow_below]
    named = ", ".join(
        f"{escape(host)} {shares[host]:.0%}" for host in (slow or hosts[:1])[:_MAX_LABELS]
    )
    more = f" and {len(slow) - _MAX_LABELS} more" if len(slow) > _MAX_LABELS else ""
    kind, word = (' class="slow"', "Slow") if slow else ("", "Slowest")
    return f'<text{kind} x="{_LEFT}" y="{_HEIGHT + _BELOW - 5}">{word}: {named}{more}</text>'
