"""A process of a batch. It calls the pickled functions that its parent sends, and ends when its parent does."""

import _thread
import os
import pickle
import queue
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from armnnc.allocator import keep_freed_memory
from armnnc.cli.debugging import set_debugging
from armnnc.cli.interruption import INTERRUPTED, interrupt_on_stop_signals

# How long a worker has to clear up, once it is told to stop.
GRACE_SECONDS = 5


def _listen(waiting: "queue.Queue[bytes]", descriptor: int) -> None:
    """The pipe closes when the parent has no more work, and also when it is killed."""
    with suppress(EOFError, OSError, pickle.UnpicklingError), os.fdopen(descriptor, "rb") as requests:
        while True:
            waiting.put(pickle.load(requests))
    if sys.platform == "win32":
        _thread.interrupt_main(signal.SIGTERM)
        waiting.put(b"")  # no signal ends a wait there
    else:
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    os._exit(INTERRUPTED)


def serve(folder: str, debug: bool) -> None:
    """All temporary files go into `folder`, which the parent removes if this process cannot."""
    # Copies, so that a library that reads or prints cannot reach the two pipes.
    requests, answers = os.dup(0), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    tempfile.tempdir = folder
    set_debugging(debug)
    keep_freed_memory()
    waiting: queue.Queue[bytes] = queue.Queue()
    try:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        interrupt_on_stop_signals()
        threading.Thread(target=_listen, args=(waiting, requests), daemon=True).start()
        while True:
            call: Callable[[], object] = pickle.loads(waiting.get())
            pickle.dump(call(), answers)
            answers.flush()
    except (KeyboardInterrupt, BrokenPipeError):
        sys.exit(INTERRUPTED)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    serve(sys.argv[1], "--debug" in sys.argv[2:])
