"""Stand-in wheels, and a package index on loopback that serves them."""

import os
import zipfile
from urllib.parse import quote, unquote

from packaging.utils import canonicalize_name

from support import handmade, standins
from support.servers import basic

BINARY = "py3-none-manylinux_2_17_x86_64"
PURE = "py3-none-any"


def make_wheel(folder, name, version, requires=(), files=(), tag=PURE, metadata="", scripts=""):
    stem = f"{name.replace('-', '_')}-{version}"
    head = f"Metadata-Version: 2.4\nName: {name}\nVersion: {version}\n{metadata}"
    info = {
        "METADATA": head + "".join(f"Requires-Dist: {line}\n" for line in requires),
        "WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
        "licenses/LICENSE": f"The terms of {name}.",
        "RECORD": "",
    }
    if scripts:
        info["entry_points.txt"] = f"[console_scripts]\n{scripts}\n"
    members = dict(files) | {f"{stem}.dist-info/{n}": text.encode() for n, text in info.items()}
    folder.mkdir(parents=True, exist_ok=True)
    return standins.make_zip(folder / f"{stem}-{tag}.whl", members)


def linking_to(*sonames, package="ext"):
    """The files of a wheel that links to these."""
    return {
        f"{package}/part{number}.so": handmade.library(f"part{number}.so", soname)
        for number, soname in enumerate(sonames)
    }


def only_index(cli, url):
    """Leaves pip and uv none of this host's settings."""
    theirs = [name for name in cli.env if name.startswith(("PIP_", "UV_"))]
    cli.env |= dict.fromkeys(theirs) | {
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_INDEX_URL": url,
        "UV_CACHE_DIR": str(cli.folder / "uv-cache"),
        "UV_HTTP_RETRIES": "0",
        "XDG_CONFIG_HOME": str(cli.folder / "config"),
    }


class Index:
    """It gives each wheel's metadata apart, as PyPI does."""

    def __init__(self, server, folder):
        self.server, self.folder = server, folder
        self.url = f"{server.url}/simple"
        self.login = None
        self.gives_hashes = True
        folder.mkdir(exist_ok=True)
        server.always = self._answer

    def add(self, *arguments, **options):
        return make_wheel(self.folder, *arguments, **options)

    def add_torch(self, version="2.14.1", runtime="13.0.96", cudnn="9.24.0.43", **options):
        major = runtime.partition(".")[0]
        suffix = "" if major == "13" else f"-cu{major}"
        brought = {
            f"nvidia-cuda-runtime{suffix}": runtime,
            f"nvidia-cublas{suffix}": f"{major}.1.0.3",
            f"nvidia-cudnn-cu{major}": cudnn,
        }
        for name, own_version in brought.items():
            self.add(name, own_version, tag=BINARY)
        requires = [f"{name}=={own_version}" for name, own_version in brought.items()]
        return self.add("torch", version, requires, tag=BINARY, **options)

    @property
    def downloads(self):
        paths = (unquote(path) for path, _ in self.server.requests if path.endswith(".whl"))
        return sorted({path.rpartition("/")[2].partition("-")[0] for path in paths})

    def _link(self, path):
        fragment = f"#sha256={standins.sha256(path)}" if self.gives_hashes else ""
        metadata = ' data-core-metadata="true"' if path.suffix == ".whl" else ""
        return f'<a href="/files/{quote(path.name)}{fragment}"{metadata}>{path.name}</a>'

    def _answer(self, handler):
        _, kind, name, *_ = [*unquote(handler.path).split("/"), ""]
        file = self.folder / name.removesuffix(".metadata")
        if self.login and handler.headers["Authorization"] != basic(*self.login):
            handler.reply(401)
        elif kind == "simple":
            files = sorted(self.folder.iterdir())
            own = [p for p in files if canonicalize_name(p.name.partition("-")[0]) == name]
            page = "".join(map(self._link, own)).encode()
            handler.reply(200 if own else 404, page, {"Content-Type": "text/html"})
        elif not file.is_file():
            handler.reply(404)
        elif name.endswith(".metadata"):
            with zipfile.ZipFile(file) as wheel:
                member = next(n for n in wheel.namelist() if n.endswith(".dist-info/METADATA"))
                handler.reply(200, wheel.read(member))
        else:
            handler.reply(200, file.read_bytes())
