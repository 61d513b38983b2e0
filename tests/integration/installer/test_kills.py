"""Kills and failures at each point where the installer touches the file system."""

import itertools
import os
import shutil

import pytest
from support.bundles import HEADER, Made, installed, sdkctl, snapshot
from support.children import strike_at

from sdkpack import api


@pytest.fixture(scope="module")
def old(bundler):
    return Made(bundler, "old")


@pytest.fixture(scope="module")
def new(bundler):
    return Made(bundler, "new", {HEADER: b"new"})


@pytest.fixture(scope="module")
def patch(old, new):
    return api.diff(old.file, new.file, new.file.with_name("patch"))[0].path


def cut_short(job, point, how):
    """Run `job` in a child that is killed, or finds the disk full, at its `point`th step.

    Returns None if the job has fewer steps, else whether it failed.
    """
    if (child := os.fork()) == 0:
        steps = strike_at(point, how)
        try:
            job()
            os._exit(0 if next(steps) <= point else 1)
        finally:
            os._exit(2)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return None if status == 0 else status != 1


def clone(source, destination):
    shutil.rmtree(destination, ignore_errors=True)
    if source.exists():
        shutil.copytree(source, destination, symlinks=True, copy_function=os.link)


# The installer's threads are all started in the child.
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("stride", [13, pytest.param(1, marks=pytest.mark.slow)])
@pytest.mark.parametrize("how", ["kill", "full disk"])
@pytest.mark.parametrize("action", ["install", "upgrade", "patch", "rollback"])
def test_current_is_always_whole_and_running_again_finishes(
    tmp_path, old, new, patch, action, how, stride, record_property
):
    start, root = tmp_path / "start", tmp_path / "p"
    history, job, before, after = {
        "install": ([], lambda: api.install(old.file, root), None, old.tree),
        "upgrade": ([old], lambda: api.install(new.file, root), old.tree, new.tree),
        "patch": ([old], lambda: api.install(patch, root), old.tree, new.tree),
        # Three generations, so that going back twice would show.
        "rollback": ([old, new, old], lambda: api.rollback(root), old.tree, new.tree),
    }[action]
    for made in history:
        api.install(made.file, start)
    points = 0
    for point in itertools.count(0, 1 if action == "rollback" else stride):
        clone(start, root)
        if (failed := cut_short(job, point, how)) is None:
            break
        points += 1
        now = installed(root) if os.path.lexists(root / "current") else None
        assert now in (before, after), point
        done = len(api.status(root).history) > len(history) if now == after else False
        # A rollback that had written its last word is over; another would be a second one.
        if failed and not (action == "rollback" and done):
            job()
        assert installed(root) == after, point
        assert [event.action for event in api.status(root).history][len(history) :] == [action], (
            point
        )
        assert len(os.listdir(root / "generations")) == len(history) + (action != "rollback"), point
        assert (
            (root / "modulefiles/cuda/11.8.0")
            .resolve()
            .is_relative_to((root / "current").resolve())
        )
        assert os.access(root / "bin/sdkctl", os.X_OK)
    sdkctl(root, "verify")
    record_property("points", points)
    assert points >= (10 if action == "rollback" else 100 // stride)


@pytest.mark.parametrize("action", ["prune", "uninstall"])
def test_removal_finishes_when_run_again(tmp_path, old, new, action):
    start, root = tmp_path / "start", tmp_path / "p"
    for made in (old, new):
        api.install(made.file, start)
    job = {"prune": lambda: api.prune(root, keep=0), "uninstall": lambda: api.uninstall(root)}[
        action
    ]
    for point in range(0, 120, 5):
        clone(start, root)
        if cut_short(job, point, "kill") is None:
            break
        assert not os.path.lexists(root / "current") or installed(root) == new.tree
        job()
        assert (
            os.listdir(root / "generations") == ["2"] if action == "prune" else not snapshot(root)
        )
    assert point > 50
