"""Completion, in real shells."""

import pytest
from support.programs import shell


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("pub", "publish"),
        ("--sdk cu11", "cu118"),
        ("publish --to", "--token-host"),
        ("--pl", "--platform"),
        ("--sdk cu118 --format t", "tree"),
        ("show cann-8.2.r", "cann-8.2.rc1"),
    ],
)
def test_completion_in_bash(cli, typed, offered):
    script = 'eval "$1"; COMP_WORDS=(sdkpack $2); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _sdkpack'
    found = shell(script + '; echo "${COMPREPLY[@]}"', cli("completion", "bash").stdout, typed)
    assert offered in found.split()


def test_completion_in_zsh(cli):
    script = 'autoload -U compinit; compinit -uD; eval "$1"; echo $_comps[sdkpack]'
    assert "_sdkpack" in shell(script, cli("completion", "zsh").stdout, program="zsh -f")


# Types into an interactive zsh, and prints the line as completion has left it.
TYPIST = r"""
zmodload zsh/zpty
zpty shell zsh -f -i
zpty -w shell 'autoload -U compinit; compinit -uD; eval "$(<completion.zsh)"'
zpty -w shell 'sdkpack() { print -r -- "got <$*>"; exit }'
zpty -w shell "sdkpack $1"$'\t'
zpty -r shell said '*got <[^$]*>*'
print -r -- ${said##*got }
"""


@pytest.mark.parametrize(
    ("typed", "completed"),
    [
        ("pub", "publish"),
        ("--compression sm", "--compression small"),
        ("build --sdk cu118 --pl", "build --sdk cu118 --platform"),
        ("verify complet", "verify completion.zsh"),
        ("--installer complet", "--installer completion.zsh"),
    ],
)
def test_typing_in_zsh(cli, typed, completed):
    (cli.folder / "completion.zsh").write_text(cli("completion", "zsh").stdout)
    assert f"<{completed}>" in shell(TYPIST, typed, program="zsh -f", cwd=cli.folder)
