"""sdkpack 0.1.0, the first release, from this repository's history."""

import sys

from support.programs import REPOSITORY, run, unavailable

COMMIT = "db4df8e"
_START = """
import sys
source = sys.argv.pop(1)
sys.meta_path[:] = [finder for finder in sys.meta_path if "editable" not in repr(finder).lower()]
sys.path.insert(0, source)
import sdkpack
from sdkpack.cli.main import main
assert sdkpack.__version__ == "0.1.0"
sys.exit(main())
"""


def released_command(folder):
    """The command that runs it, with today's dependencies."""
    archive = folder / "released.tar"
    if run("git", "archive", "-o", archive, COMMIT, cwd=REPOSITORY, check=False).returncode:
        unavailable(f"this clone lacks the commit {COMMIT}")
    run("tar", "-xf", archive, cwd=folder)
    # Its own entry points, which hide today's.
    points = (folder / "pyproject.toml").read_text().partition("[project.entry-points")
    listed = "".join(points[1:]).partition("[tool.")[0].replace("project.entry-points.", "")
    (info := folder / "src/sdkpack-0.1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: sdkpack\nVersion: 0.1.0\n")
    (info / "entry_points.txt").write_text(listed.replace('"', ""))
    return [sys.executable, "-c", _START, str(folder / "src")]
