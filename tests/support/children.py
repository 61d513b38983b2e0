"""Running a function in a child process: as another user, or cut short at one of its steps."""

import errno
import itertools
import os
import pickle
import signal
import sys

GROUP = 60100
_STEPS = {
    "os.mkdir",
    "os.rename",
    "os.link",
    "os.symlink",
    "os.remove",
    "os.rmdir",
    "os.chmod",
    "os.utime",
    "open",
}


def strike_at(point, how="kill"):
    """This process is killed, or finds the disk full, at its `point`th step on a path.

    Returns the counter of steps.
    """
    steps = itertools.count()

    def hook(event, arguments):
        # The runtime's hundreds of files are all alike; its interpreter stands for them.
        path = str(arguments[0]) if event in _STEPS else ""
        if path and not ("/runtime" in path and "/lib/" in path) and next(steps) == point:
            if how == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            raise OSError(errno.ENOSPC, "No space left on device")

    sys.addaudithook(hook)
    return steps


def in_child(job, user=None, umask=0o022, kill_at=None):
    """What `job` returns or raises; None if it was killed. All users share the group GROUP."""
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            with os.fdopen(writer, "wb") as stream:
                os.umask(umask)
                if user:
                    os.setgroups([GROUP])
                    os.setgid(user)
                    os.setuid(user)
                if kill_at is not None:
                    strike_at(kill_at)
                try:
                    pickle.dump(job(), stream)
                except Exception as error:
                    pickle.dump(error, stream)
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader, "rb") as stream:
        answer = stream.read()
    was_killed = os.WIFSIGNALED(os.waitpid(child, 0)[1])
    return None if was_killed else pickle.loads(answer)
