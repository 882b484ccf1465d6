"""`--port` on a pseudo-terminal, behind which the simulated system answers."""

import json
import os
import select
import shutil
import threading
import tty
from contextlib import closing, contextmanager

import numpy as np
import pytest

import npu_compile
from npu_compile.cli.run import main
from npu_compile.simulation import Session
from npu_compile.simulation.board import serial_line
from npu_compile.simulation.board.link import Link
from npu_compile.simulation.board.machine import BoardMachine
from npu_compile.support.errors import CompileError
from npu_compile.support.memory_map import BOOT_ADDRESS

ADD = """func.func @add(%a: tensor<9xi16>, %b: tensor<9xi16>) -> tensor<9xi16> {
  %y = arith.addi %a, %b : tensor<9xi16>
  return %y : tensor<9xi16>
}"""


@pytest.fixture(scope="module")
def folder(system, tmp_path_factory):
    (source := tmp_path_factory.mktemp("port") / "add.mlir").write_text(ADD)
    return npu_compile.compile(source, source.with_suffix(""), npu=system).folder


@pytest.fixture(scope="module")
def line(folder):
    with closing(BoardMachine(folder / "sw/add.elf", folder).open_line(None)) as opened:
        yield opened


@pytest.fixture
def patient(monkeypatch):
    """A busy machine may keep the simulator waiting."""
    monkeypatch.setattr(serial_line, "PATIENCE", 60)


@contextmanager
def terminal(answer):
    """Gives a device's name. `answer` gets each request and its reply's size; None hangs up."""
    ours, theirs = os.openpty()
    tty.setraw(theirs)
    ended = threading.Event()

    def serve():
        request = b""
        while not ended.is_set():
            if select.select([ours], [], [], 0.01)[0]:
                request += os.read(ours, 4096)
            if len(request) >= 13:
                words, writes = 1 + int.from_bytes(request[1:3], "little") % 512, request[2] >> 7
                if len(request) == 13 + 4 * words * writes:
                    reply, request = answer(request, 8 + 4 * words * (not writes)), b""
                    if reply is None:
                        break
                    os.write(ours, reply)
        os.close(ours)

    (thread := threading.Thread(target=serve)).start()
    try:
        yield os.ttyname(theirs)
    finally:
        ended.set()
        thread.join()
        os.close(theirs)


def refusal(capsys, folder, device):
    assert main([str(folder), "--port", str(device)]) == 1
    return capsys.readouterr().err


def test_a_program_runs_through_a_port(folder, line, patient, capsys):
    sent = []

    def answer(request, size):
        sent.append(len(request))
        return line.exchange(request, size)

    with terminal(answer) as device:
        assert main([str(folder), "--port", device, "--calls", "3", "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert (figures["match"], figures["cycles_from"], figures["jobs"]) == (True, "board", 3)
    assert sum(size > 200 for size in sent) == 1  # The firmware goes only once.


def test_a_wrong_bitstream_is_refused(folder, line, patient, tmp_path, capsys):
    record = shutil.copytree(folder, tmp_path / "other") / "soc/soc.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"id": 7}))
    with terminal(line.exchange) as device:
        said = refusal(capsys, tmp_path / "other", device)
    assert f"{device} has another bitstream" in said
    assert "this folder's is 0x00000007" in said


@pytest.mark.parametrize(
    ("after", "message"), [(b"", "it no longer answers"), (None, "the port has gone")]
)
def test_a_cut_line_ends_the_run(folder, line, patient, monkeypatch, capsys, after, message):
    requests = []

    def answer(request, size):
        requests.append(request)
        if len(requests) > 3:
            return after
        reply = line.exchange(request, size)
        if len(requests) == 3 and after is not None:
            monkeypatch.setattr(serial_line, "PATIENCE", 0.02)
        return reply

    with terminal(answer) as device:
        assert f"the link to {device} broke: {message}" in refusal(capsys, folder, device)


def test_a_board_that_was_reloaded_gets_its_firmware_again(folder, line, patient):
    x = np.arange(9, dtype=np.int16)
    with terminal(line.exchange) as device, Session(folder, port=device) as session:
        assert session.call([x, x]).match
        Link(line).write(BOOT_ADDRESS, bytes(256))
        with pytest.raises(CompileError, match="has lost its firmware"):
            session.call([x, x])
        assert np.array_equal(session.call([x, 2 * x]).outputs[0], 3 * x)


@pytest.mark.parametrize(
    ("answer", "message"),
    [(lambda *_: b"", "does not answer"), (lambda request, _: request, "not as a system of ours")],
    ids=["silence", "echo"],
)
def test_another_device_is_no_board(folder, monkeypatch, capsys, answer, message):
    monkeypatch.setattr(serial_line, "PATIENCE", 0.1)
    with terminal(answer) as device:
        assert message in refusal(capsys, folder, device)


def test_a_port_that_cannot_be_opened(folder, tmp_path, capsys):
    assert "tty: error: no such device" in refusal(capsys, folder, tmp_path / "tty")
    (tmp_path / "file").touch()
    assert "not a serial port" in refusal(capsys, folder, tmp_path / "file")
    with terminal(lambda *_: b"") as device, closing(serial_line.SerialLine(device, 115200)):
        assert "another program is using this port" in refusal(capsys, folder, device)


class Noisy:
    """Damages one exchange."""

    name = "a noisy line"

    def __init__(self, line, request=bytes, reply=bytes):
        self.line, self.request, self.reply, self.replies = line, request, reply, []

    def exchange(self, request, size):
        if not request:
            return b""
        request, self.request = self.request(request), bytes
        self.replies.append(self.line.exchange(request, size))
        reply, self.reply = self.reply(self.replies[-1]), bytes
        return reply


def flipped(at, bit):
    return lambda data: data[:at] + bytes([data[at] ^ bit]) + data[at + 1 :]


@pytest.mark.parametrize(
    "damage", [flipped(5, 4), lambda data: data[1:]], ids=["its address", "its first byte lost"]
)
def test_a_damaged_request_does_nothing_and_is_sent_again(line, damage):
    Link(line).write(BOOT_ADDRESS, b"abcdefgh")
    Link(noisy := Noisy(line, request=damage)).write(BOOT_ADDRESS, b"ABCD")
    assert [len(reply) for reply in noisy.replies] == [0, 8]
    assert Link(line).read(BOOT_ADDRESS, 8) == b"ABCDefgh"


def test_a_damaged_or_stale_reply_is_not_believed(line):
    Link(line).write(BOOT_ADDRESS, b"old!")
    link = Link(noisy := Noisy(line, reply=flipped(0, 1)))
    assert link.read(BOOT_ADDRESS, 4) == b"old!"
    link.write(BOOT_ADDRESS, b"new!")
    noisy.reply = lambda _: noisy.replies[1]
    assert link.read(BOOT_ADDRESS, 4) == b"new!"
    noisy.exchange = lambda _, size: bytes(size)
    with pytest.raises(CompileError, match="its replies are damaged"):
        link.read(BOOT_ADDRESS, 4)
