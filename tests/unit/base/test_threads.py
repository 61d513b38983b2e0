"""Work side by side."""

import threading

import pytest

from sdkpack.base.threads import in_parallel


def test_no_more_items_are_taken_than_threads_can_work_on():
    taken = []

    def items():
        for number in range(5000):
            taken.append(number)
            yield number

    done = []

    def work(number):
        assert len(taken) - len(done) <= 4
        done.append(number)
        return -number

    assert in_parallel(work, items(), 4) == [-number for number in range(5000)]


def test_a_failure_drops_the_rest():
    stop = threading.Event()
    items = iter(range(-3, 10**9))
    with pytest.raises(ZeroDivisionError):
        in_parallel(lambda number: 1 / number, items, 2, stop)
    assert stop.is_set() and next(items)


def test_the_work_is_done_where_no_thread_may_start(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert in_parallel(abs, [-1, -2]) == [1, 2]
