"""An OCI registry. A tag would move silently, so it is looked at first."""

import hashlib
import re
from collections.abc import Collection, Mapping
from urllib.parse import urlencode, urljoin, urlsplit

import requests
from requests.utils import get_netrc_auth

from sdkpack.images import archive
from sdkpack.model import (
    Advance,
    Login,
    Publisher,
    RefusedError,
    SdkpackError,
    Target,
    Upload,
    UsageError,
)
from sdkpack.model.publishers import Rows
from sdkpack.network.session import origin_of
from sdkpack.stages.publish.client import LOGIN_HINT, Client, usual_header
from sdkpack.stages.publish.streams import Body

_ADDRESS = re.compile(r"(https?://[^/]+)/([a-z0-9][a-z0-9._/-]*?)/?(?::(\w[\w.-]{0,127}))?")


class RegistryPublisher(Publisher):
    takes = ("image",)

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        if not (found := _ADDRESS.fullmatch(target.address)):
            raise UsageError(
                f"{target.address} is not of the form https://HOST/REPOSITORY[:TAG]",
                "Correct --to. A repository's name is in lower case.",
            )
        host, self._repository, self._tag = found.groups()
        self._url = f"{host}/v2/{self._repository}"
        self._client = Client(target)

    def _manifest_url(self, image: Upload) -> str:
        return f"{self._url}/manifests/{self._tag or image.name}"

    def stored(self, upload: Upload) -> str | None:
        accepted = {"Accept": ", ".join(archive.MANIFEST_TYPES)}
        answer = self._send("GET", self._manifest_url(upload), None, accepted, [404])
        return None if answer.status_code == 404 else hashlib.sha256(answer.content).hexdigest()

    def put(self, upload: Upload, advance: Advance) -> None:
        for part in upload.parts:
            digest = f"sha256:{part.sha256}"
            if self._send("HEAD", f"{self._url}/blobs/{digest}", also=[404]).status_code != 404:
                advance(part.size)
                continue
            opened = self._send("POST", f"{self._url}/blobs/uploads/")
            place = urljoin(opened.url, opened.headers.get("Location", ""))
            mark = "&" if "?" in place else "?"
            self._send("PUT", f"{place}{mark}digest={digest}", Body(part, advance))
        if self.stored(upload) not in (None, upload.sha256):
            raise RefusedError("the tag was taken meanwhile")
        kind = {"Content-Type": archive.MANIFEST_TYPE}
        self._send("PUT", self._manifest_url(upload), Body(upload, advance), kind)
        if self.stored(upload) != upload.sha256:
            raise RefusedError("the registry does not give the image back", "Run again.")

    def listed(self, subdir: str) -> Rows | None:
        return None

    def _send(
        self,
        method: str,
        url: str,
        body: Body | None = None,
        headers: Mapping[str, str] = {},
        also: Collection[int] = (),
    ) -> requests.Response:
        answer = self._client.send(method, url, body, headers, [*also, 401])
        if answer.status_code != 401:
            return answer
        self._take_token(answer.headers.get("WWW-Authenticate", ""))
        return self._client.send(method, url, body, headers, also)

    def _take_token(self, challenge: str) -> None:
        fields = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
        if not challenge.lower().startswith("bearer") or not (realm := fields.get("realm")):
            return
        ours = urlsplit(self._url)
        theirs = urlsplit(realm)
        login = self._client.login
        trusted = theirs.hostname in (ours.hostname, self.target.token_host.lower())
        if login and not (trusted and theirs.scheme in ("https", ours.scheme)):
            if not (own := get_netrc_auth(realm)):
                raise SdkpackError(
                    f"the registry asks for your login to be sent to {origin_of(realm)}",
                    f"If that is right, pass --token-host {theirs.hostname}.",
                )
            login = Login(*own)
        query = {
            "service": fields.get("service", ""),
            "scope": f"repository:{self._repository}:pull,push",
        }
        self._client.secrets[origin_of(realm)] = usual_header(login) if login else {}
        answer = self._client.send(
            "GET", f"{realm}{'&' if theirs.query else '?'}{urlencode(query)}"
        )
        try:
            token = answer.json().get("token") or answer.json()["access_token"]
        except (ValueError, KeyError, AttributeError):
            raise SdkpackError(f"{origin_of(realm)} gave no token", LOGIN_HINT) from None
        self._client.secrets[origin_of(self._url)] = usual_header(Login("", token))
