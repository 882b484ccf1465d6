"""A line to a real board, through a serial port."""

import os
import termios
import time
from contextlib import suppress

from npu_compile.support.errors import CompileError, Location
from npu_compile.support.extras import missing_extra

PATIENCE = 0.5  # A reply may come so many seconds later than the line's rate explains.


class SerialLine:
    def __init__(self, device: str, baud: int) -> None:
        try:
            import serial
        except ImportError:
            raise missing_extra("a serial port", "fpga") from None
        self.name, self._baud = device, baud
        try:
            self._port = serial.Serial(device, baud, exclusive=True)
        except (OSError, ValueError, termios.error) as failure:
            raise _cannot_open(device, failure) from None
        with suppress(OSError, ValueError):  # FTDI's chips hold a short reply back for 16 ms.
            self._port.set_low_latency_mode(True)

    def exchange(self, request: bytes, size: int) -> bytes:
        seconds = PATIENCE + 10 * (len(request) + size) / self._baud
        try:
            self._port.timeout = self._port.write_timeout = seconds
            self._port.reset_input_buffer()
            self._port.write(request)
            return bytes(self._port.read(size))
        except (OSError, termios.error):
            message = f"the link to {self.name} broke: the port has gone, or takes no more bytes"
            raise CompileError(message, remedy="check the cable") from None

    def idle(self) -> None:
        time.sleep(0.001)

    def close(self) -> None:
        self._port.close()


def _cannot_open(device: str, failure: Exception) -> CompileError:
    code = getattr(failure, "errno", None)
    if not os.path.lexists(device):
        cause, remedy = "no such device", "plug the board in, and look in /dev/serial/by-id/"
    elif not os.access(device, os.R_OK | os.W_OK):
        cause, remedy = "no permission to use this port", "join its group, which is often dialout"
    elif isinstance(failure.__context__, BlockingIOError):
        cause, remedy = "another program is using this port", "close that program"
    elif isinstance(failure, ValueError):
        cause, remedy = f"the port refuses its settings: {failure}", "lower serial.baud"
    else:
        cause = os.strerror(code) if code else "this is not a serial port"
        remedy = "name the board's port, such as /dev/ttyUSB0"
    return CompileError(cause, Location(device), remedy)
