"""Downloads, mirrors and the cache, against servers on loopback."""

import json
import shutil
import signal
import ssl
import stat
import threading
import time
from pathlib import Path

import pytest
import trustme
from support import standins
from support.programs import as_user, run, with_tmpfs
from support.servers import answer, basic, cut_at, serve
from support.standins import sha256

ONE_FILE = ("--sdk", "cu118", "--source", "installer", "--without", "cudnn")
PAGE = b"<!DOCTYPE html><html><head><title>Please log in</title></head></html>"


def mirror(vendor, target):
    return ("--mirror", f"{vendor.server.url}={target}")


@pytest.fixture
def second(vendor, new_server):
    server = new_server()
    server.files = dict(vendor.server.files)
    return server


def test_fetch_then_build_offline(cli, vendor):
    lock = cli.json("fetch", "--sdk", "cu118")["lock"]
    assert cli.cached() == sorted(map(sha256, vendor.server.files.values()))
    vendor.server.requests.clear()
    assert cli.json("--offline", "--lock", lock)["lock"] == lock
    assert not cli.json("--offline", "--sdk", "cu118")["degraded"]
    assert not vendor.server.requests


def test_offline_names_what_is_missing(cli, vendor):
    message = cli.refuses(1, "--offline", "--sdk", "cu118")
    assert sha256(vendor.runfile) in message and "cudnn.tar.xz" in message
    assert not vendor.server.requests


def test_downloads_run_side_by_side(cli, vendor):
    both = threading.Barrier(2, timeout=30)
    vendor.server.always = lambda handler: (both.wait(), serve(handler))
    cli("fetch", "--sdk", "cu118", "--retries", "0")
    assert len(cli.cached()) == 2


def test_a_mirror_that_sends_a_web_page_is_passed_over(cli, vendor, second, new_server):
    bad = new_server()
    bad.always = answer(200, PAGE)
    message = cli.refuses(3, *ONE_FILE, *mirror(vendor, bad.url))
    assert 'got a web page ("Please log in")' in message and bad.url in message
    assert not cli.cached() and not list(cli.cache.glob("partial/*"))
    cli(*ONE_FILE, *mirror(vendor, bad.url), *mirror(vendor, second.url))
    assert cli.cached() == [sha256(vendor.runfile)]
    assert not vendor.server.requests


def test_a_login_wall_says_what_to_fetch_by_hand(cli, vendor, tmp_path):
    vendor.server.script = [answer(302, Location="/login"), answer(200, PAGE)]
    message = cli.refuses(3, *ONE_FILE)
    for fact in ("/login", "cuda.run", vendor.runfile.stat().st_size, sha256(vendor.runfile)):
        assert str(fact) in message
    drop = standins.write_folder(
        tmp_path / "drop", {"a/x (1).bin": vendor.runfile.read_bytes(), "b": b"?"}
    )
    assert [file["state"] for file in cli.json("import", drop)["files"]] == ["imported", "skipped"]
    assert cli.json("import", drop / "a/x (1).bin")["files"][0]["state"] == "present"
    cli(*ONE_FILE, "--offline")


def test_import_refuses_a_file_with_no_pin(cli, runfile):
    assert "matches no pin" in cli.refuses(3, "import", runfile)
    assert not cli.cached()
    cli("import", runfile, "--allow-unpinned")
    assert cli.cached() == [sha256(runfile)]


def test_a_redirect_to_stale_bytes_is_refused_by_size_and_gets_no_credentials(cli, vendor, second):
    # The body never comes, so only the announced size can have been the reason.
    second.always = answer(200, Content_Length=5_000_000)
    vendor.server.always = answer(302, Location=f"{second.url}/cuda.run?signature=s3cret")
    config = cli.folder / "site.toml"
    config.write_text(f'[headers."{vendor.server.url}"]\nX-Token = "${{TOKEN}}"\n')
    login = mirror(vendor, f"http://me:hunter2@{vendor.server.address}")
    message = cli.refuses(3, *ONE_FILE, *login, "--config", config, env={"TOKEN": "t0ken"})
    assert "5000000" in message and second.address in message and vendor.server.address in message
    assert not any(secret in message for secret in ("hunter2", "s3cret", "t0ken"))
    (_, first), (_, redirected) = vendor.server.requests[0], second.requests[0]
    assert (first["Authorization"], first["X-Token"]) == (basic("me", "hunter2"), "t0ken")
    assert (redirected["Authorization"], redirected["X-Token"]) == (None, None)


def test_a_replaced_file_fails_with_both_hashes_unless_reviewed(cli, vendor):
    other = standins.make_runfile(cli.folder / "b.run", standins.toolkit() | {"new": b"new"})
    vendor.server.files["cuda.run"] = other.read_bytes()
    vendor.pin_toolkit(size=None)
    message = cli.refuses(3, "--sdk", "cu118", "--without", "cudnn", "--allow-unpinned")
    assert sha256(other) in message and sha256(vendor.runfile) in message
    assert not cli.cached()
    vendor.pin_toolkit(alternatives=[sha256(other)])
    lock = json.loads(Path(cli.json(*ONE_FILE)["lock"]).read_text())
    assert lock["blobs"][0]["sha256"] == sha256(other)


def test_a_download_with_no_pin_needs_consent(cli, vendor):
    vendor.pin_toolkit(sha256=None, size=None)
    assert "--allow-unpinned" in cli.refuses(3, *ONE_FILE)
    blob = json.loads(Path(cli.json(*ONE_FILE, "--allow-unpinned")["lock"]).read_text())["blobs"][0]
    assert (blob["sha256"], blob["pinned"]) == (sha256(vendor.runfile), False)


def test_a_404_is_not_retried(cli, vendor):
    vendor.server.files.clear()
    assert "404" in cli.refuses(1, *ONE_FILE)
    assert len(vendor.server.requests) == 1


@pytest.mark.parametrize("name", ["cuda/cuda.run", "cuda.run", "renamed by a browser"])
def test_a_folder_is_a_mirror_even_offline(cli, vendor, tmp_path, name):
    folder = standins.write_folder(tmp_path / "my mirror", {name: vendor.runfile.read_bytes()})
    cli(*ONE_FILE, "--offline", *mirror(vendor, folder.as_uri() if "/" in name else folder))
    assert not vendor.server.requests


def test_resume_asks_only_for_the_rest(cli, vendor):
    vendor.server.always = cut_at(0.15)  # more cuts than retries: progress resets the count
    cli("fetch", *ONE_FILE)
    step = int(vendor.runfile.stat().st_size * 0.15)
    ranges = [headers["Range"] for _, headers in vendor.server.requests]
    assert ranges == [None, *(f"bytes={step * n}-" for n in range(1, 7))]
    assert cli.cached() == [sha256(vendor.runfile)]


@pytest.mark.parametrize(
    "misbehave",
    [
        lambda handler: serve(handler, ranges=False),
        answer(416),
        answer(503, Retry_After=0),
        answer(206, b"abc", Content_Range="bytes 7-9/*"),
        lambda handler: handler.reply(200, handler.content, {"Content-Encoding": "gzip"}),
        lambda handler: handler.reply(200, handler.content, {"Content-Length": None}, cut=999),
        lambda handler: time.sleep(1.5),
    ],
)
def test_resume_survives_odd_answers(cli, vendor, misbehave):
    vendor.server.script = [cut_at(0.4), misbehave]
    cli("fetch", *ONE_FILE, "--timeout", "1")
    assert sha256(cli.cache / "blobs" / sha256(vendor.runfile)) == sha256(vendor.runfile)


def test_retries_end(cli, vendor):
    vendor.server.always = answer(500)
    assert "HTTP 500" in cli.refuses(1, *ONE_FILE)
    assert len(vendor.server.requests) == 3


@pytest.mark.parametrize("damage_the_start", [False, True])
def test_ctrl_c_keeps_the_partial_download(cli, vendor, damage_the_start):
    release = threading.Event()
    vendor.server.script = [lambda handler: (serve(handler, share=0.5), release.wait(60))]
    process = cli.start(*ONE_FILE)
    while not (partial := [p for p in cli.cache.glob("partial/*") if p.stat().st_size > 100_000]):
        assert process.poll() is None
        time.sleep(0.02)
    process.send_signal(signal.SIGINT)
    assert "interrupted" in cli.finish(process, 130).stderr
    release.set()
    assert not cli.cached() and not cli.dist.exists()
    if damage_the_start:
        partial[0].write_bytes(bytes(1000))
    cli(*ONE_FILE)
    assert vendor.server.requests[1][1]["Range"]
    assert cli.cached() == [sha256(vendor.runfile)]


def test_a_damaged_cache_entry_is_found_and_replaced(cli, vendor):
    cli("fetch", *ONE_FILE)
    (cli.cache / "blobs" / sha256(vendor.runfile)).write_bytes(b"rot")
    assert "cuda.run" in cli("cache", "verify", status=3).stdout
    assert "damaged" in cli(*ONE_FILE).stderr
    cli("cache", "verify")


def test_cache_list_and_prune(cli, vendor):
    lock = cli.json("fetch", *ONE_FILE)["lock"]
    cli("fetch", "--sdk", "cu118")
    (cli.cache / "partial/abc.0").write_bytes(b"12345")
    assert [file["filename"] for file in cli.json("cache")["files"]] == ["cuda.run", "cudnn.tar.xz"]
    assert cli.json("cache", "prune", "--older-than", "1")["freed"] == 5
    assert (
        len(cli.json("cache", "prune", "--all", "--dry-run")["removed"]) == len(cli.cached()) == 2
    )
    cli("cache", "prune", "--keep", lock)
    assert cli.cached() == [sha256(vendor.runfile)]
    cli("cache", "prune", "--all")
    assert not cli.cached()


def test_pruning_all_empties_the_memos(cli, local):
    cli(*local, "--format", "conda")
    memos = list(cli.cache.glob("memos/*/*"))
    size = sum(path.stat().st_size for path in memos)
    assert size and cli.json("cache", "prune")["freed"] == 0
    assert cli.json("cache", "prune", "--all", "--dry-run")["freed"] == size
    assert all(path.exists() for path in memos)
    assert cli.json("cache", "prune", "--all")["freed"] == size
    assert not list(cli.cache.glob("memos/*/*"))


def test_two_users_share_a_cache_and_download_once(cli, vendor, tmp_path):
    for folder in (tmp_path, cli.cache):
        folder.mkdir(exist_ok=True)
        folder.chmod(0o1777)
    vendor.server.always = lambda handler: (time.sleep(1), serve(handler))
    running = [
        cli.start("--sdk", "cu118", "--out", f"out{uid}", prefix=as_user(uid), umask=0o077)
        for uid in (60001, 60002)
    ]
    for process in running:
        cli.finish(process)
    assert len(vendor.server.requests) == 2
    assert {stat.S_IMODE(p.stat().st_mode) for p in cli.cache.glob("blobs/*")} == {0o644}
    assert stat.S_IMODE((cli.cache / "blobs").stat().st_mode) == 0o1777


def test_a_full_cache_disk_is_named_before_the_download(cli, vendor):
    message = cli.refuses(1, *ONE_FILE, prefix=with_tmpfs(cli.cache, "size=100k"))
    assert str(cli.cache) in message and str(vendor.runfile.stat().st_size) in message
    assert not vendor.server.requests


def test_netrc_and_table_headers_are_sent_and_secrets_stay_out_of_the_output(cli, vendor, second):
    netrc = cli.folder / "netrc"
    netrc.write_text("machine 127.0.0.1 login me password hunter2\n")
    table = cli.folder / "meta/cuda/11.8.0.toml"
    table.write_text(table.read_text() + 'headers = { Referer = "the vendor" }\n')
    done = cli(
        *ONE_FILE,
        "--format",
        "tree",
        *mirror(vendor, f"{second.url}/?token=s3cret"),
        env={"NETRC": netrc},
    )
    path, headers = second.requests[0]
    assert path == "/cuda/cuda.run?token=s3cret"
    assert (headers["Authorization"], headers["Referer"]) == (basic("me", "hunter2"), "the vendor")
    written = (
        "".join(path.read_text() for path in cli.dist.rglob("*.json")) + done.stdout + done.stderr
    )
    assert not any(secret in written for secret in ("hunter2", "s3cret", second.address))


@pytest.mark.parametrize(
    "password", ["hun%2Fter2", "hun/ter2", "hun@ter2", "hun#ter2", "hun?ter2", "hun ter2"]
)
def test_a_failing_mirror_never_shows_its_password(cli, vendor, closed_port, password):
    # The user name is a loopback address, so even a misread URL stays on this machine.
    target = closed_port.replace("//", f"//127.0.0.1:{password}@")
    done = cli(*ONE_FILE, *mirror(vendor, target), "--retries", "0", "--json", status=1)
    assert "hun" not in done.stdout + done.stderr and "ter2" not in done.stdout + done.stderr


@pytest.mark.parametrize("how", ["--ca-file", "SSL_CERT_FILE", "SSL_CERT_DIR"])
def test_a_company_ca_behind_a_proxy_with_a_password(cli, vendor, new_server, how):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    secure, proxy = new_server(context), new_server()
    secure.files, proxy.proxy_login = vendor.server.files, basic("me", "hunter2")
    env = {"https_proxy": f"http://me:hunter2@{proxy.address}", "no_proxy": None, "NO_PROXY": None}
    env |= dict.fromkeys(("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"))
    arguments = ["fetch", *ONE_FILE, *mirror(vendor, secure.url)]
    message = cli.refuses(1, *arguments, env=env)
    assert "--ca-file" in message and "hunter2" not in message
    store = cli.folder / "store"
    store.mkdir()
    authority.cert_pem.write_to_path(store / "ca.pem")
    run("openssl", "rehash", store)
    if how == "--ca-file":
        arguments += [how, store / "ca.pem"]
    else:
        env[how] = store if how == "SSL_CERT_DIR" else store / "ca.pem"
    assert "hunter2" not in cli(*arguments, env=env).stderr
    assert len(proxy.requests) == 2
    shutil.rmtree(cli.cache)
    cli(*arguments, env=env | {"NO_PROXY": "127.0.0.1"})
    assert (len(proxy.requests), len(secure.requests)) == (2, 2)
