"""`init` and `lock`, and builds from a project's locks."""

import json
import shutil
import tomllib
from pathlib import Path

import pytest
import yaml
from support import standins
from support.bundles import snapshot
from support.programs import run
from support.wheels import Index, only_index

ENTRY = '[[matrix]]\nname = "team"\nsdk = "cu118"\nformat = "tar"\n'


class Team:
    """A project whose vendor is on loopback."""

    def __init__(self, vendor):
        self.vendor, self.cli = vendor, vendor.cli
        self.settings = self.cli.folder / "sdkpack.toml"
        self.locks = self.cli.folder / "locks"
        self.lock = self.locks / "team.json"
        self.cli.env["SDKPACK_CONFIG"] = None
        self.write(ENTRY)

    def write(self, text):
        self.settings.write_text(text)

    def publish_cudnn(self, version, **changes):
        path = standins.make_tar(self.cli.folder / f"{version}.tar", standins.cudnn(version))
        file = {"source": "installer", "input": "cudnn", "container": "tar", "variant": "11"}
        self._publish(f"cudnn/{version}", path, file | changes)

    def publish_cuda(self, version):
        file = {"source": "installer", "input": "toolkit", "container": "makeself"}
        path = Path(shutil.copy(self.vendor.runfile, self.cli.folder / f"{version}.run"))
        self._publish(f"cuda/{version}", path, file)
        table = self.cli.folder / f"meta/cuda/{version}.toml"
        table.write_text('companions.cudnn = "9.10.2.21"\n' + table.read_text())

    def _publish(self, table, path, file):
        self.vendor.server.files[path.name] = path.read_bytes()
        pinned = {"url": f"{self.vendor.server.url}/{path.name}", **standins.pin(path)}
        standins.write_table(self.cli.folder / f"meta/{table}.toml", pinned | file)

    def versions(self, *options):
        (report,) = self.cli.json("lock", *options)["locks"]
        return report["versions"]

    def reasons(self):
        reports = self.cli.json("lock", "--check", status=1)["locks"]
        return [reason for report in reports for reason in report["reasons"]]


@pytest.fixture
def team(vendor):
    return Team(vendor)


def test_init_writes_a_short_file_that_locks_and_whose_examples_are_valid(team, cli):
    team.settings.unlink()
    cli("init", "--sdk", "CU118")
    text = team.settings.read_text()
    assert len(text.splitlines()) < 25
    assert cli.json("lock")["locks"][0]["path"] == str(team.locks / "toolkit-linux-64.json")
    lines = (line.removeprefix("# ") if " = " in line else line for line in text.splitlines())
    team.write("\n".join(lines).replace("# [[waivers]]", "[[waivers]]"))
    assert team.versions().keys() == {"cuda", "cudnn", "nccl"}


def test_a_new_project_has_a_place_for_its_own_tables(cli, cudnn_archive):
    cli.env["SDKPACK_CONFIG"] = None
    cli("init", "--sdk", "cu118", "--source", "installer")
    cli("lock")
    name = "cudnn-linux-x86_64-9.11.0.1_cuda11-archive.tar.xz"
    cli("catalog", shutil.copy(cudnn_archive, cli.folder / name))
    assert (cli.folder / "tables/cudnn/9.11.0.1.toml").exists()
    assert "9.10.2.21 -> 9.11.0.1" in cli("lock", "--update").stdout


def test_init_keeps_odd_text_as_text(cli):
    name = 'a "job" #1\\.txt'
    (cli.folder / name).write_text("torch\n")
    cli("init", "new", "--app", name, "--python", "3.11", "--compact", "--split", "fat32")
    (entry,) = tomllib.loads((cli.folder / "new/sdkpack.toml").read_text())["matrix"]
    assert (entry["app"], entry["python"]) == (f"../{name}", "3.11")
    assert (entry["compact"], entry["split"]) == (True, "fat32")


@pytest.mark.parametrize(
    ("there", "arguments", "expected"),
    [
        ("sdkpack.toml", ["--sdk", "cu118"], "sdkpack.toml is already there"),
        (".gitlab-ci.yml", ["--sdk", "cu118", "--ci", "gitlab"], "yml is already there"),
        ("other", [], "no SDK is named"),
        ("other", ["--sdk", "cu127"], "Did you mean cu126 or cu128?"),
        ("other", ["--sdk", "cu118", "--with", "ncl"], "Did you mean nccl?"),
        ("other", ["--app", "lost.txt"], "lost.txt does not exist"),
    ],
)
def test_init_that_refuses_writes_nothing(cli, there, arguments, expected):
    (cli.folder / there).write_text("# mine\n")
    assert expected in cli.refuses(2, "init", *arguments)
    assert {path.name: path.read_text() for path in cli.folder.iterdir()} == {there: "# mine\n"}


def test_the_workflows_are_valid_and_their_steps_run(team, cli):
    team.write(ENTRY.replace('"tar"', '"conda"'))
    cli("lock")
    cli("init", "--ci", "GitHub")
    cli("init", "--ci", "gitlab")
    github = yaml.safe_load((cli.folder / ".github/workflows/sdkpack.yml").read_text())
    gitlab = yaml.safe_load((cli.folder / ".gitlab-ci.yml").read_text())["toolkits"]
    run("sh", "-n", input="\n".join(gitlab["before_script"]))
    variables = {name: value for name, value in cli.env.items() if value is not None}
    variables["PATH"] = f"{Path(cli.command[0]).parent}:{variables['PATH']}"
    variables |= {"SDKPACK_TARGET": "the channel", "CI_COMMIT_BRANCH": "", "CI_DEFAULT_BRANCH": ""}
    run("sh", "-ec", "\n".join(gitlab["script"]), cwd=cli.folder, env=variables)
    assert (cli.folder / "the channel/linux-64/repodata.json").exists()
    steps = [step.get("run", "") for step in github["jobs"]["toolkits"]["steps"]]
    assert set(gitlab["script"][:3]) < set(steps)
    run("actionlint", cli.folder / ".github/workflows/sdkpack.yml")


def test_lock_downloads_nothing_and_its_lock_gives_the_same_bytes_as_the_entry(team, cli):
    assert [item["state"] for item in cli.json("lock")["locks"]] == ["created"]
    assert cli.cached() == []
    team.publish_cudnn("9.10.2.22")
    (locked,) = cli.json("build")["builds"]
    direct = cli.json("--sdk", "cu118", "--format", "tar", "--out", "direct")
    assert locked["artifacts"][0]["sha256"] == direct["artifacts"][0]["sha256"]


def test_an_unpinned_file_is_downloaded_once_and_only_on_request(team, cli):
    team.vendor.pin_toolkit(sha256=None, size=None)
    team.write(ENTRY + 'source = "installer"\n')
    assert "--allow-unpinned" in cli("lock", status=3).stderr and not team.locks.exists()
    cli("lock", "--allow-unpinned")
    assert cli.cached() == [standins.sha256(team.vendor.runfile)]
    shutil.rmtree(cli.cache)
    team.write(ENTRY + 'source = "installer"\nwithout = "cudnn"\n')
    cli("lock", "--offline")
    assert standins.sha256(team.vendor.runfile) in team.lock.read_text()


def test_new_releases_make_no_lock_stale_and_only_an_update_takes_them(team, cli):
    cli("lock")
    before = team.lock.read_bytes()
    team.publish_cudnn("9.11.0.1")
    team.publish_cudnn("10.0.0.1")
    team.publish_cuda("11.8.1")
    cli("lock", "--check")
    cli("lock")
    assert "Would update" in cli("lock", "--update", "--dry-run").stdout
    assert team.lock.read_bytes() == before
    assert cli.json("build")["builds"][0]["version"] == "11.8.0"
    assert "9.10.2.21 -> 9.11.0.1" in cli("lock", "--update", "cuDNN").stdout
    assert team.versions() == {"cuda": "11.8.0", "cudnn": "9.11.0.1"}
    team.publish_cudnn("9.12.0.1")
    assert team.versions("--update", "cuda") == {"cuda": "11.8.1", "cudnn": "9.11.0.1"}
    assert team.versions("--update", "team") == {"cuda": "11.8.1", "cudnn": "9.12.0.1"}
    assert cli.json("lock", "--update")["locks"][0]["state"] == "current"
    assert [path.name for path in team.locks.iterdir()] == ["team.json"]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ('sdk = "cuda-11.8.0"', {"cuda": "11.8.0", "cudnn": "9.11.0.1"}),
        ('sdk = "cu118"\nwith = "cudnn=9.10"', {"cuda": "11.8.1", "cudnn": "9.10.2.21"}),
        ('sdk = "cu118"\nwith = "cudnn=8"', {"cuda": "11.8.1", "cudnn": "8.9.7.29"}),
    ],
)
def test_an_update_stays_within_what_the_file_allows(team, cli, keys, expected):
    team.write(f'[[matrix]]\nsource = "installer"\n{keys}\n')
    cli("lock")
    team.publish_cudnn("9.11.0.1")
    team.publish_cudnn("9.12.0.1", sha256=None)  # nobody vouches for it
    team.publish_cuda("11.8.1")
    assert team.versions("--update") == expected


@pytest.mark.parametrize(
    ("keys", "cudnn"), [("", "9.11.0.1"), ('source = "installer"', "9.10.2.21")]
)
def test_an_update_takes_a_companion_from_another_source_unless_one_is_named(
    team, cli, keys, cudnn
):
    team.write(ENTRY + keys)
    cli("lock")
    team.publish_cudnn("9.11.0.1", source="conda")
    assert team.versions("--update")["cudnn"] == cudnn


def test_a_changed_entry_is_stale_and_locking_it_again_moves_nothing_else(team, cli):
    assert team.reasons() == ["it has not been written yet"]
    team.publish_cudnn("9.11.0.1")
    cli("lock")
    cli("lock", "--update")
    team.publish_cudnn("9.12.0.1")
    team.publish_cuda("11.8.1")
    team.write(ENTRY + 'without = "gdb"\nwith = "cudnn=9"\n')
    assert sorted(team.reasons()) == [
        '`with` is "cudnn=9", but was not set when it was locked',
        '`without` is "gdb", but was not set when it was locked',
    ]
    assert "locks/team.json is stale: `with" in cli.refuses(1, "build")
    assert team.versions() == {"cuda": "11.8.0", "cudnn": "9.11.0.1"}
    team.write(ENTRY + 'with = "cudnn=8"\n')
    assert team.versions() == {"cuda": "11.8.0", "cudnn": "8.9.7.29"}


def test_another_spelling_or_way_of_saving_is_no_change(team, cli):
    team.write(ENTRY + 'with = ["nvrtc", "cudnn=9"]\nplatform = "linux-64"\n')
    cli("lock")
    (path,) = team.locks.iterdir()
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    before = path.read_bytes()
    text = ENTRY.replace("cu118", "CU118").replace('"tar"', '"zip"').replace("team", "Team")
    text += 'with = "cuDNN=9, nvrtc"\nplatform = ["linux-x86_64"]\nsource = "auto"\n'
    team.settings.write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    cli("lock", "--check")
    cli("lock")
    assert path.read_bytes() == before


@pytest.mark.parametrize("edit", ["", 'without = "cudnn"'])
def test_a_renamed_entry_keeps_its_versions_and_loses_its_old_lock(team, cli, edit):
    cli("lock")
    team.publish_cuda("11.8.1")
    team.write(ENTRY.replace("team", "other") + f'platform = "linux-64"\n{edit}')
    assert "no entry of the matrix has it any more" in team.reasons()
    created, removed = cli.json("lock")["locks"]
    assert (created["versions"]["cuda"], removed["state"]) == ("11.8.0", "removed")
    assert created["reasons"] == ["it carries on from team.json"]
    assert created["difference"]["same"] == (not edit)
    assert [path.name for path in team.locks.iterdir()] == ["other-linux-64.json"]


def test_an_edited_lock_is_stale_and_gets_the_tables_hashes_back(team, cli):
    cli("lock")
    before = team.lock.read_text()
    team.lock.write_text(before.replace(standins.sha256(team.vendor.runfile), "0" * 64))
    assert "edited" in team.reasons()[0] and "edited" in cli.refuses(1, "build")
    assert "ANOTHER HASH" in cli("lock").stdout
    assert team.lock.read_text() == before


def test_every_combination_has_a_name_of_its_own(team, cli):
    team.write(
        '[[matrix]]\nsdk = ["cu118", "cu128"]\nplatform = ["linux-64", "win-64"]\n'
        'source = "installer"\n'
        '[[matrix]]\nsdk = "cann-8.2.rc1"\nchip = ["910b", "310p"]\nname = "npu"\n'
    )
    cli("lock")
    assert sorted(path.stem for path in team.locks.iterdir()) == [
        *("cu118-linux-64", "cu118-win-64", "cu128-linux-64", "cu128-win-64"),
        *("npu-310p", "npu-910b"),
    ]
    chosen = cli.json("--platform", "win-64", "--dry-run")["builds"]
    assert [(b["version"], b["platform"]) for b in chosen] == [
        ("11.8.0", "win-64"),
        ("12.8.1", "win-64"),
    ]
    assert "no lock of" in cli.refuses(2, "--platform", "linux-aarch64")
    assert "--with would change" in cli.refuses(2, "--with", "nccl")


def test_entries_that_would_share_a_name(team, cli):
    team.write('[[matrix]]\nsdk = "cu118"\nformat = "tar"\n' * 2 + 'without = "cudnn"\n')
    message = cli.refuses(2, "lock")
    assert "sdkpack.toml: matrix entries 1 and 2" in message and "locks/cu118.json" in message
    assert not team.locks.exists()
    assert len(cli.json("build")["builds"]) == 2


def test_one_entry_that_fails_leaves_every_lock_as_it_was(team, cli):
    cli("lock")
    before = snapshot(team.locks)
    team.write(ENTRY + 'without = "cudnn"\n[[matrix]]\nsdk = "cu127"\n')
    assert "cannot lock cu127" in cli.refuses(2, "lock")
    assert snapshot(team.locks) == before


def test_two_branches_that_change_one_lock_conflict_and_the_advice_mends_it(team, cli):
    def git(*arguments, **options):
        identity = ("-c", "user.name=test", "-c", "user.email=test@localhost")
        return run("git", *identity, *arguments, cwd=cli.folder, **options)

    def commit(text):
        team.write(text)
        cli("lock")
        git("add", "sdkpack.toml", "locks")
        git("commit", "-m", "lock")

    git("init", "-b", "main")
    commit(ENTRY)
    git("checkout", "-b", "other")
    commit(ENTRY + "build_number = 1\n")
    git("checkout", "main")
    commit(ENTRY.replace("[[matrix]]\n", '[[matrix]]\nwithout = "gdb"\n'))
    assert "CONFLICT" in git("merge", "other", check=False).stdout
    before = team.lock.read_bytes()
    lock = "locks/team.json"
    for command in (
        ["lock"],
        ["lock", "--check"],
        ["build"],
        ["diff", lock, lock],
        ["audit", lock],
    ):
        message = cli.refuses(2, *command)
        assert f"{lock}: line " in message and "merge conflict" in message
    assert team.lock.read_bytes() == before
    git("checkout", "--ours", lock)
    cli("lock")
    assert json.loads(team.lock.read_text())["build_number"] == 1


@pytest.mark.parametrize("content", ["", "{}", "version https://git-lfs"])
def test_no_build_goes_round_a_damaged_lock(team, cli, content):
    cli("lock")
    team.lock.write_text(content)
    for command in ("build", "lock"):
        message = cli.refuses(2, command)
        assert "locks/team.json" in message and "Restore it from git" in message
    assert team.lock.read_text() == content


@pytest.mark.parametrize("pattern", ["locks/*.lock.json", "locks/*"])
def test_a_projects_own_locks_are_left_alone_and_ours_are_no_further_entries(team, cli, pattern):
    own = Path(cli.json("fetch", "--sdk", "cu118", "--without", "cudnn", "--out", "locks")["lock"])
    before = own.read_bytes()
    theirs = f'[[matrix]]\nlock = "{pattern}"\nformat = "tar"\n'
    team.write(theirs)
    assert cli.json("lock")["locks"] == cli.json("lock", "--check")["locks"] == []
    assert len(cli.json("build")["builds"]) == 1
    team.write(theirs + ENTRY)
    cli("lock")
    cli("lock", "--update")
    assert len(cli.json("build")["builds"]) == 2
    team.write(theirs)
    assert len(cli.json("build")["builds"]) == 1
    cli("lock")
    assert list(team.locks.iterdir()) == [own] and own.read_bytes() == before


def test_a_copy_of_a_lock_is_the_users_own(team, cli):
    cli("lock")
    frozen = Path(shutil.copy(team.lock, team.locks / "release-1.lock.json"))
    shutil.copy(team.lock, team.locks / "backup.json")
    team.write(f'{ENTRY}without = "cudnn"\n[[matrix]]\nlock = "locks/*.lock.json"\n')
    assert [report["state"] for report in cli.json("lock")["locks"]] == ["updated"]
    assert frozen.read_bytes() == (team.locks / "backup.json").read_bytes()
    assert len(cli.json("build", "--dry-run")["builds"]) == 2
    shutil.copy(frozen, team.lock)
    assert "`without`" in team.reasons()[0]


def test_a_lock_from_a_registry_is_not_moved_to_the_vendors_host(team, cli):
    def hosts():
        return {blob.get("url") for blob in json.loads(team.lock.read_text())["blobs"]}

    entry = ENTRY.replace("cu118", "cu128") + 'source = "conda"\ncomponents = "cudart"\n'
    team.write(entry + 'with = "cudnn=9"\n')
    first = team.versions()["cudnn"]
    updated = team.versions("--update", "locks/team.json")["cudnn"]
    assert updated != first and hosts() == {None}
    team.write(entry.replace("cudart", "cudart,cudnn"))
    assert team.versions()["cudnn"] == updated
    team.write(entry + 'with = "cutensor"\n')
    assert "comes from developer.download.nvidia.com, not from conda" in cli("lock").stderr


def test_the_project_is_found_from_a_folder_of_its_repository(team, cli):
    team.write(ENTRY + '[[waivers]]\nid = "CVE-2023-0193"\nreason = "our own binaries"\n')
    (below := cli.folder / "jobs/below").mkdir(parents=True)
    assert "nothing to lock" in cli.refuses(2, "lock", cwd=below)
    (cli.folder / ".git").mkdir()
    cli("lock", cwd=below)
    assert "our own binaries" in cli("audit", team.locks, cwd=below).stdout
    assert len(cli.json("build", "--dry-run", cwd=below)["builds"]) == 1


def test_a_lock_of_somebody_elses_is_not_replaced(team, cli):
    fetched = cli.json("fetch", "--sdk", "cu118", "--out", "locks")
    Path(fetched["lock"]).rename(team.lock)
    assert "was not written by `sdkpack lock`" in cli.refuses(2, "lock")
    team.lock.unlink()
    cli("lock")
    (cli.folder / "other.toml").write_text(ENTRY + 'without = "cudnn"\n')
    assert "belongs to sdkpack.toml" in cli.refuses(2, "lock", "--config", "other.toml")
    (cli.folder / "other.toml").write_text(ENTRY.replace("team", "other"))
    cli("lock", "--config", "other.toml")
    cli("lock", "--check")


def test_an_entry_has_an_output_folder_that_an_option_overrides(team, cli):
    team.write(ENTRY + 'out = "elsewhere"\n')
    for _ in range(2):
        for options, folder in (((), "elsewhere"), (("--out", "dist"), "dist")):
            (build,) = cli.json("build", *options)["builds"]
            assert Path(build["artifacts"][0]["path"]).parent == cli.folder / folder
        cli("lock")


def test_an_applications_packages_stay_until_they_are_updated(team, cli, new_server):
    def packages(*options):
        cli("lock", *options)
        blobs = json.loads((team.locks / "jobs-train.json").read_text())["blobs"]
        names = (blob.get("address", "") for blob in blobs)
        return sorted(name for name in names if name.startswith(("left", "right", "third")))

    index = Index(new_server(), cli.folder / "index")
    only_index(cli, index.url)
    index.add_torch()
    for name in ("left", "right", "third"):
        index.add(name, "1.0")
    requirements = cli.folder / "jobs/train.txt"
    requirements.parent.mkdir()
    requirements.write_text("torch\nleft\nright\n")
    team.write('[[matrix]]\napp = "jobs/train.txt"\n')
    assert packages() == ["left==1.0", "right==1.0"]
    assert index.downloads == [] and str(cli.folder) not in next(team.locks.iterdir()).read_text()
    for name in ("left", "right"):
        index.add(name, "2.0")
    shutil.rmtree(cli.folder / "uv-cache")
    requirements.write_text("# the same\r\nRight\r\nleft\r\ntorch\r\n")
    asked = len(index.server.requests)
    cli("lock", "--check")
    assert len(index.server.requests) == asked
    requirements.write_text("torch\nleft\nright\nthird\n")
    assert team.reasons() == ["the application now has third"]
    assert packages() == ["left==1.0", "right==1.0", "third==1.0"]
    assert packages("--update", "left") == ["left==2.0", "right==1.0", "third==1.0"]
    assert "right 1.0 -> 2.0" in cli("lock", "--update").stdout
    assert "Did you mean right?" in cli.refuses(2, "lock", "--update", "rigt")


def test_a_package_stays_if_another_index_has_its_version_only_for_another_python(
    team, cli, new_server
):
    def packages(*options):
        cli("lock", *options)
        blobs = json.loads(team.lock.read_text())["blobs"]
        return {blob.get("address") for blob in blobs}

    index, other = (Index(new_server(), cli.folder / name) for name in ("index", "other"))
    only_index(cli, index.url)
    cli.env["PIP_EXTRA_INDEX_URL"] = other.url
    index.add_torch()
    other.add("torch", "2.14.1", tag="cp39-cp39-manylinux_2_17_x86_64")
    for name in ("left", "right"):
        index.add(name, "1.0")
    requirements = cli.folder / "requirements.txt"
    requirements.write_text("torch\nleft==1.0\nright\n")
    team.write('[[matrix]]\nname = "team"\napp = "requirements.txt"\npython = "3.12"\n')
    cli("lock")
    index.add_torch("2.14.2", cudnn="9.25.0.15")
    for name in ("left", "right"):
        index.add(name, "2.0")
    shutil.rmtree(cli.folder / "uv-cache")
    requirements.write_text("torch\nleft==2.0\nright\n")
    assert {"torch==2.14.1", "left==2.0", "right==1.0"} < packages()
    moved = {"torch==2.14.2", "nvidia-cudnn-cu13==9.25.0.15", "right==1.0"}
    assert moved < packages("--update", "torch")
