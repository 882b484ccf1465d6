"""The host's end of the protocol that lib/soc/rtl/soc_link.sv describes."""

import random
import struct
import zlib
from typing import Protocol

from npu_compile.soc.registers import LINK_WORDS, LINK_WRITE
from npu_compile.support.errors import CompileError

SYNC = b"\x55"
ATTEMPTS = 4


class Line(Protocol):
    name: str

    def exchange(self, request: bytes, size: int) -> bytes:
        """Sends, and returns `size` bytes, or fewer once it has waited long enough.

        That wait outlasts the silence after which the system forgets a damaged request.
        """

    def idle(self) -> None:
        """Lets a little time pass, while a program runs."""

    def close(self) -> None: ...


class Link:
    """Any request may be sent twice, so none may do more the second time."""

    def __init__(self, line: Line) -> None:
        self.line = line
        self.answered = False
        self._sequence = random.getrandbits(16)  # No reply to an earlier request can pass as ours.

    def read_words(self, address: int, count: int) -> tuple[int, ...]:
        return struct.unpack(f"<{count}I", self.read(address, 4 * count))

    def write_word(self, address: int, value: int) -> None:
        self.write(address, struct.pack("<I", value))

    def read(self, address: int, size: int) -> bytes:
        first, end = address - address % 4, address + size
        counts = ((at, min(LINK_WORDS, -(-(end - at) // 4))) for at in _frames(first, end))
        return b"".join(self._request(at, count) for at, count in counts)[address - first :][:size]

    def write(self, address: int, data: bytes) -> None:
        """The link moves whole words, so the bytes beside a ragged end are read first."""
        if not data:
            return
        end = address + len(data)
        before = self.read(address - address % 4, address % 4)
        after = self.read(end, -end % 4) if end % 4 else b""
        first, whole = address - len(before), memoryview(before + data + after)
        for at in _frames(first, end):
            payload = whole[at - first :][: 4 * LINK_WORDS]
            self._request(at, len(payload) // 4, bytes(payload))

    def _request(self, address: int, count: int, payload: bytes = b"") -> bytes:
        size, damaged = (0 if payload else 4 * count) + 8, False
        for _ in range(ATTEMPTS):
            self._sequence = (self._sequence + 1) % 2**16
            command = self._sequence << 16 | LINK_WRITE * bool(payload) | count - 1
            body = struct.pack("<II", command, address) + payload
            checksum = zlib.crc32(body)
            reply = self.line.exchange(SYNC + body + struct.pack("<I", checksum), size)
            if len(reply) == size and reply[-4:] == struct.pack(
                "<I", zlib.crc32(reply[:-4], checksum)
            ):
                self.answered = True
                if any(reply[-8:-4]):
                    raise CompileError(f"the system has no memory at or after {address:#010x}")
                return reply[:-8]
            if reply:  # More of it may be on its way.
                damaged = True
                self.line.exchange(b"", 8 * LINK_WORDS)
        raise self._failure(damaged)

    def _failure(self, damaged: bool) -> CompileError:
        name = self.line.name
        if self.answered:
            what = "its replies are damaged" if damaged else "it no longer answers"
            remedy = (
                "check the cable and the power; a lower serial.baud in the board's file may help"
            )
            return CompileError(f"the link to {name} broke: {what}", remedy=remedy)
        what = "answers, but not as a system of ours does" if damaged else "does not answer"
        remedy = "check that this is the board's port, and load soc/soc.bit into its FPGA"
        return CompileError(f"{name} {what}", remedy=remedy)


def _frames(first: int, end: int) -> range:
    return range(first, end, 4 * LINK_WORDS)
