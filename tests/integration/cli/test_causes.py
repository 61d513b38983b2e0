"""Messages name the true cause and hold no secret, whatever becomes of the standard streams."""

import io
import tarfile

import pytest
import yaml
from support.acme import USUAL, describe
from support.programs import need

from sdkpack.base.errors import as_failure


def redirected(words):
    return {"prefix": ["sh", "-c", f'"$@" {words}', "sh"]}


@pytest.mark.parametrize("words", [">&-", "2>&-", "<&- >&- 2>&-", "2>/dev/full"])
def test_a_build_needs_no_standard_stream(cli, words):
    cli(*describe(cli, "1.0.0", USUAL), "--format", "tar", **redirected(words))
    (archive,) = cli.dist.glob("*.tar.zst")
    cli("verify", archive)


@pytest.mark.parametrize("arguments", [("list", "--json"), ("--help",), ("status", "--json")])
def test_a_full_standard_output_is_one_clear_error(cli, arguments):
    process = cli.start(*arguments, **redirected(">/dev/full"))
    said = process.communicate()[1]
    assert process.returncode in (1, 2) and said.count("error: ") == 1 and "Exception" not in said
    assert "status" in arguments or "standard output" in said


def test_an_error_to_a_closed_pipe_keeps_its_status(cli):
    process = cli.start("status", "--json", "--prefix", "none")
    process.stdout.close()
    assert "Exception" not in process.stderr.read() and process.wait() == 2
    process.stderr.close()


@pytest.mark.parametrize(
    "arguments",
    [
        ("--sdk", "cu118", "--mirrors", "https://a=https://me:hunter2@b/"),
        ("--sdk", "cu118", "--mirrors", "https://b/t/hunter2/c?token=hunter2"),
        ("--sdk", "cu118", "--mirrors", "https://me:hun/hunter2@b/"),
        ("--sdk", "https://me:hunter2@b/"),
        ("--sdk", "cu118", "--jobs", "https://me:hunter2@b/"),
        ("--sdk", "cu118", "--installer", "https://me:hunter2@b/cuda.run"),
        ("--lock", "https://me:hunter2@b/lock.json"),
        ("https://me:hunter2@b/",),
    ],
)
def test_a_password_in_the_wrong_place_is_not_shown(cli, arguments):
    process = cli.start(*arguments, "--json", "--debug")
    said = "".join(process.communicate())
    assert process.returncode == 2 and "error: " in said and "hunter2" not in said


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("format = ", "format =\N{NO-BREAK SPACE}", "no-break space (U+00A0)"),
        ('"tar"', "\N{LEFT DOUBLE QUOTATION MARK}tar\N{RIGHT DOUBLE QUOTATION MARK}", "U+201C"),
        ('"installer"', '"installer."', "'installer.' is not lower-case words"),
        ('sha256 = "', 'sha256 = "\N{ZERO WIDTH SPACE}', "zero width space"),
        ("https://", "https://me:hunter2@", "'https://***@acme.example/libs.tar' is not an http"),
    ],
)
def test_a_pasted_table_shows_what_is_wrong(cli, old, new, expected):
    arguments = describe(cli, "1.0.0", USUAL)
    table = cli.folder / "meta/acme/1.0.0.toml"
    table.write_text(table.read_text().replace(old, new, 1), "utf-8")
    message = cli.refuses(2, *arguments, "--dry-run")
    assert expected in message and "regex" not in message


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "a Git LFS pointer"),
        (b'{"errors": [{"message": "Bad credentials"}]}', 'JSON that says "Bad credentials"'),
        (bytes(10240), "zeros"),
        (b"\x1f\x8b" + bytes(99), "gzip data"),
    ],
    ids=["lfs", "json", "zeros", "gzip"],
)
def test_a_file_that_fails_its_pin_is_named_for_what_it_is(cli, content, expected):
    arguments = describe(cli, "1.0.0", USUAL)
    (file := cli.folder / "drop/libs.tar").write_bytes(content)
    assert expected in cli.refuses(3, *arguments, "--format", "tar")
    assert expected in cli.refuses(3, *arguments, "--format", "tar", "--installer", file)
    assert expected in cli("install", file, "--prefix", "p", status=3).stderr


@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("can't start new thread")])
def test_short_memory_is_no_bug(error):
    outer = ValueError("a reader took it for damage")
    outer.__cause__ = error
    assert "out of memory" in as_failure(outer).message


@pytest.mark.parametrize(
    "records",
    [b"900016 comment=" + b"1" * 900_000, b"2 " * 450_000 + b"="],
    ids=["digits", "records"],
)
def test_a_pax_header_that_would_take_minutes_is_refused(cli, records):
    with tarfile.open(cli.folder / "odd.tar", "w", format=tarfile.USTAR_FORMAT) as archive:
        header = tarfile.TarInfo("header")
        header.type = tarfile.XHDTYPE
        header.size = len(records) + 1
        archive.addfile(header, io.BytesIO(records + b"\n"))
        archive.addfile(tarfile.TarInfo("file"))
    limit = [need("prlimit"), "--cpu=10"]
    assert "pax header" in cli("inspect", "odd.tar", prefix=limit, status=3).stderr


def test_a_summary_stays_text_in_a_conda_recipe(cli):
    arguments = describe(cli, "1.0.0", USUAL)
    summary = 'é \N{GRINNING FACE} {{ 7*7 }} # [linux] " \\ \x7f \x85 \u2028 \ufffe \U000e0001 \n'
    recipe = cli.folder / "recipes/acme.toml"
    written = '"' + "".join(f"\\U{ord(character):08x}" for character in summary) + '"'
    recipe.write_text(recipe.read_text().replace('"The Acme SDK"', written))
    cli(*arguments, "--format", "recipe")
    text = next(cli.dist.glob("*.recipe/meta.yaml")).read_text("utf-8")
    line = next(line for line in text.split("\n") if "summary: " in line)
    assert yaml.safe_load(line)["summary"].startswith(summary) and "{{" not in line
