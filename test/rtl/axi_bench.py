"""The cocotb side of test_axi.py. The AXI model checks burst lengths, WLAST and 4 KiB pages."""

import os
import random
from itertools import count
from pathlib import Path

import cocotb
import numpy as np
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, RisingEdge
from cocotbext.axi import AxiBus, AxiSlave, MemoryRegion

from npu_compile import memory_map
from npu_compile.description import Npu
from npu_compile.registers import CONTROL, DMA, FAULT
from support.npu_designs import Design
from support.npu_program import MAIN_BYTES
from support.npu_random import RandomProgram

HELD = {"ar": ("addr", "len"), "aw": ("addr", "len"), "w": ("data", "strb", "last")}


class Stores(RandomProgram):
    """Makes register stores in place of C calls. Main memory is at address 0."""

    def pointer(self, address):
        return address - self.main if address >= self.main else memory_map.SCRATCHPAD + address

    def call(self, name, *arguments):
        match name, arguments:
            case "npu_dma_level", (level, *values):
                names = "count", "destination_stride", "source_stride"
                stores = [
                    (DMA.offset(n) + 4 * level, v) for n, v in zip(names, values, strict=True)
                ]
            case "npu_dma_start", (destination, source, size, levels):
                stores = [(DMA.offset("destination"), destination), (DMA.offset("source"), source)]
                stores += [(DMA.offset("copy") + 4 * levels, size)]
            case "npu_dma_fill", (destination, size, levels, low, high):
                stores = [(DMA.offset("destination"), destination), (DMA.offset("source"), low)]
                stores += [(DMA.offset("pattern_high"), high)]
                stores += [(DMA.offset("fill") + 4 * levels, size)]
            case "npu_dma_urgent", (on,):
                stores = [(DMA.offset("urgent"), on)]
            case _:
                stores = [(CONTROL.offset(name.removeprefix("npu_")), *arguments)]
        self.lines += stores


def new_program():
    hw = Path(os.environ["NPU_HW"])
    return Stores(Design(hw, Npu.model_validate_json((hw / "npu.json").read_text())), seed=1)


async def start(dut, contents):
    memory = MemoryRegion(MAIN_BYTES)
    await memory.write(0, contents)
    dut.rst_ni.value = dut.ctrl_req_i.value = 0
    Clock(dut.clk_i, 2).start()
    slave = AxiSlave(AxiBus.from_prefix(dut, "axi"), dut.clk_i, dut.rst_ni, memory, False)
    read, write, rng = slave.read_if, slave.write_if, random.Random(0)
    for channel in (
        read.ar_channel,
        read.r_channel,
        write.aw_channel,
        write.w_channel,
        write.b_channel,
    ):
        channel.set_pause_generator(rng.random() < 0.2 for _ in count())
    await ClockCycles(dut.clk_i, 3)
    dut.rst_ni.value = 1
    for channel, fields in HELD.items():
        cocotb.start_soon(offers_are_held(dut, channel, fields))
    return memory


async def offers_are_held(dut, channel, fields):
    valid, ready, *payload = (
        getattr(dut, f"axi_{channel}{n}") for n in ("valid", "ready", *fields)
    )
    stalled = None
    while True:
        await RisingEdge(dut.clk_i)
        offer = [signal.value for signal in payload] if valid.value else None
        assert stalled in (None, offer)
        stalled = None if ready.value else offer


async def access(dut, offset, value=None):
    dut.ctrl_addr_i.value = memory_map.REGISTERS + offset
    dut.ctrl_we_i.value, dut.ctrl_wdata_i.value = value is not None, int(value or 0) % 2**32
    dut.ctrl_req_i.value, dut.ctrl_be_i.value = 1, 15
    await RisingEdge(dut.clk_i)
    dut.ctrl_req_i.value = 0
    await RisingEdge(dut.clk_i)
    while not dut.ctrl_rvalid_o.value:
        await RisingEdge(dut.clk_i)
    return int(dut.ctrl_rdata_o.value)


@cocotb.test(timeout_time=200_000)
async def random_transfers(dut):
    program = new_program()
    for _ in range(40):
        program.add_any()
        program.keep_results()
    program.copy(program.main + 3001, 5, 9000)  # across pages, and longer than any burst
    program.wait()
    memory = await start(dut, program.initial[program.main :].tobytes())
    for store in program.lines:
        await access(dut, *store)
    got = np.frombuffer(await memory.read(0, MAIN_BYTES), np.uint8)
    np.testing.assert_array_equal(got, program.memory[program.main :])
    assert not dut.fault_o.value


@cocotb.test(timeout_time=2_000)
@cocotb.parametrize(inward=[True, False])
async def error_response_is_a_fault(dut, inward):
    program, ends = new_program(), (memory_map.SCRATCHPAD, MAIN_BYTES)
    program.lines.clear()
    program.call("npu_dma_start", *ends[:: 1 if inward else -1], 16, 0)
    program.wait()
    await start(dut, b"")
    for store in program.lines:
        await access(dut, *store)
    assert await access(dut, FAULT) == 1
    assert dut.fault_o.value
