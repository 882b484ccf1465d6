"""Cuts an elaborated design, in Yosys's text format RTLIL, into parts to synthesise one by one."""

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass

from npu_compile.toolchain.cache import digest

TOP = "part"
BOX = "box_"  # A module that stands for another part has a name that starts so.

_MODULE = re.compile(r"^module \\(\S+)\n(.*?)^end$", re.MULTILINE | re.DOTALL)
_INSTANCE = re.compile(r"^  cell \\(\S+)", re.MULTILINE)
_PORT = re.compile(r"^  wire .*\b(?:input|output) \d+ .*\n", re.MULTILINE)
_ORIGIN = re.compile(r"^ *attribute \\(?:src|hdlname|top) .*\n", re.MULTILINE)


@dataclass(frozen=True)
class Part:
    path: str  # This leads from the top to the instance, as in "u_fabric.u_dma_in".
    module: str
    text: str  # This is RTLIL whose top module is `TOP`. Equal parts have equal text.


def parts(design: str, cuts: Container[str]) -> Iterator[Part]:
    """The top module and each instance of a module in `cuts`, with all else inside them.

    `design` is from `read_slang --keep-hierarchy`, which names a module MODULE$TOP.PATH.
    """
    bodies = dict(_MODULE.findall(_ORIGIN.sub("", design)))
    texts: dict[str, str] = {}

    def body_of(name: str, used: dict[str, str]) -> str:
        return _INSTANCE.sub(lambda cell: f"  cell \\{add(cell[1], used)}", bodies[name])

    def add(name: str, used: dict[str, str]) -> str:
        """Adds a module to `used`, and returns its new name, which is a hash of its contents."""
        if name.partition("$")[0] in cuts:
            attribute, prefix = "attribute \\blackbox 1\n", BOX
            body = "".join(_PORT.findall(bodies[name]))
        else:
            attribute, prefix, body = "", "module_", body_of(name, used)
        renamed = prefix + digest([body])
        used[renamed] = f"{attribute}module \\{renamed}\n{body}end\n"
        return renamed

    for name in bodies:
        module, _, path = name.partition("$")
        if not path or module in cuts:
            used: dict[str, str] = {}
            body = body_of(name, used)
            text = "".join([*used.values(), f"module \\{TOP}\n{body}end\n"])
            yield Part(path.partition(".")[2], module, texts.setdefault(text, text))
