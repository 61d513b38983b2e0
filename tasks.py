#!/usr/bin/env python3
"""Contributors' tasks.

python tasks.py lint [--fix]           ruff, mypy and import-linter
python tasks.py test [ARGUMENTS]       the tests; the arguments go to pytest
python tasks.py docs [--port N]        serve the manual on this machine
python tasks.py --container IMAGE ...  any of those, in an image that has Python 3.11 or newer
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

import build

ROOT = Path(build.ROOT)
_PAGE = """<!doctype html><meta charset="utf-8"><title>sdkpack</title>
<style>body {font: 16px/1.5 system-ui; max-width: 60rem; margin: auto; padding: 1rem}
td, th {text-align: left; padding: .2rem .6rem; border-top: 1px solid #ddd}</style>
"""


def lint(fix: bool) -> int:
    ruff = [["check", "--fix"], ["format"]] if fix else [["check"], ["format", "--check"]]
    commands = [*(["ruff", *words] for words in ruff), ["mypy"], ["lint-imports", "--no-logo"]]
    programs = Path(build.PYTHON).parent
    statuses = [subprocess.call([programs / name, *rest], cwd=ROOT) for name, *rest in commands]
    return int(any(statuses))


def serve_docs(port: int) -> int:
    from functools import partial
    from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

    from markdown_it import MarkdownIt

    class Pages(SimpleHTTPRequestHandler):
        def do_GET(self) -> None:
            path = Path(self.translate_path("/README.md" if self.path == "/" else self.path))
            if path.suffix == ".md" and path.is_file():
                body = MarkdownIt().enable("table").render(path.read_text("utf-8"))
                self.send_response(200)
                self.send_header("Content-Type", "text/html; charset=utf-8")
                self.end_headers()
                self.wfile.write((_PAGE + body).encode())
            else:
                super().do_GET()

    with ThreadingHTTPServer(("127.0.0.1", port), partial(Pages, directory=str(ROOT))) as server:
        sys.stderr.write(f"http://127.0.0.1:{server.server_port}/\n")
        server.serve_forever()
    return 0


def enter_container(image: str, arguments: list[str]) -> None:
    names = filter(None, [os.environ.get("SDKPACK_ENGINE"), "podman", "docker"])
    engine = next(filter(None, map(shutil.which, names)), None)
    if engine is None:
        sys.exit("error: --container needs podman or docker")
    # A .venv of its own, and the host's network for pip and for the manual's port.
    mounts = ["--volume", f"{ROOT}:/sdkpack", "--volume", "/sdkpack/.venv", "--workdir", "/sdkpack"]
    settings = [f"--env={name}" for name in os.environ if name.startswith("PIP_")]
    options = ["--rm", "--interactive", "--network=host", *mounts, *settings]
    build.run([engine, "run", *options, "--", image, "python3", "tasks.py", *arguments])


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--container", metavar="IMAGE")
    parser.add_argument("task", choices=("lint", "test", "docs"))
    parser.add_argument("rest", nargs=argparse.REMAINDER)
    given = parser.parse_args()
    if given.container:
        enter_container(given.container, [given.task, *given.rest])
    if given.task == "test":
        build.run([sys.executable, str(ROOT / "build.py"), "--self-test", *given.rest])
    if not build.is_ready("dev"):
        build.prepare("dev")
    if Path(sys.prefix) != Path(build.VENV):
        build.run([build.PYTHON, __file__, *sys.argv[1:]])
    own = argparse.ArgumentParser(usage=__doc__)
    own.add_argument("--fix", action="store_true")
    own.add_argument("--port", type=int, default=8000)
    options = own.parse_args(given.rest)
    return lint(options.fix) if given.task == "lint" else serve_docs(options.port)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
