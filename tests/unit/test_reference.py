"""The manual's field tables name exactly the fields that the models have.

A record is described by the tables under one heading whose first column is "Field" or "Key", one
field a row. A row for a nested record links to that record's heading, and the walk follows it.
"""

import dataclasses
import re
import shutil
import typing

import msgspec
import pytest
from support.programs import REPOSITORY

from sdkpack.audit.tables import AdvisoryTable
from sdkpack.catalog.frameworks import FrameworkTable
from sdkpack.catalog.recipes import Recipe, RepackRecipe
from sdkpack.catalog.tables import Table
from sdkpack.installer.manifest_edits import ManifestEdits
from sdkpack.matrix.lock_files import LockedEntry
from sdkpack.model.lock import Lock
from sdkpack.model.repack import Repack
from sdkpack.model.rules import Conditional, Rule
from sdkpack.node.host_rules import HostRules
from sdkpack.settings import _SettingsLayer
from sdkpack.tree.manifest import Manifest

DOCS = REPOSITORY / "docs"

# Where each walk starts. A nested record that is listed here needs no link in its row, and a
# section that links to a listed base class need not repeat that one's fields.
PLACES = {
    Table: "formats.md#tables",
    FrameworkTable: "formats.md#frameworks",
    Lock: "formats.md#locks",
    LockedEntry: "formats.md#project-locks",
    Manifest: "formats.md#manifests",
    ManifestEdits: "formats.md#manifest-edits",
    Recipe: "recipes.md#top-level",
    RepackRecipe: "recipes.md#repacks",
    HostRules: "recipes.md#host-files",
    Conditional: "recipes.md#conditions",
    Repack: "recipes.md#repack-outputs",
    Rule: "recipes.md#rules",
    _SettingsLayer: "settings.md#keys",
    AdvisoryTable: "audit.md#the-table",
}


@dataclasses.dataclass
class PageSection:
    rows: list[dict[str, str]]  # cells by column; the first column is "Field"
    prose: str
    needs_a_model: bool  # a "Key" table may also describe a command's JSON


def is_record(kind):
    return isinstance(kind, type) and (
        issubclass(kind, msgspec.Struct) or dataclasses.is_dataclass(kind)
    )


def fields_of(model):
    """The type of each field and whether it is required, by the name that files use."""
    if issubclass(model, msgspec.Struct):
        return {f.encode_name: (f.type, f.required) for f in msgspec.structs.fields(model)}
    types = typing.get_type_hints(model)
    return {
        f.name: (types[f.name], f.default is f.default_factory is dataclasses.MISSING)
        for f in dataclasses.fields(model)
    }


def records_in(kind):
    if is_record(kind):
        return {kind}
    return {record for argument in typing.get_args(kind) for record in records_in(argument)}


def sections_of(page):
    """By place, `PAGE#ANCHOR`."""
    text = re.sub(r"(?ms)^```.*?^```", "", page.read_text())
    sections = {}
    for heading, body in re.findall(r"(?ms)^#+ ([^\n]*)(.*?)(?=^#+ |\Z)", text):
        rows = []
        for table in re.findall(r"(?m)^\| (?:Field|Key) \|.*\n(?:\|.*\n?)+", body):
            header, _, *lines = (re.split(r"(?<!\\)\|", line)[1:-1] for line in table.splitlines())
            columns = ["Field", *(cell.strip() for cell in header[1:])]
            rows += [dict(zip(columns, map(str.strip, line), strict=True)) for line in lines]
        anchor = re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
        prose = re.sub(r"(?m)^\|.*", "", body)
        sections.setdefault(
            f"{page.name}#{anchor}", PageSection(rows, prose, "\n| Field |" in body)
        )
    return sections


def links_in(text, place):
    page = place.partition("#")[0]
    found = re.findall(r"\]\(([\w.-]*)#([\w-]+)\)", text)
    return [f"{other or page}#{anchor}" for other, anchor in found]


def says_required(row):
    """None for a table that does not say."""
    if "Required" in row:
        return row["Required"].lower() == "yes"
    return row["Type"].endswith("required") if "Type" in row else None


def compare(model, place, section, places):
    """The faults of one section, and the nested records with the places that describe them."""
    fields = fields_of(model)
    rows = {row["Field"].strip("`"): row for row in section.rows}
    linked = links_in(section.prose, place)
    bases = [base for base in model.__mro__[1:] if places.get(base) in linked]
    inherited = {name for base in bases for name in fields_of(base)}
    faults = [f"{place} lacks `{name}`" for name in fields.keys() - rows.keys() - inherited]
    faults += [f"{place} names `{name}`, which is no field" for name in rows.keys() - fields.keys()]
    if len(rows) < len(section.rows):
        faults.append(f"{place} names a field twice")
    nested = []
    for name in rows.keys() & fields.keys():
        kind, is_required = fields[name]
        row = rows[name]
        if says_required(row) not in (None, is_required):
            faults.append(f"{place}: `{name}` is {'required' if is_required else 'optional'}")
        for record in records_in(kind):
            if links := links_in(" ".join(row.values()), place):
                nested.append((record, links[0]))
            elif record not in places:
                faults.append(f"{place}: `{name}` has no link to the fields of {record.__name__}")
    return faults, nested


def differences(places, docs=DOCS):
    sections = {}
    for page in docs.glob("*.md"):
        sections |= sections_of(page)
    faults = []
    pending = list(places.items())
    seen = set()
    while pending:
        model, place = item = pending.pop()
        if item in seen:
            continue
        seen.add(item)
        if place not in sections:
            faults.append(f"{place} does not exist, so {model.__name__} is not described")
            continue
        found, nested = compare(model, place, sections[place], places)
        faults += [f"{fault} ({model.__name__})" for fault in found]
        pending += nested
    pages = {place.partition("#")[0] for place in places.values()}
    for place in sections.keys() - {place for _, place in seen}:
        if sections[place].needs_a_model and place.partition("#")[0] in pages:
            faults.append(f"{place} has fields that belong to no model")
    return sorted(faults)


def test_the_reference_and_the_models_agree():
    assert differences(PLACES) == []


def test_a_new_field_of_a_model_is_noticed():
    class LaterTable(Table, frozen=True):
        colour: str = ""

    places = PLACES | {LaterTable: PLACES[Table]}
    assert "formats.md#tables lacks `colour` (LaterTable)" in differences(places)


@pytest.mark.parametrize(
    ("page", "old", "new", "fault"),
    [
        ("recipes.md", r"\| `deep` .*\n", "", "link-farms lacks `deep`"),
        ("nodes.md", r"\| `ipv6` .*\n", "", "settings lacks `ipv6`"),
        ("formats.md", r"(?=\| `zstd` )", "| `colour` | Any. |\n", "locks names `colour`"),
        ("formats.md", r"(\| `zstd` .*\n)", r"\1\1", "locks names a field twice"),
        ("formats.md", r"pattern, required", "pattern", "`package` is required"),
        ("formats.md", r"\(#providers\)", "", "`providers` has no link"),
        ("formats.md", r"\(#providers\)", "(#test-code)", "test-code lacks `release_parts`"),
        ("recipes.md", r"### Sandbox", "### Box", "sandbox does not exist"),
        ("recipes.md", r"\(#conditions\)", "", "copies lacks `since`"),
        ("recipes.md", r"\Z", "## Old\n| Field | Is |\n|---|---|\n| `a` | b |\n", "to no model"),
    ],
)
def test_a_page_that_has_drifted_is_noticed(tmp_path, page, old, new, fault):
    docs = shutil.copytree(DOCS, tmp_path / "docs")
    (docs / page).write_text(re.sub(old, new, (docs / page).read_text()))
    new_faults = set(differences(PLACES, docs)) - set(differences(PLACES))
    assert any(fault in text for text in new_faults), new_faults
