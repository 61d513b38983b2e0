import pytest
from support.wheels import Index, only_index


@pytest.fixture
def index(cli, new_server):
    made = Index(new_server(), cli.folder / "index")
    only_index(cli, made.url)
    return made


@pytest.fixture
def needing(cli):
    """Writes requirements.txt, and gives its name."""

    def write(*lines):
        (cli.folder / "requirements.txt").write_text("".join(f"{line}\n" for line in lines))
        return "requirements.txt"

    return write
