"""Makes Ctrl-C, `kill` and a closed terminal unwind the command, so that it cleans up."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """Raises KeyboardInterrupt for Ctrl-C, and SystemExit for the others."""
    received: list[tuple[int, BaseException]] = []

    def handle(number: int, _: object) -> None:
        stop = KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
        received.append((number, stop))
        raise stop

    def unraisable(lost: "sys.UnraisableHookArgs") -> None:
        """Python drops what is raised in a finaliser, so the signal is sent again."""
        if received and lost.exc_value is received[-1][1]:
            threading.Timer(0.01, os.kill, (os.getpid(), received[-1][0])).start()
        else:
            earlier_hook(lost)

    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
    earlier = {number: signal.signal(number, handle) for number in heeded}
    earlier_hook, sys.unraisablehook = sys.unraisablehook, unraisable
    try:
        yield
    except Exception:
        if received:  # Native code may have turned the signal's exception into another.
            raise received[0][1] from None
        raise
    finally:
        sys.unraisablehook = earlier_hook
        for number, handler in earlier.items():
            signal.signal(number, handler)
