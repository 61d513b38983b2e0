"""Executors for this machine."""

import pickle
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from threading import Lock
from typing import TypeVar

from sdkpack.model import Executor, SdkpackError
from sdkpack.model.executors import JobResults, Work

_THREADS_A_BUILD = 2  # one reads and hashes while the other compresses

T = TypeVar("T")


def outcome(job: Work[T], threads: int) -> T | SdkpackError:
    try:
        return job(threads)
    except SdkpackError as error:
        return error


class DebugExecutor(Executor):
    """One after the other in this process, where a debugger can follow."""

    def run(self, jobs: Sequence[Work[T]]) -> JobResults[T]:
        for number, job in enumerate(jobs):
            yield number, outcome(job, self.settings.jobs)


class LocalExecutor(Executor):
    """A process for each job. A pool would lose all its jobs when one is killed."""

    def run(self, jobs: Sequence[Work[T]]) -> JobResults[T]:
        at_once = min(len(jobs), max(1, self.settings.jobs // _THREADS_A_BUILD))
        threads = self.settings.jobs // at_once
        started: list[subprocess.Popen[bytes]] = []
        pool = ThreadPoolExecutor(at_once)
        starting = Lock()
        closed = False

        def in_process(job: Work[T]) -> T | SdkpackError:
            command = [sys.executable, "-P", "-m", "sdkpack.matrix.worker"]
            pipe = subprocess.PIPE
            with starting:
                if closed:
                    return SdkpackError("cancelled")
                # In a session of its own, so that it gets one signal and not two.
                process = subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True)
                started.append(process)
            answer = process.communicate(pickle.dumps((job, threads)))[0]
            if process.returncode:
                message = f"its process ended with status {process.returncode}"
                return SdkpackError(message, "If memory ran out, lower --jobs. Then run again.")
            result: T | SdkpackError = pickle.loads(answer)
            return result

        try:
            futures = {pool.submit(in_process, job): number for number, job in enumerate(jobs)}
            for future in as_completed(futures):
                yield futures[future], future.result()
        finally:
            with starting:
                closed = True
            for process in started:
                process.terminate()
            pool.shutdown(cancel_futures=True)
