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
from armnnc.child_process import GRACE_SECONDS, LONGEST_WAIT_SECONDS, requests_from_parent
from armnnc.cli.debugging import set_debugging
from armnnc.cli.interruption import INTERRUPTED, interrupt_on_stop_signals


def _stop() -> None:
    """The parent has no more work, or has been killed. The main thread gets the time to clear up."""
    if sys.platform == "win32":
        _thread.interrupt_main(signal.SIGTERM)
    else:
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    os._exit(INTERRUPTED)


def serve(folder: str, debug: bool) -> None:
    """All temporary files go into `folder`, which the parent removes if this process cannot."""
    tempfile.tempdir = folder
    set_debugging(debug)
    keep_freed_memory()
    try:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        interrupt_on_stop_signals()
        requests, answers = requests_from_parent(_stop)
        while True:
            with suppress(queue.Empty):
                call: Callable[[], object] = pickle.loads(requests.get(timeout=LONGEST_WAIT_SECONDS))
                pickle.dump(call(), answers)
                answers.flush()
    except (KeyboardInterrupt, BrokenPipeError):
        sys.exit(INTERRUPTED)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    serve(sys.argv[1], "--debug" in sys.argv[2:])
