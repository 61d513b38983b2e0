"""Redirects, pauses, encodings and endless answers, as HTTP has them."""

import gzip
from contextlib import suppress
from email.utils import formatdate

import pytest
from support import standins
from support.servers import answer, serve

from sdkpack.stages.fetch import transfer

FETCH = (
    "fetch",
    "--sdk",
    "cu118",
    "--source",
    "installer",
    "--without",
    "cudnn",
    "--format",
    "tar",
)


@pytest.mark.parametrize(("hops", "status"), [(10, 0), (11, 1)])
def test_ten_redirects_are_followed(cli, vendor, hops, status):
    vendor.server.script = [answer(302, Location="/cuda.run")] * hops
    assert ("more than 10 redirects" in cli(*FETCH, status=status).stderr) == bool(status)


def test_a_date_to_retry_after_counts_by_the_servers_clock(cli, vendor, monkeypatch):
    def busy(handler):
        handler.send_response_only(429)
        handler.send_header("Date", formatdate(1000, usegmt=True))
        handler.send_header("Retry-After", formatdate(1014, usegmt=True))
        handler.end_headers()

    pauses = []
    monkeypatch.setattr(transfer.Transfer, "pause", lambda _, seconds: pauses.append(seconds))
    vendor.server.script = [busy]
    cli(*FETCH)
    assert pauses == [14]


@pytest.mark.parametrize("has_length", [True, False])
def test_a_body_that_the_server_compressed_is_decoded_and_resumed(cli, vendor, has_length):
    def compressed(cut):
        body = gzip.compress(vendor.runfile.read_bytes())
        headers = {"Content-Encoding": "gzip"} | ({} if has_length else {"Content-Length": None})
        return lambda handler: handler.reply(200, body, headers, cut)

    vendor.server.script = [compressed(100_000), compressed(None)]
    cli(*FETCH)
    assert cli.cached() == [standins.sha256(vendor.runfile)]


def test_a_gzip_file_that_is_labelled_as_encoded_stays_as_it_is(cli, vendor):
    content = gzip.compress(b"content")
    pin = {"sha256": standins.sha256(content), "size": None}
    vendor.pin_toolkit(url=f"{vendor.server.url}/cuda.tar.gz", **pin)
    vendor.server.always = answer(200, content, Content_Encoding="gzip")
    cli(*FETCH)
    assert cli.cached() == [pin["sha256"]]


def test_an_encoding_that_was_not_asked_for_is_named(cli, vendor):
    vendor.server.always = answer(200, b"brotli", Content_Encoding="br")
    assert "Content-Encoding br" in cli(*FETCH, status=1).stderr


def test_an_endless_body_is_cut_off(cli, vendor, monkeypatch):
    def endless(handler):
        handler.reply(200, b"", {"Content-Length": None})
        with suppress(OSError):
            while True:
                handler.wfile.write(bytes(1 << 16))

    monkeypatch.setattr(transfer, "MAX_UNANNOUNCED_BYTES", 100_000)
    vendor.pin_toolkit(size=None)
    vendor.server.script = [endless]
    assert "does not end" in cli(*FETCH, status=3).stderr
    assert not list(cli.cache.glob("partial/*"))
    vendor.server.script = [serve]  # it says its length, which may be over the limit
    cli(*FETCH)
