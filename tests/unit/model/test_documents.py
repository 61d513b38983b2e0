"""Errors in a typed file name the place."""

import tomllib

import pytest
from support.programs import REPOSITORY

from sdkpack.catalog.recipes import Recipe
from sdkpack.model import UsageError
from sdkpack.model.documents import convert


def tables_in(value, place):
    """Each table of named entries: its place, and the table."""
    if isinstance(value, list):
        for number, item in enumerate(value):
            yield from tables_in(item, f"{place}[{number}]")
    elif isinstance(value, dict):
        yield place, value
        for key, item in value.items():
            yield from tables_in(item, f"{place}.{key}")


@pytest.mark.parametrize("sdk", ["cuda", "cann", "rocm"])
def test_a_wrong_value_in_any_table_of_a_recipe_is_named_by_its_keys(sdk):
    recipe = tomllib.loads((REPOSITORY / f"recipes/{sdk}.toml").read_text())
    tables = [(place, table) for place, table in tables_in(recipe, "") if table]
    assert len(tables) > 20
    for place, table in tables:
        key = list(table)[-1]
        right = table[key]
        table[key] = 1.5j
        with pytest.raises(UsageError) as refusal:
            convert(recipe, Recipe, "recipe")
        table[key] = right
        assert f"field `{f'{place}.{key}'.removeprefix('.')}`" in refusal.value.message


def test_a_bad_entry_is_named_however_late_it_comes():
    document = {f"key{number}": number for number in range(5000)} | {"last": "text"}
    with pytest.raises(UsageError, match="field `last`"):
        convert(document, dict[str, int], "table")
