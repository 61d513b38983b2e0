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
    ],
)
def test_completion_in_bash(cli, typed, offered):
    script = 'eval "$1"; COMP_WORDS=(sdkpack $2); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _sdkpack'
    found = shell(script + '; echo "${COMPREPLY[@]}"', cli("completion", "bash").stdout, typed)
    assert offered in found.split()


def test_completion_in_zsh(cli):
    script = 'autoload -U compinit; compinit -uD; eval "$1"; echo $_comps[sdkpack]'
    assert "_sdkpack" in shell(script, cli("completion", "zsh").stdout, program="zsh -f")
