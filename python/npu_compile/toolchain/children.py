"""Keeps track of the programs that we start, so that an interruption leaves none behind."""

import signal
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_lock = threading.Lock()
_running: set["subprocess.Popen[str]"] = set()
_stopping = threading.Event()


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Ctrl-C and its kin take effect after the block."""
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    is_main = threading.current_thread() is threading.main_thread()  # Only it gets signals.
    live = [n for n in numbers if is_main and signal.getsignal(n) not in (signal.SIG_IGN, None)]
    held: list[int] = []
    earlier = {n: signal.signal(n, lambda number, _: held.append(number)) for n in live}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
        if held:
            signal.raise_signal(held[0])


@contextmanager
def tracked(start: Callable[[], "subprocess.Popen[str]"]) -> Iterator["subprocess.Popen[str]"]:
    """If the block fails, the program is ended with all that it started."""
    child = None
    try:
        with uninterrupted(), _lock:
            check_stopping()
            _running.add(child := start())
        yield child
    finally:
        if child:
            with uninterrupted(), child, _lock:  # `child` is waited for on leaving.
                _running.discard(child)
                _end(child)


@contextmanager
def stopping() -> Iterator[None]:
    """Ends the programs of every thread, and lets none start during the block."""
    if _stopping.is_set():  # The main thread is stopping everything already.
        yield
        return
    with uninterrupted():
        with _lock:
            _stopping.set()
            for child in _running:
                _end(child)
        try:
            yield
        finally:
            _stopping.clear()


def check_stopping() -> bool:
    """Passes the main thread's interruption on to the calling thread. Otherwise returns False."""
    if _stopping.is_set():
        raise KeyboardInterrupt
    return False


def _end(child: "subprocess.Popen[str]") -> None:
    if child.returncode is None:
        kill_tree(child.pid)


def kill_tree(pid: int) -> None:
    """We cannot kill by process group: programs stay in ours, so that Ctrl-C reaches them."""
    import psutil

    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        process.suspend()  # It must not start another program meanwhile.
        for child in process.children():
            kill_tree(child.pid)
        process.kill()
