"""Synthesises a whole design for speed, into one netlist, and times it with OpenSTA."""

import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from npu_compile.support import progress
from npu_compile.support.errors import CompileError
from npu_compile.toolchain import cache, process
from npu_compile.toolchain.technologies import Liberty
from npu_compile.toolchain.tools import Tool
from npu_compile.toolchain.yosys import YOSYS

if TYPE_CHECKING:
    from npu_compile.toolchain.liberty import Cell

STA = Tool("sta", ("sta",), "install OpenSTA (apt install opensta)", (2,), "-version")

NAMED = "named.blif.gz"  # This has the library's flip-flops, plain gates, and the RTL's names.
MAPPED = "mapped.blif.gz"  # This has only the library's cells. Its flip-flops are those of NAMED.
VERILOG = "mapped.v.gz"
MEMORY, GATE = "memory", "gate"  # A black box's pins become ports, such as `memory3_req_i`.

# ABC maps twice, and balances the logic for delay in between. Then it buffers and sizes the gates.
_FOR_SPEED = (
    "+&get,-n;&st;&dch;&nf;&st;&if,-g,-K,6;&synch2;&nf;&put;buffer,-p,-c;topo;upsize,-c;dnsize,-c"
)
_MAP = f"abc -liberty cells.lib -constr driver -script {_FOR_SPEED}"
# This is `synth` without the rounds of clean-up that ABC makes needless, which are half its time.
# Every flip-flop must stay a bit of one of the RTL's registers. So no state machine is recoded,
# and arrays become flip-flops before Yosys can rearrange them as memories.
_TO_GATES = (
    "memory_map; opt_expr; opt_merge; opt_clean; opt_muxtree; opt_reduce; opt_dff; wreduce; "
    "peepopt; alumacc; opt_expr -full; opt_merge; opt_share; opt_dff; opt_clean; "
    "techmap -map +/techmap.v -map +/choices/han-carlson.v; opt -fast; "
    "delete t:$scopeinfo; splitnets -format ()"
)
_FLATTEN = "flatten -noscopeinfo"
_STAGE = "stage: "
_BLIF = "write_blif -noalias -icells -conn -cname -impltf"


@dataclass(frozen=True)
class Repeated:
    """A module without parameters, whose inner stages are mapped once and then copied."""

    module: str
    late: tuple[str, ...]  # Inputs that match none of these, nor `enable_i`, come from registers.


@dataclass(frozen=True)
class Design:
    folder: Path  # It holds `files.f`.
    files: tuple[Path, ...]
    top: str
    boxes: Mapping[str, str] = field(default_factory=dict)  # MEMORY and GATE are these modules.
    repeated: tuple[Repeated, ...] = ()


@dataclass(frozen=True)
class Paths:
    """Times are in nanoseconds. A place is a port's bit, or CELL/PIN."""

    longest: list[tuple[str, float]]  # The signal passes each place at this time.
    ends: dict[str, float]  # Each end of a path needs this period.


def synthesise(design: Design, liberty: Liberty) -> Path:
    """Gives the folder in the cache that holds the three netlists."""
    yosys, stages = YOSYS.find(), _stages(design, liberty.library.buffer)
    script = "".join(f"log -stderr {_STAGE}{n}\n{text}\n" for n, text in enumerate(stages.values()))
    doing = [f"synthesis, step {n} of {len(stages)}: {what}" for n, what in enumerate(stages, 1)]
    begun = ["synthesis: starting"]

    def watch(line: str) -> None:
        if line.startswith(_STAGE):
            begun.append(doing[int(line.removeprefix(_STAGE))])
            progress.note(begun[-1])

    def build(entry: Path) -> None:
        with TemporaryDirectory() as scratch, progress.repeating(lambda: begun[-1]):
            folder = Path(scratch)
            (folder / "hw").symlink_to(design.folder.absolute())  # Yosys splits paths at spaces.
            (folder / "cells.lib").write_bytes(liberty.data)
            (folder / "driver").write_text(f"set_driving_cell {liberty.library.buffer.name}\n")
            (folder / "flat.ys").write_text(script)
            done = process.follow([yosys.path, "-q", "flat.ys"], watch, folder, {"TMPDIR": "."})
            if done.returncode:
                said = re.search(r"(?i).*error:.*", done.stdout)
                cause = said[0] if said else f"it {process.ending(done.returncode)}"
                if begun[-1] in doing[2:]:
                    raise liberty.refusal(f"Yosys cannot map to this library: {cause}")
                raise CompileError(f"Yosys cannot synthesise {design.top}: {cause}")
            for name in (NAMED, MAPPED, VERILOG):
                shutil.move(folder / name, entry / name)

    key: list[str | bytes | Path] = [yosys.version, script, liberty.data]
    key += [design.folder / "files.f", *design.files]
    return cache.cached("flat", key, build, f"synthesising {design.top} for speed")


def _stages(design: Design, buffer: "Cell") -> dict[str, str]:
    modules = [each.module for each in design.repeated]
    read = "read_slang -D SYNTHESIS -F hw/files.f --top"
    top = f"{read} {design.top}"
    top += "".join(f" --blackboxed-module {box}" for box in (*design.boxes.values(), *modules))
    for kind, box in design.boxes.items():
        top += f"; rename -hide t:{box}; rename -enumerate -pattern {kind}% t:{box}"
        top += f"; expose -evert -sep _ t:{box}"
    aside = "".join(f"{read} {name}; design -stash {name}; " for name in modules)
    back = "".join(f"; delete ={name}; design -copy-from {name} {name}" for name in modules)
    copies = " ".join(f"t:{name} %d" for name in modules)  # These instances keep their names.
    named = f"write_blif -icells -conn -cname -impltf {NAMED}"
    if modules:
        named = f"design -push-copy; {_FLATTEN}; splitnets -format (); {named}; design -pop"
    interiors = {
        f"mapping {each.module}, once for all its copies": _interior(each, buffer)
        for each in design.repeated
    }
    return {
        "reading the RTL": aside + top + back + f"; hierarchy -top {design.top}",
        "making gates": _TO_GATES,
        "choosing flip-flops": (
            f"dfflibmap -liberty cells.lib; rename -hide t:* {copies}; "
            f"rename -enumerate -pattern c% t:*; {named}"
        ),
        **interiors,
        "mapping to cells, which takes longest": f"{_FLATTEN}; {_MAP}",
        # OpenSTA misreads some of the RTL's names, so only the ports keep theirs.
        "writing the netlist": (
            "setundef -zero; opt_clean -purge; rename -hide w:*; rename -enumerate -pattern n%; "
            f"rename -top flat; {_BLIF} {MAPPED}; "
            f"write_verilog -noattr -noexpr -nohex -nodec -simple-lhs {VERILOG}"
        ),
    }


def _interior(repeated: Repeated, buffer: "Cell") -> str:
    """Maps the logic that lies between registers, and leaves the rest to be mapped in its place.

    ABC takes every input to arrive at 0, and slows short paths down to save area. So a path that
    starts or ends outside the module must not be mapped here. An enable is late too, but it only
    steers the multiplexer before a flip-flop, so just that is left.
    """
    late = " ".join(f"i:{pattern} %u" for pattern in repeated.late)
    (a,), (y,) = buffer.inputs, buffer.outputs
    return (
        f"read_liberty -lib -nooverwrite cells.lib; cd {repeated.module}; "
        f"select -set late i:clk_i {late}; "
        "select -set edge @late %coe* o:* %u %cie* i:enable_i %coe* %u; "
        # A register that feeds all the copies would be slow to drive each gate in them.
        f"iopadmap -bits -inpad {buffer.name} {y}:{a} i:* @late %d i:enable_i %d; "
        f"{_MAP} t:* @edge %d; setattr -unset keep t:*; opt_clean -purge; cd"
    )


def time(netlists: Path, liberty: Liberty, input_delay: float) -> Paths:
    """The clock `clk_i` is ideal, also behind a clock gate, and the reset `rst_ni` is not timed."""
    sta, unit = STA.find(), liberty.library.nanoseconds
    # With a period of 0, a path's slack is minus the period that it needs.
    script = f"""
        read_liberty cells.lib
        read_verilog {VERILOG}
        link_design flat
        set clocks [get_ports -quiet {{clk_i {GATE}*_clk_o}}]
        create_clock -name clock -period 0 $clocks
        set inputs [delete_from_list [all_inputs] [concat $clocks [get_ports rst_ni]]]
        set_input_delay {input_delay / unit:.6f} -clock clock $inputs
        set_output_delay 0 -clock clock [all_outputs]
        report_checks -path_group clock -digits 4 > longest.txt
        report_checks -path_group clock -digits 4 -format end -group_count 100000000 > ends.txt
    """

    def build(entry: Path) -> None:
        (entry / VERILOG).symlink_to(netlists / VERILOG)
        (entry / "cells.lib").write_bytes(liberty.data)
        (entry / "time.tcl").write_text(script)
        progress.note("timing the netlist")
        with progress.repeating(lambda: "timing the netlist"):
            done = process.run([sta.path, "-no_init", "-no_splash", "-exit", "time.tcl"], cwd=entry)
        if said := re.search(r"Error.*", done.stdout + done.stderr):  # Its status is 0 even then.
            raise liberty.refusal(f"OpenSTA cannot time this library's cells: {said[0]}")
        cache.keep_only(entry, "*.txt")

    entry = cache.cached("timing", [sta.version, script, netlists.name], build, "timing")
    longest = (entry / "longest.txt").read_text().partition("data arrival time")[0]
    places = re.findall(r"(-?[\d.]+) [v^] (\S+) \(", longest)
    ends = re.findall(r"^(\S+) \(.* (-?[\d.]+) \(\w+\)$", (entry / "ends.txt").read_text(), re.M)
    if not places or not ends:
        raise liberty.refusal("OpenSTA finds no path to time in this library's cells")
    return Paths(
        [(place, float(at) * unit) for at, place in places],
        {place: -float(slack) * unit for place, slack in ends},
    )
