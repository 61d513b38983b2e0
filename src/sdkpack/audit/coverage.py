"""What the tables cover. Every report says it, because no data must not read as no advisories."""

import datetime
from collections.abc import Mapping
from pathlib import Path

from sdkpack.audit.results import TableCoverage, counted
from sdkpack.audit.tables import AdvisedProduct, AdvisoryTable

# What a reader is most likely to take for covered, by the component's name.
_EXAMPLES = {"cudnn": "cuDNN", "gcc": "gcc"}


def _built_products(table: AdvisoryTable) -> list[AdvisedProduct]:
    products = dict.fromkeys(table.product_of(advisory) for advisory in table.advisories)
    return [product for product in products if product.sdk]


def coverage_of(path: Path, table: AdvisoryTable, today: datetime.date) -> TableCoverage:
    dates = [advisory.published for advisory in table.advisories if advisory.published]
    return TableCoverage(
        path=path,
        vendor=table.vendor,
        date=table.date.isoformat(),
        age_days=(today - table.date).days,
        since=min(dates).isoformat() if dates else None,
        made_from=table.made_from,
        advisories=len(table.advisories),
        products=[product.title for product in _built_products(table)],
    )


def coverage_in_words(tables: Mapping[Path, AdvisoryTable], today: datetime.date) -> str:
    sentences = []
    for path, table in tables.items():
        found = coverage_of(path, table, today)
        since = f" since {found.since[:7]}" if found.since else ""
        sentences.append(
            f"The table of {found.date} ({counted(max(found.age_days, 0), 'day', 'days')} old) has "
            f"{found.vendor}'s advisories for {' and '.join(found.products) or 'no SDK'}{since}."
        )
    companions = {p.companion for table in tables.values() for p in _built_products(table)}
    examples = [title for name, title in _EXAMPLES.items() if name not in companions]
    others = ", ".join(["other vendors", "drivers", *examples, "other companions"])
    return " ".join([*sentences, f"Not covered: {others} and an application's wheels."])
