"""The FPGAs that a board may have, and what each holds."""

import re
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

BLOCK_RAM_BYTES = 2048  # Both families have blocks of 18 Kib, of which whole bytes use 16.


class Use(BaseModel):
    luts: int = 0  # They include those that are carry chains or memory.
    flip_flops: int = 0
    dsps: int = 0
    block_rams: int = 0

    def __add__(self, other: "Use") -> "Use":
        return Use(**{name: count + getattr(other, name) for name, count in self})


TITLES = {"luts": "LUTs", "flip_flops": "flip-flops", "dsps": "DSPs", "block_rams": "block RAMs"}


@dataclass(frozen=True)
class Part:
    name: str
    family: Literal["ecp5", "xc7"]
    holds: Use
    flags: tuple[str, ...] = ()  # They select it in nextpnr.
    device: str = ""  # Trellis's database has an ECP5 under these two names.
    package: str = ""

    @property
    def oscillator_mhz(self) -> int:
        """The middle of the range of its PLL's oscillator."""
        return 600 if self.family == "ecp5" else 900


# Each has so many LUTs, DSPs and block RAMs.
_ECP5 = {"12": (12_144, 28, 32), "25": (24_288, 28, 56), "45": (43_848, 72, 108)}
_ECP5 |= {"85": (83_640, 156, 208)}
_XC7 = {"a35t": (20_800, 90, 100), "a50t": (32_600, 120, 150), "a75t": (47_200, 180, 210)}
_XC7 |= {"a100t": (63_400, 240, 270), "a200t": (134_600, 740, 730), "s50": (32_600, 120, 150)}
_XC7 |= {"k160t": (101_400, 600, 650), "k325t": (203_800, 840, 890)}
_PACKAGES = {f"BG{balls}": f"CABGA{balls}" for balls in (256, 381, 400, 554, 756)}
_PACKAGES |= {"MG285": "CSFBGA285", "TG144": "TQFP144"}

KNOWN = f'an ECP5 such as "LFE5U-85F-6BG381C", or one of xc7{", xc7".join(_XC7)} with its package'


def find_part(name: str) -> Part | None:
    """Takes the maker's ordering code."""
    kinds = r"|M(?!-12)|M5G(?!-12)(?=-\d+F-8)"  # A 12F has no SERDES, and a 5G has one speed.
    lattice = rf"LFE5U({kinds})-({'|'.join(_ECP5)})F-([678])({'|'.join(_PACKAGES)})[CI]?"
    if found := re.fullmatch(lattice, name):
        serdes, size, speed, package = found.groups()
        luts, dsps, rams = _ECP5[size]
        device = f"--u{serdes.lower()}-{size}k" if serdes else f"--{size}k"
        flags = device, "--package", _PACKAGES[package], "--speed", speed
        holds = Use(luts=luts, flip_flops=luts, dsps=dsps, block_rams=rams)
        return Part(name, "ecp5", holds, flags, f"LFE5U{serdes}-{size}F", _PACKAGES[package])
    if found := re.fullmatch(rf"xc7({'|'.join(_XC7)})[a-z]+\d+-\d[A-Z]?", name):
        luts, dsps, rams = _XC7[found[1]]
        return Part(name, "xc7", Use(luts=luts, flip_flops=2 * luts, dsps=dsps, block_rams=rams))
    return None
