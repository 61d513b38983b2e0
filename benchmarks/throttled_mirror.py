"""Times a build from a throttled loopback mirror, beside the download and the build alone.

The mirror is paced to take as long as a local build, the hardest case, and then twice that.
"""

import shutil
import threading
import time
from contextlib import suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from harness import SDKPACK, Measure, measure, parse_options, print_table, take_turns, warm
from standin import full_size_runfile

from sdkpack.base.files import hash_file

_STEP = 1 << 20


def start_mirror(path: Path, seconds: float) -> int:
    """Returns its port. As on a real link, time in which the client does not read is lost."""
    size = path.stat().st_size

    class Paced(BaseHTTPRequestHandler):
        def do_HEAD(self) -> None:
            self.send_response(200)
            self.send_header("Content-Length", str(size))
            self.end_headers()

        def do_GET(self) -> None:
            self.do_HEAD()
            due = time.monotonic()
            with path.open("rb") as stream, suppress(ConnectionError):
                for offset in range(0, size, _STEP):
                    self.connection.sendfile(stream, offset, _STEP)
                    due = max(due, time.monotonic() - 0.1) + seconds * _STEP / size
                    time.sleep(max(0, due - time.monotonic()))

        def log_message(self, format: str, *arguments: object) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Paced)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_port


def main() -> None:
    options = parse_options(__doc__)
    runfile, site = full_size_runfile(options.work), options.work / "throttled"
    (site / "meta/cuda").mkdir(parents=True, exist_ok=True)
    (site / "meta/cuda/11.8.0.toml").write_text(
        'format = 1\n[[files]]\nsource = "installer"\nplatform = "linux-64"\ninput = "toolkit"\n'
        f'container = "makeself"\nurl = "https://vendor.example/{runfile.name}"\n'
        f'sha256 = "{hash_file(runfile)}"\nsize = {runfile.stat().st_size}\n'
    )

    def one_run(command: str, port: int, cached: bool = False) -> Measure:
        for name in ("out",) if cached else ("out", "cache"):
            shutil.rmtree(site / name, ignore_errors=True)
        warm(runfile)
        words: list[str | Path] = [
            *(*SDKPACK, command, "--sdk", "cu118", "--source", "installer", "--components", "all"),
            *("--without", "cudnn", "--format", "conda", "--meta", site / "meta"),
            *("--mirror", f"https://=http://127.0.0.1:{port}"),
            *("--cache", site / "cache", "--out", site / "out"),
        ]
        return measure(words, options.work / "benchmark.log", {"no_proxy": "127.0.0.1"})

    one_run("fetch", unpaced := start_mirror(runfile, 0))
    local = partial(one_run, "build", unpaced, cached=True)
    contestants, seconds, paces = {"local build": local}, local().wall_s, (1, 2)
    for pace in paces:
        port = start_mirror(runfile, pace * seconds)
        contestants[f"download, pace {pace}"] = partial(one_run, "fetch", port)
        contestants[f"both, pace {pace}"] = partial(one_run, "build", port)
    results = take_turns(contestants, options.runs)
    print_table(results, {})
    for pace in paces:
        longer = max(results[name].wall_s for name in ("local build", f"download, pace {pace}"))
        print(f"pace {pace}: {results[f'both, pace {pace}'].wall_s / longer:.2f} times the longer")
    shutil.rmtree(site)


if __name__ == "__main__":
    main()
