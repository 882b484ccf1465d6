"""The control core's sources, from lowRISC's package."""

from importlib import metadata
from pathlib import Path

import pythondata_cpu_ibex

_ROOT = Path(pythondata_cpu_ibex.data_location)
_MODULES = """
    pkg alu compressed_decoder controller counter cs_registers csr decoder ex_block fetch_fifo
    id_stage if_stage load_store_unit multdiv_fast prefetch_buffer wb_stage register_file_ff core
"""
_INCLUDES = (
    "ip/prim/rtl/prim_assert.sv",
    "ip/prim/rtl/prim_assert_dummy_macros.svh",
    "ip/prim/rtl/prim_assert_sec_cm.svh",
    "ip/prim/rtl/prim_flop_macros.sv",
    "dv/sv/dv_utils/dv_fcov_macros.svh",
)


def sources() -> list[Path]:
    """They are in compile order, and need the macro SYNTHESIS."""
    includes = [_ROOT / "vendor/lowrisc_ip" / name for name in _INCLUDES]
    return [*includes, *(_ROOT / "rtl" / f"ibex_{name}.sv" for name in _MODULES.split())]


def version() -> str:
    return metadata.version("pythondata-cpu-ibex")
