"""The cocotb side of test_axi.py. The AXI4 model checks burst lengths, WLAST and 4 KiB pages."""

import os
import random
from itertools import chain, count, repeat
from pathlib import Path

import cocotb
import numpy as np
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, FallingEdge, RisingEdge, gather
from cocotbext.axi import AxiBus, AxiLiteBus, AxiLiteMaster, AxiResp, AxiSlave, MemoryRegion

from helpers.npu_designs import Design
from helpers.npu_program import MAIN_BYTES, Shape, Stream
from helpers.npu_random import RandomProgram
from npu_compile.support.memory_map import REGISTERS_OFFSET
from npu_compile.target.existing import load_npu
from npu_compile.target.generations.second import REGISTERS
from npu_compile.target.registers import Queue

HW = Path(os.environ["NPU_HW"])
NPU = load_npu(HW).description
DONE, FAULT = 1, 2
OFFERS = {  # what the NPU drives, and must hold while it is stalled
    "m_axi_ar": ("addr", "len"),
    "m_axi_aw": ("addr", "len"),
    "m_axi_w": ("data", "strb", "last"),
    "s_axi_control_b": ("resp",),
    "s_axi_control_r": ("data", "resp"),
}


def at(block, name, i=0, copy=0):
    return REGISTERS_OFFSET + block.offset(name) + block.stride * copy + 4 * i


def stores_of(name, arguments):
    """What docs/internals/runtime.md says that a call of the runtime stores."""
    match name.removeprefix("npu_").removeprefix("snrt_"), arguments:
        case "dma_level", (level, *values):
            names = "count", "destination_stride", "source_stride"
            return [(at(REGISTERS.dma, n, level), v) for n, v in zip(names, values, strict=True)]
        case "dma_start", (destination, source, size, levels):
            ends = [
                (at(REGISTERS.dma, "destination"), destination),
                (at(REGISTERS.dma, "source"), source),
            ]
            return [*ends, (at(REGISTERS.dma, "copy", levels), size)]
        case "dma_fill", (destination, size, levels, low, high):
            ends = [
                (at(REGISTERS.dma, "destination"), destination),
                (at(REGISTERS.dma, "source"), low),
            ]
            return [
                *ends,
                (at(REGISTERS.dma, "pattern_high"), high),
                (at(REGISTERS.dma, "fill", levels), size),
            ]
        case "dma_urgent", (on,):
            return [(at(REGISTERS.dma, "urgent"), on)]
        case "ssr_level", (dm, level, *values):
            names = "bound", "stride"
            return [
                (at(REGISTERS.stream, n, level, dm), v) for n, v in zip(names, values, strict=True)
            ]
        case "ssr_read" | "ssr_write", (dm, level, pointer):
            return [(at(REGISTERS.stream, "pointer", level, dm), pointer)]
        case "ssr_element" | "ssr_repeat" | "ssr_feedback", (dm, value):
            return [(at(REGISTERS.stream, name.rpartition("_")[2], 0, dm), value)]
        case "ssr_fold" | "ssr_constant", (dm, *values):
            first = "fold_count" if "fold" in name else "constant_low"
            return [(at(REGISTERS.stream, first, i, dm), v) for i, v in enumerate(values)]
        case "loop", (unit, level, bound):
            return [(at(REGISTERS.engine, "bound", level, unit), bound)]
        case "shape", (unit, *fields, interleave):
            word = sum(field << 4 * i for i, field in enumerate([*fields, interleave - 1]))
            assert len(fields) + 1 == len(REGISTERS.shape_fields)
            return [(at(REGISTERS.engine, "shape", 0, unit), word)]
        case "switches", (unit, word, value):
            return [(at(REGISTERS.settings, "switches", word, unit), value)]
        case "start", (unit,):
            return [(at(REGISTERS.engine, "start", 0, unit), 0)]
        case register, (value,):
            return [(at(REGISTERS.control, register), value)]


class Stores(RandomProgram):
    """Makes register stores in place of C calls. Main memory is at address 0."""

    def __init__(self):
        super().__init__(Design(HW, NPU), seed=1)
        self.call("enable", 1)

    def pointer(self, address):
        return address - self.main if address >= self.main else NPU.memory.npu_base + address

    def call(self, name, *arguments):
        self.lines += stores_of(name, arguments)


class Bench:
    def __init__(self, dut):
        self.dut, self.memory = dut, MemoryRegion(MAIN_BYTES)
        clocking = dut.aclk, dut.aresetn
        self.slave = AxiSlave(AxiBus.from_prefix(dut, "m_axi"), *clocking, self.memory, False)
        self.host = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axi_control"), *clocking, False)

    async def start(self, pauses=0.3):
        self.dut.aresetn.value = 0
        Clock(self.dut.aclk, 2).start(start_high=False)
        rng = random.Random(0)
        for side in (self.slave, self.host) if pauses else ():
            read, write = side.read_if, side.write_if
            channels = read.ar_channel, read.r_channel, write.aw_channel, write.w_channel
            for channel in (*channels, write.b_channel):
                channel.set_pause_generator(rng.random() < pauses for _ in count())
        await ClockCycles(self.dut.aclk, 3)
        self.dut.aresetn.value = 1
        cocotb.start_soon(self.offers_are_held())
        return self

    async def offers_are_held(self):
        ports = {
            channel: [getattr(self.dut, channel + name) for name in ("valid", "ready", *fields)]
            for channel, fields in OFFERS.items()
        }
        stalled = {}
        while True:
            await RisingEdge(self.dut.aclk)
            for channel, (valid, ready, *payload) in ports.items():
                offer = [signal.value for signal in payload] if valid.value else None
                assert stalled.get(channel) in (None, offer), channel
                stalled[channel] = offer if offer and not ready.value else None

    async def store(self, *stores):
        """Posts them all at once, as a core with a write buffer would."""
        words = ((to, (int(value) % 2**32).to_bytes(4, "little")) for to, value in stores)
        for response in await gather(*(self.host.write(*word) for word in words)):
            assert response.resp == AxiResp.OKAY

    async def set(self, name, value):
        await self.store((at(REGISTERS.control, name), value))

    async def get(self, name):
        return await self.host.read_dword(at(REGISTERS.control, name))

    async def load(self, program):
        await self.memory.write(0, program.initial[program.main :].tobytes())

    async def check(self, program):
        got = np.frombuffer(await self.memory.read(0, MAIN_BYTES), np.uint8)
        np.testing.assert_array_equal(got, program.memory[program.main :])
        assert await self.get("fault") == 0


@cocotb.test(timeout_time=400_000)
async def random_jobs_and_transfers(dut):
    program, bench = Stores(), await Bench(dut).start()
    for _ in range(24):
        program.add_any()
        program.keep_results()
    program.copy(program.main + 3001, 5, 9000)  # across pages, and longer than any burst
    program.wait()
    await bench.load(program)
    storing = cocotb.start_soon(bench.store(*program.lines))
    reads = 0
    while not storing.done():  # reads and writes must take turns
        assert await bench.get("id") == NPU.id
        reads += 1
    await bench.check(program)
    assert await bench.get("counter") == program.engine_jobs > 5
    assert reads > len(program.lines) / 10
    assert not dut.interrupt.value


@cocotb.test(timeout_time=40_000)
async def interrupt_when_a_job_is_done(dut):
    program, bench = Stores(), await Bench(dut).start()
    a, b, y = (Stream(pointer, 4, (4,)) for pointer in (0, 4096, 8192))
    program.vector("add32", Shape((500,)), [a, b], [y])
    program.copy(program.main, y.pointer, 2000)
    await bench.load(program)
    await bench.set("interrupt_enable", DONE | FAULT)
    await bench.store(*program.lines)
    await bench.set("notify", 1 << 8 * Queue.DMA_OUT)
    assert (await bench.get("interrupt_status"), dut.interrupt.value) == (0, 0)
    await RisingEdge(dut.interrupt)
    await bench.check(program)  # every result has landed by now
    for register, value, status, line in [
        ("interrupt_status", FAULT, DONE, 1),
        ("interrupt_enable", FAULT, DONE, 0),
        ("interrupt_enable", DONE, DONE, 1),
        ("interrupt_status", DONE, 0, 0),
        ("notify", 0x01010101, DONE, 1),  # these flags are set already
    ]:
        await bench.set(register, value)
        assert (await bench.get("interrupt_status"), dut.interrupt.value) == (status, line)
    assert await bench.get("interrupt_enable") == DONE


@cocotb.test(timeout_time=2_000)
@cocotb.parametrize(inward=[True, False])
async def error_response_is_a_fault_and_an_interrupt(dut, inward):
    bench, ends = await Bench(dut).start(), (NPU.memory.npu_base, MAIN_BYTES)
    await bench.set("interrupt_enable", FAULT)
    await bench.store(*stores_of("dma_start", (*ends[:: 1 if inward else -1], 16, 0)))
    await bench.set("wait", 0x0101)
    assert (await bench.get("fault"), await bench.get("interrupt_status")) == (1, FAULT)
    assert dut.interrupt.value
    await bench.set("interrupt_status", FAULT)
    assert (await bench.get("fault"), dut.interrupt.value) == (1, 0)


@cocotb.test(timeout_time=2_000)
@cocotb.parametrize(late=["aw", "w"])
async def address_and_data_in_either_order(dut, late):
    bench, early = await Bench(dut).start(pauses=0), "w" if late == "aw" else "aw"
    channel = getattr(bench.host.write_if, f"{late}_channel")
    channel.set_pause_generator(chain(repeat(True, 12), repeat(False)))
    storing = cocotb.start_soon(bench.store((8, 0x11223344), (12, 0x55667788)))
    await ClockCycles(dut.aclk, 8)
    await FallingEdge(dut.aclk)
    assert not getattr(dut, f"s_axi_control_{early}ready").value  # it holds the early half
    assert not dut.s_axi_control_bvalid.value
    await storing
    assert await bench.host.read_dwords(8, 2) == [0x11223344, 0x55667788]


@cocotb.test(timeout_time=20_000)
async def strobes_pick_bytes_of_the_scratchpad(dut):
    bench, rng = await Bench(dut).start(), random.Random(2)
    first, expected = NPU.scratchpad.bytes - 32, bytearray(32)
    await bench.host.write(first, expected)
    for _ in range(30):
        start, data = rng.randrange(27), rng.randbytes(rng.randint(1, 6))
        expected[start : start + len(data)] = data
        assert (await bench.host.write(first + start, data)).resp == AxiResp.OKAY
    assert (await bench.host.read(first, 32)).data == expected


@cocotb.test(timeout_time=2_000)
async def bad_accesses_get_an_error_and_change_nothing(dut):
    bench = await Bench(dut).start()
    await bench.store((0, 7))
    for offset in (NPU.scratchpad.bytes, REGISTERS_OFFSET // 2, REGISTERS_OFFSET + (1 << 20)):
        assert (await bench.host.write(offset, b"\xff" * 4)).resp == AxiResp.SLVERR
        assert (await bench.host.read(offset, 4)).resp == AxiResp.SLVERR
    assert (
        await bench.host.write(at(REGISTERS.control, "interrupt_enable"), b"\3")
    ).resp == AxiResp.SLVERR
    assert (await bench.get("interrupt_enable"), await bench.host.read_dword(0)) == (0, 7)
    assert (await bench.host.read(at(REGISTERS.control, "fault"), 4)).resp == AxiResp.OKAY
