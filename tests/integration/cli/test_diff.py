"""`diff` with no -o."""

import json
import os
import threading
from pathlib import Path

import pytest
from support import standins
from support.programs import run


@pytest.fixture
def lock_of(cli):
    """The lock of an entry in the built-in tables."""

    def write(name, keys):
        settings = cli.folder / f"{name}.toml"
        settings.write_text(f'[[matrix]]\nname = "{name}"\nsource = "installer"\n{keys}\n')
        return cli.json("lock", "--config", settings)["locks"][0]["path"]

    return write


def pairs(changes):
    return {item["name"]: (item["old"], item["new"]) for item in changes}


def test_two_locks(cli, lock_of):
    old = lock_of("old", 'sdk = "cu118"\nwith = "cudnn=8"')
    new = lock_of("new", 'sdk = "cu128"\nwith = "nccl=2.30.7"\nwithout = "cuobjdump"')
    found = cli.json("diff", old, new)
    assert pairs(found["versions"]) == {
        "cuda": ("11.8.0", "12.8.1"),
        "cudnn": ("8.9.7.29", "9.10.2.21"),
        "nccl": (None, "2.30.7"),
    }
    assert pairs(found["components"])["cuobjdump"][1] is None
    assert (found["old"]["driver"], found["new"]["driver"]) == ("520.61.05", "570.124.06")
    blobs = json.loads(Path(new).read_text())["blobs"]
    assert found["new"]["download_size"] == sum(blob["size"] for blob in blobs)
    assert not found["same"] and found["files"] is found["patch"] is None
    text = cli("diff", old, new).stdout
    assert len(text.splitlines()) < 30
    for expected in ("11.8.0 -> 12.8.1", "nccl 2.30.7", "NEW: LicenseRef-NVIDIA-NCCL", "525 or"):
        assert expected in text


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("", "no difference"),
        ('compression = "small"', "balanced -> small"),
        ('platform = "win-64"', "linux-64 -> win-64"),
        ('components = "runtime"', "without headers"),
    ],
)
def test_whatever_differs_between_two_locks_is_said(cli, lock_of, keys, expected):
    old, new = lock_of("old", 'sdk = "cu118"'), lock_of("new", f'sdk = "cu118"\n{keys}')
    assert expected in cli("diff", old, new, "-v").stdout


def test_a_changed_rule_or_hash_alone_is_said(cli, lock_of):
    old = lock_of("old", 'sdk = "cu118"')
    document = json.loads(Path(old).read_text())
    document["layout"]["leave_out"].append("bin/nvcc")
    document["blobs"][0]["sha256"] = "0" * 64
    (cli.folder / "new.json").write_text(json.dumps(document))
    text = cli("diff", old, "new.json").stdout
    assert "rules from the recipe differ" in text and "ANOTHER HASH" in text


def test_a_lock_from_a_pipe(cli, lock_of):
    lock = Path(lock_of("old", 'sdk = "cu118"'))
    os.mkfifo(pipe := cli.folder / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[lock.read_bytes()], daemon=True).start()
    assert cli.json("diff", pipe, lock)["same"]


def test_what_cannot_be_compared(cli, lock_of):
    lock = lock_of("old", 'sdk = "cu118"')
    assert "lost is not a file" in cli.refuses(2, "diff", "lost", lock)
    assert "with -o" in cli.refuses(2, "diff", lock, lock, "--split", "1G")


def test_any_two_of_lock_manifest_bundle_and_generation(bundler, runfile, tmp_path):
    prefix = tmp_path / "prefix"
    forms, archives = [], []
    header = next(name for name in standins.cudnn() if name.endswith("/cudnn.h"))
    larger = standins.cudnn() | {header.replace("cudnn.h", "ops.h"): standins.noise(50_000)}
    for number, files in enumerate((standins.cudnn(), larger), 1):
        archive = standins.make_tar(tmp_path / f"cudnn-{number}.tar", files)
        archives.append(archive)
        given = ("--allow-unpinned", "--installer", runfile, "--installer", archive)
        out = tmp_path / str(number)
        built = bundler.json("--sdk", "cu118", *given, "--format", "bundle", "--out", out)
        bundle = built["artifacts"][0]["path"]
        run("sh", bundle, "--prefix", prefix)
        manifest = built["sidecars"][0]["path"]
        forms.append([built["lock"], manifest, bundle, prefix / f"generations/{number}"])
    for old in forms[0]:
        for same in forms[0][1:]:
            found = bundler.json("diff", old, same)
            assert not (found["versions"] or found["inputs"] or found["patch"])
            assert found["same"] or found["old"]["kind"] == "lock"
        for new in forms[1]:
            found = bundler.json("diff", old, new)
            ((was, now),) = pairs(found["inputs"]).values()
            assert (was["sha256"], now["sha256"]) == tuple(map(standins.sha256, archives))
            if "lock" not in (found["old"]["kind"], found["new"]["kind"]):
                assert any(path.endswith("/ops.h") for path in found["files"]["added"])
                was, now = pairs(found["components"])["cudnn"]
                assert now["size"] - was["size"] == 50_000
                assert found["patch"]["measured"] == (found["new"]["kind"] == "bundle")
    old, new = forms[0][2], forms[1][2]
    (patch,) = bundler.json("diff", old, new, "-o", tmp_path / "patch.sh")["artifacts"]
    assert bundler.json("diff", old, new)["patch"] == {"size": patch["size"], "measured": True}
    assert "(+50.0 kB)" in bundler("diff", forms[0][3], prefix).stdout
