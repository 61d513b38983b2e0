"""The local executor's process: a pickled job on standard input, its outcome on standard output."""

import pickle
import sys

from sdkpack.base.console import INTERRUPTED, set_up_process
from sdkpack.matrix.local import outcome

if __name__ == "__main__":
    set_up_process()
    answer, sys.stdout = sys.stdout.buffer, sys.stderr  # a plugin may print
    try:
        pickle.dump(outcome(*pickle.load(sys.stdin.buffer)), answer)
        answer.flush()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
