"""DIR/run/silicon.npz: what `--timing` leaves for runs, so that they need no synthesis."""

import logging
import zipfile
import zlib
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from npu_compile.hardware.silicon.energy import EnergyModel
from npu_compile.hardware.silicon.logic import Logic
from npu_compile.support.errors import AGAIN, CompileError, Location
from npu_compile.target.existing import load_npu
from npu_compile.toolchain.cache import digest

FILE = "run/silicon.npz"

_PLAIN = (str, float, list[str], list[int], list[float])  # NumPy stores these as arrays too.
_LOG = logging.getLogger(__name__)


@dataclass(frozen=True)
class Timed:
    period_ns: float
    energy: EnergyModel


def save(folder: Path, timed: Timed) -> None:
    arrays = vars(timed.energy) | vars(timed.energy.logic)
    del arrays["logic"]
    np.savez_compressed(folder / FILE, period_ns=timed.period_ns, rtl=_seal(folder), **arrays)


def load(folder: Path) -> Timed | None:
    if not (folder / FILE).is_file():
        return None
    try:
        with np.load(folder / FILE) as file:
            arrays = dict(file)
        if str(arrays.pop("rtl")) != _seal(folder):
            _LOG.warning("hw/ has changed since it was timed, so its period is unknown")
            return None
        period = float(arrays.pop("period_ns"))
        logic = Logic(**{each.name: arrays.pop(each.name) for each in fields(Logic)})
        plain = (each.name for each in fields(EnergyModel) if each.type in _PLAIN)
        arrays |= {name: arrays[name].tolist() for name in plain}
        return Timed(period, EnergyModel(logic=logic, **arrays))
    except (OSError, EOFError, LookupError, TypeError, ValueError, zipfile.BadZipFile, zlib.error):
        message = "this file is damaged, or from another version of npu-compile"
        raise CompileError(message, Location(str(folder / FILE)), AGAIN) from None


def _seal(folder: Path) -> str:
    return digest(load_npu(folder).rtl)
