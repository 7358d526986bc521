# SPDX-License-Identifier: GPL-2.0
"""Runs the named cases of a program that is built on programs/support/cases.h."""

import re

from rig import artifacts
from rig.pair import Pair
from softhca_run.vm.channel import Process


def names(program: str) -> list[str]:
    """The cases in programs/PROGRAM.cpp, read from its source so that collecting tests compiles nothing."""
    source = (artifacts.ROOT / "qemu-test/programs" / f"{program}.cpp").read_text()
    return re.findall(r"^CASE\((\w+)\)", source, re.MULTILINE)


def start(pair: Pair, program: str, *cases: str, ipv6: bool = False, prefix: str = "") -> Process:
    """Starts one process, in the server's namespace, that opens both of the pair's devices. `prefix` is shell text."""
    ends = " ".join(f"{end.device} {end.gid_index(ipv6)}" for end in pair.ends)
    return pair.server.start(f"{prefix} {artifacts.program(program)} {ends} {' '.join(cases)}")


def run(pair: Pair, program: str, *cases: str, ipv6: bool = False, prefix: str = "", timeout: float = 120) -> str:
    """Runs those cases, or else all of them, and returns the output. Raises unless each one passes."""
    __tracebackhide__ = True
    chosen = cases or names(program)
    output = start(pair, program, *chosen, ipv6=ipv6, prefix=prefix).wait(timeout).stdout
    assert re.findall(r"^(\w+) passed$", output, re.MULTILINE) == list(chosen), output
    return output
