"""The reference pages name exactly the commands, options and settings that there are."""

import inspect
import re

import pytest
from support.programs import REPOSITORY

from sdkpack import api, matrix
from sdkpack.cli.commands import TASKS
from sdkpack.cli.parser import make_parser
from sdkpack.settings import _ONLY_IN_THE_FILE

PAGE = (REPOSITORY / "docs/commands.md").read_text()
(PARSERS,) = (action.choices for action in make_parser()._actions if action.dest == "command")


def options_of(name):
    return {option for action in PARSERS[name]._actions for option in action.option_strings}


def sections_of(page):
    parts = re.findall(r"(?ms)^#+ ([^\n]*)(.*?)(?=^#+ |\Z)", page)
    return {heading.lower().replace(" ", "-"): body for heading, body in parts}


def described_options(name, page=PAGE):
    """Those in the first column of its own table, and of the tables of options that it links to."""
    sections = sections_of(page)
    linked = re.findall(r"\(#([a-z]+-options)\)", sections[name])
    tables = "".join(sections[anchor] for anchor in (name, "common-options", *linked))
    cells = re.findall(r"(?m)^\| (`-.*?) \|", tables)
    found = set(re.findall(r"`(--?[\w-]+)", " ".join(cells))) | {"-h", "--help"}
    return found - {"--json"} if name in ("env", "run", "completion") else found


@pytest.mark.parametrize("name", PARSERS)
def test_a_commands_section_has_exactly_its_options(name):
    assert described_options(name) == options_of(name)


def test_a_page_that_has_drifted_is_noticed():
    drifted = PAGE.replace("| `--fail-on SEVERITY`", "| `--fail-at SEVERITY`")
    assert described_options("audit", drifted) ^ options_of("audit") == {"--fail-on", "--fail-at"}


def test_the_commands_are_grouped_as_in_the_help():
    for task, commands in TASKS.items():
        chapter = re.search(rf"(?ms)^## {task}\n(.*?)^## ", PAGE)[1]
        assert re.findall(r"(?m)^### (.*)", chapter) == list(commands)
        assert f"| {task} | {', '.join(f'[{name}](#{name})' for name in commands)} |" in PAGE


def test_the_python_section_has_exactly_the_public_functions():
    cells = re.findall(r"(?m)^\| (`.*?) \|", sections_of(PAGE)["python"])
    public = {
        prefix + name
        for prefix, module in (("", api), ("matrix.", matrix))
        for name in module.__all__
        if inspect.isfunction(getattr(module, name))
    }
    assert set(re.findall(r"`([\w.]+)`", " ".join(cells))) == public


def test_each_setting_has_the_option_and_the_variable_that_its_row_names():
    keys = sections_of((REPOSITORY / "docs/settings.md").read_text())["keys"]
    rows = re.findall(r"(?m)^\| `(\w+)` \| (?:`(\S+)` )?\| (?:`(\S+)` )?\|", keys)
    assert len(rows) == keys.count("\n| `")
    for key, option, variable in rows:
        if key in _ONLY_IN_THE_FILE:
            assert not option and not variable
        else:
            assert option in options_of("build")
            assert variable in (f"SDKPACK_{key.upper()}", f"SDKPACK_{key.upper()[:-1]}")
