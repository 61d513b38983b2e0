"""Mocks of the channel servers that cannot be installed, from their documented protocols."""

import base64
import email
import hashlib
import io
import json
import re
from urllib.parse import parse_qs, unquote, urlsplit

from sdkpack.tree.packages import read_info
from support.servers import Handler, basic
from support.standins import sha256

TOKEN = "t0ps3cret"
# Each kind: where clients read, the upload's method and path, and the header that logs in.
KINDS = {
    "artifactory": ("/artifactory/api/conda/c", "PUT /artifactory/c/[^/]+/(.+)", f"Bearer {TOKEN}"),
    "nexus": ("/repository/c", "PUT /repository/c/[^/]+/(.+)", basic("ci", TOKEN)),
    "raw": ("/repository/c", "PUT /repository/c/(.+)", basic("ci", TOKEN)),
    "quetz": ("/get/c", "POST /api/channels/c/upload/(.+)", TOKEN),
    "prefix": ("/c", "POST /api/v1/upload/c()", f"Bearer {TOKEN}"),
    "anaconda-server": ("/api/repo/c", "POST /api/repo/channels/c/artifacts()", f"Bearer {TOKEN}"),
    "anaconda": ("/conda/c", "POST /api/(?:package|release|stage|commit)/c/(.+)", f"token {TOKEN}"),
}


def form_of(handler):
    content = f"Content-Type: {handler.headers['Content-Type']}\r\n\r\n".encode() + handler.body
    parts = email.message_from_bytes(content).get_payload()
    return {part.get_param("name", header="content-disposition"): part for part in parts}


class ChannelServer:
    """Becomes a `Server`'s `always`. `storage` is another server, for Anaconda's forms."""

    def __init__(self, kind, server, storage=None):
        self.kind, (self.top, self.upload, self.login) = kind, KINDS[kind]
        self.files, self.order, self.made, self.staged = {}, [], set(), {}
        self.url, self.storage, self.late = server.url + self.top, storage, 0
        server.always = self
        if storage:
            storage.always = self.take_form

    def __call__(self, handler: Handler):
        path, header = (
            unquote(urlsplit(handler.path).path),
            "X-API-Key" if self.kind == "quetz" else "Authorization",
        )
        if handler.command == "GET" and path.startswith(self.top):
            content = self.read(path.removeprefix(self.top + "/"))
            handler.reply(404 if content is None else 200, content or b"")
        elif handler.headers[header] != self.login:
            handler.reply(401, f"bad login {handler.headers[header]}".encode())
        elif handler.command == "GET":
            handler.reply(200 if path in self.made else 404, b"{}")
        elif handler.command == "DELETE":
            handler.reply(204 if self.files.pop(path.removeprefix(self.top + "/")) else 404)
        else:
            name = re.fullmatch(self.upload, f"{handler.command} {path}")[1]
            getattr(self, f"take_{self.kind.replace('-', '_')}")(handler, name)

    def head(self, handler):
        handler.reply(200 if handler.path.removeprefix(self.top + "/") in self.files else 404)

    def read(self, name):
        subdir, _, filename = name.partition("/")
        if self.kind == "raw" or filename != "repodata.json":
            return self.files.get(name)
        self.late -= 1
        rows = {
            path.partition("/")[2]: read_info(io.BytesIO(content), "index.json")
            | {"sha256": sha256(content), "size": len(content)}
            for path, content in self.files.items()
            if path.startswith(f"{subdir}/") and self.late < 0
        }
        index = {"info": {"subdir": subdir}, "packages": {}, "packages.conda": rows}
        return json.dumps(index).encode() if rows else None

    def keep(self, handler, filename, content, taken=409):
        name = f"{read_info(io.BytesIO(content), 'index.json')['subdir']}/{filename}"
        status = taken if name in self.files else 201
        if status == 201:
            self.files[name] = content
            self.order.append(name)
        handler.reply(status, b"{}")

    def take_artifactory(self, handler, name):
        assert handler.headers["X-Checksum-Sha256"] == sha256(handler.body)
        self.keep(handler, name, handler.body, taken=201)  # it overwrites

    def take_nexus(self, handler, name):
        self.keep(handler, name, handler.body, taken=400)

    def take_raw(self, handler, name):
        self.files[name] = handler.body
        self.order.append(name)
        handler.reply(201)

    def take_quetz(self, handler, name):
        query = parse_qs(urlsplit(handler.path).query)
        assert query == {"sha256": [sha256(handler.body)], "force": ["false"]}
        self.keep(handler, name, handler.body)

    def take_prefix(self, handler, _):
        content = (part := form_of(handler)["file"]).get_payload(decode=True)
        assert (part["X-File-SHA256"], int(part["Content-Length"])) == (
            sha256(content),
            len(content),
        )
        self.keep(handler, part["X-File-Name"], content)

    def take_anaconda_server(self, handler, _):
        form = form_of(handler)
        content = form["content"].get_payload(decode=True)
        assert (form["filetype"].get_payload(), int(form["size"].get_payload())) == (
            "conda1",
            len(content),
        )
        self.keep(handler, form["content"].get_filename(), content)

    def take_anaconda(self, handler, name):
        step, given = handler.path.split("/")[2], json.loads(handler.body)
        if step in ("package", "release"):
            assert step == "release" or given["public"] is False
            self.made.add(handler.path)
            handler.reply(201, b"{}")
        elif step == "stage":
            assert "/api/release/c/{name}/{version}".format(**given["attrs"]) in self.made
            answer = {"post_url": self.storage.url, "form_data": {"key": name}, "dist_id": name}
            handler.reply(200, json.dumps(answer).encode())
        else:
            self.keep(handler, name.rpartition("/")[2], self.staged.pop(given["dist_id"]))

    def take_form(self, handler):
        form = form_of(handler)
        content = form["file"].get_payload(decode=True)
        assert list(form)[-1] == "file" and not handler.headers["Authorization"]
        assert base64.b64decode(form["Content-MD5"].get_payload()) == hashlib.md5(content).digest()
        self.staged[form["key"].get_payload()] = content
        handler.reply(201)
