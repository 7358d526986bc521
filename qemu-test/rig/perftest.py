# SPDX-License-Identifier: GPL-2.0
"""Builds perftest command lines, and reads the figures that the programs print."""

import re
from dataclasses import dataclass

from rig.channel import CommandFailed, Result

ROW = re.compile(r"^ *\d+ +\d+(?:[ \t]+[-\d.]+|[ \t]+-?(?:inf|nan))+[ \t]*$", re.MULTILINE)


def command(program: str, options: str = "") -> str:
    """A command for Pair.run. -F skips a check of the CPU's frequency, which means nothing in a guest."""
    return f"{program} -d {{device}} -x {{gid}} -F {options}".strip()


def _last_row(result: Result) -> list[float]:
    if not (rows := ROW.findall(result.stdout)):
        raise CommandFailed(f"perftest printed no figures:\n{result}")
    return [float(field) for field in rows[-1].split()]


@dataclass(frozen=True)
class Bandwidth:
    message_bytes: int
    iterations: int
    mib_per_second: float
    messages_per_second: float

    @classmethod
    def of(cls, result: Result) -> "Bandwidth":
        size, iterations, _, average, millions = _last_row(result)
        return cls(int(size), int(iterations), average, millions * 1e6)


@dataclass(frozen=True)
class Latency:
    iterations: int
    median_us: float
    p99_us: float

    @classmethod
    def of(cls, result: Result) -> "Latency":
        row = _last_row(result)
        return cls(int(row[1]), row[4], row[7])
