"""The life cycle against a model. CI takes one short seed, and the slow tier 10,000 steps."""

import os
from collections import Counter

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test
from support.lifecycle_model import Lifecycle, Shelf
from support.programs import unavailable

from sdkpack.installer import install, prefix, removal

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture(scope="module")
def shelf(bundler):
    if os.geteuid() != 0:
        unavailable("switching users needs root")
    return Shelf(bundler)


def explore(shelf, steps, first_seed=0):
    counts = Counter()
    options = settings(
        max_examples=10,
        stateful_step_count=50,
        derandomize=False,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
        report_multiple_bugs=False,
    )
    while counts["steps"] < steps:
        number = first_seed + counts["seeds"]
        run_state_machine_as_test(seed(number)(lambda: Lifecycle(shelf, counts)), settings=options)
        counts["seeds"] += 1
    return counts


@pytest.mark.parametrize("steps", [600, pytest.param(10_000, marks=pytest.mark.slow)])
def test_nothing_is_lost_and_no_state_is_a_dead_end(shelf, steps, record_property):
    counts = explore(shelf, steps, int(os.environ.get("SDKPACK_TEST_SEED", 0)))
    record_property("counts", dict(counts))
    print(dict(counts))
    assert counts["kills"]


def raise_it(_prefix, _path, error):
    raise error


def forget_the_choice(asked, _current, bundle, choose=install.choose):
    return choose(asked, None, bundle)


FAULTS = {
    "files are deleted by name": (removal, "is_unchanged", lambda root, entry: True),
    "a failed clean-up is an error": (prefix.Prefix, "warn_of_clean_up", raise_it),
    "an upgrade forgets the components": (install, "choose", forget_the_choice),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_model_finds_a_fault_that_is_put_in(shelf, monkeypatch, fault):
    monkeypatch.setattr(*FAULTS[fault])
    with pytest.raises(AssertionError):
        explore(shelf, 5000)
