"""What a newcomer sees first: help, short answers, and suggestions."""

import io
import os
import shlex
import sys
from argparse import Namespace
from contextlib import suppress
from unittest import mock

import pytest

from sdkpack.cli import common
from sdkpack.cli.commands import COMMANDS
from sdkpack.cli.main import _with_command_first
from sdkpack.cli.parser import make_parser
from sdkpack.settings import load_settings


def help_of(capsys, *arguments):
    with suppress(SystemExit):
        make_parser().parse_args([*arguments, "--help"])
    return capsys.readouterr().out.splitlines()


def test_the_help_fits_a_screen_and_names_every_command(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    lines = help_of(capsys)
    assert len(lines) <= 50 and max(map(len, lines)) <= 80
    assert [line.split()[0] for line in lines[5:] if line.startswith("  ")] == list(COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_commands_help_opens_with_examples_that_it_takes(capsys, name):
    lines = help_of(capsys, name)
    examples = lines[2 : lines.index("", 2)]
    assert examples and lines[len(examples) + 4] == ""  # one line of usage
    for example in examples:
        _, *words = shlex.split(example, comments=True)
        words = words[: words.index("--")] if name == "test" and "--" in words else words
        assert make_parser().parse_args(_with_command_first(words)).command == name


def test_the_usual_options_of_build_come_first(capsys):
    text = "\n".join(help_of(capsys, "build"))
    assert text.index("  --format") < text.index("  --offline") < text.index("  --skip-part")


@pytest.mark.parametrize(
    ("command", "first", "later"),
    [
        ("list", "cu118", "cann-8.2.rc1"),
        ("list cuda", "cu130", "cu118"),
        ("list cann", "cann-9.1.0", "cann-6.0.1"),
        ("show cu128", "driver", "cublas"),
        ("show rocm-7.2.4", "host provides", "hipcc"),
        ("show cudnn", "--with cudnn=9", "8.9.7.29"),
        ("--sdk cu128 --source conda --dry-run", "nvcc", "libcublas-"),
        ("--sdk rocm-7.2.4 --chip gfx90a --dry-run", "hipcc", ".rpm"),
    ],
)
def test_an_answer_fits_a_screen_and_leads_with_what_matters(cli, command, first, later):
    text = cli(*command.split()).stdout
    assert len(text.splitlines()) <= 50 and max(map(len, text.splitlines())) <= 100
    assert text.index(first) < text.index(later)
    assert len(cli(*command.split(), "-v").stdout) > len(text)


def test_list_takes_a_filter(cli):
    assert cli("list", "12.8", "-q").stdout.split() == [f"cuda-12.8.{n}" for n in range(3)]
    assert {item["sdk"] for item in cli.json("list", "ROCm")["releases"]} == {"rocm"}
    assert {item["sdk"] for item in cli.json("list", "--platform", "win-64")["releases"]} == {
        "cuda"
    }
    versions = [item["version"] for item in cli.json("show", "cudnn=9.10")["versions"]]
    assert versions == ["9.10.0.56", "9.10.1.4", "9.10.2.21"]


@pytest.mark.parametrize(
    "name", ["12.8", "cuda12.8", "CUDA_12.8", "cu12.8", "cuda128", "cuda=12.8"]
)
def test_other_spellings_of_a_release(cli, name):
    assert cli.json("--sdk", name, "--dry-run")["version"] == "12.8.1"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("--sdk cu127", "Did you mean cu126 or cu128?"),
        ("--sdk cuda-12.7", "Did you mean cuda-12.6.3 or cuda-12.8.0?"),
        ("--sdk 12.7", "Did you mean cuda-12.6.3 or cuda-12.8.0?"),
        ("--sdk 7.0", "Write cann-7.0 or rocm-7.0."),
        ("--sdk cudnn-9", "--with cudnn=9"),
        ("--sdk cu128 --with cudnn=9.7.5", "with cudnn 9.7.1.26, 9.8.0.87,"),
        ("--sdk cu128 --components cublass", "Did you mean cublas?"),
        ("--sdk cu128 --sorce=conda", "Did you mean --source?"),
        ("show cudnn-9.7.5", "Did you mean 9.7.1.26 or 9.8.0.87?"),
        ("show cudn", "Did you mean cudnn?"),
        ("lock --updat", "Did you mean --update?"),
        ("cache lst", "Did you mean list?"),
        ("lcok", "Did you mean lock?"),
        ("cu118", "write --sdk cu118"),
    ],
)
def test_a_slip_gets_a_short_suggestion(cli, command, expected):
    message = cli.refuses(2, *command.split())
    assert expected in message and len(message) < 250


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('[[matrix]]\nsdk = "cu118"\ncomponets = "all"', "Did you mean components?"),
        ('[matrix]\nsdk = "cu118"\nwiht = "gcc"', "Did you mean with?"),
        ("ofline = true", "Did you mean offline?"),
        ('[[waivers]]\nid = "x"\nreasons = "y"', "Did you mean reason?"),
        ("<<<<<<< HEAD\njobs = 1\n=======\njobs = 2\n>>>>>>> b", "line 1 has the marks of an"),
    ],
)
def test_a_slip_in_the_settings(cli, text, expected):
    (cli.folder / "s.toml").write_text(text)
    message = cli.refuses(2, "list", "--config", "s.toml")
    assert expected in message and "s.toml" in message


def test_an_option_that_is_given_twice_is_not_overridden_in_silence(cli):
    plan = ("--sdk", "cu128", "--dry-run", "--source", "conda")
    done = cli(*plan, "--source", "wheels")
    assert "from wheels" in done.stdout and "--source takes one value" in done.stderr
    assert cli(*plan, "--source", "conda").stderr == ""


def test_quiet_leaves_results_and_warnings(cli, local):
    usual = cli(*local, "--format", "conda", "--out", "usual")
    quiet = cli("-q", "build", *local, "--format", "conda")
    assert "Building" in usual.stderr and "Install:" in usual.stdout
    assert all(line.startswith("warning: ") for line in quiet.stderr.splitlines()) and quiet.stderr
    assert "dist/channel" in quiet.stdout and "Install:" not in quiet.stdout


def test_a_slow_start_gives_no_estimate(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    clock = mock.Mock(return_value=0.0)
    monkeypatch.setattr(common.time, "monotonic", clock)
    reporter = common.ConsoleReporter(Namespace(quiet=False))
    with reporter.progress("Packing", 1000) as advance:
        for seconds, size, has_estimate in ((1.4, 1, False), (6, 200, False), (7, 1, True)):
            clock.return_value = seconds
            advance(size)
            assert ("<" in str(reporter._bar)) == has_estimate


def test_the_mirrors_in_a_variable_are_told_apart(monkeypatch):
    monkeypatch.setenv("SDKPACK_MIRROR", "debian=http://a.example index=/wheels https://b=/drop")
    assert [old for old, _ in load_settings(os.devnull).mirrors] == ["debian", "index", "https://b"]
