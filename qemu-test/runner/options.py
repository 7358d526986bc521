# SPDX-License-Identifier: GPL-2.0
"""The command line. docs/softhca-run.1 describes it at length."""

import argparse
import os
import pwd
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from softhca_run.vm.machine import KERNELS, Machine, kernel_name
from softhca_run.vm.session import RIG_FAILED

FORMATS = {"rxe": "softhca", "t4": "softhca-t4", "irdma": "softhca-irdma", "mlx5": "softhca-mlx5",
           "in-tree-rxe": "rxe"}
MOST_NODES = 16
NO_TRAFFIC = 123
TIMED_OUT = 124


@dataclass(frozen=True)
class User:
    uid: int
    gid: int
    name: str
    home: str


def _within(kind: Callable[[str], float], least: float, most: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= (value := kind(text)) <= most:
            raise argparse.ArgumentTypeError(f"{text} is not from {least} to {most}")
        return value
    return number


def _percentage(text: str) -> float:
    return _within(float, 0, 100)(text.removesuffix("%"))


def _rate(text: str) -> str:
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?)([kmg]bit)?", text.lower())) or not float(match[1]):
        raise argparse.ArgumentTypeError(f"'{text}' is not a rate such as 100mbit")
    return match[1] + (match[2] or "mbit")


def _mebibytes(text: str) -> int:
    if not (match := re.fullmatch(r"(\d+)([MG]?)", text.upper())):
        raise argparse.ArgumentTypeError(f"'{text}' is not a size such as 512M or 4G")
    if (size := int(match[1]) * (1024 if match[2] == "G" else 1)) < 256:
        raise argparse.ArgumentTypeError("a guest needs at least 256M")
    return size


def _variable(text: str) -> str:
    if not re.match(r"[A-Za-z_]\w*(=|\Z)", text, re.ASCII):
        raise argparse.ArgumentTypeError(f"'{text}' is neither NAME nor NAME=VALUE")
    return text


def _user(text: str) -> User:
    try:
        entry = pwd.getpwuid(int(text)) if text.isdecimal() else pwd.getpwnam(text)
    except KeyError:
        if not text.isdecimal():
            raise argparse.ArgumentTypeError(f"there is no user '{text}'") from None
        return User(int(text), int(text), text, "/")
    return User(entry.pw_uid, entry.pw_gid, entry.pw_name, entry.pw_dir)


def _output(text: str) -> Path:
    path = Path(text)
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise argparse.ArgumentTypeError(f"{text} cannot be written")
    return path


def parser(program: str) -> argparse.ArgumentParser:
    whole = argparse.ArgumentParser(
        prog=program, usage="%(prog)s [options] [-- COMMAND [ARGUMENT...]]",
        description="Runs COMMAND, or else a shell, in a QEMU guest that sees the host's files and has RDMA devices. "
                    "Without --nodes it finds hca0 at 192.0.2.1 and hca1 at 192.0.2.2, on a veth pair.",
        epilog=f"The exit status is COMMAND's, or else {NO_TRAFFIC} if --require-traffic saw none, {TIMED_OUT} after a "
               f"timeout, {RIG_FAILED} if the guest failed or its kernel printed a warning, and 130 after Ctrl-C.")
    whole.add_argument("command", nargs="*", help=argparse.SUPPRESS)

    add = whole.add_argument_group("the devices").add_argument
    add("--nodes", metavar="N", type=_within(int, 1, MOST_NODES),
        help="make node1 to nodeN, with a device each. COMMAND starts on node1, `on-node NAME COMMAND` runs on "
             "another, and mpirun uses them all")
    add("--format", choices=FORMATS, default="rxe",
        help="softhca's queue format (default: rxe), or in-tree-rxe for the kernel's own driver")
    add("--no-devices", action="store_true", help="load the module, but add no links or devices")
    add("--parameter", metavar="NAME=VALUE", action="append", default=[], help="a module parameter")
    add("--fault", metavar="[DEVICE:]RULE", action="append", default=[],
        help="a fault rule, such as 'drop rate=1%%', for one device or for all")
    add("--seed", metavar="N", type=_within(int, 0, 2**64 - 1), help="the seed of the rules that have none")

    add = whole.add_argument_group("the links, each way").add_argument
    add("--loss", metavar="PERCENT", type=_percentage, help="lose this share of the packets")
    add("--delay", metavar="MS", type=_within(float, 0, 60_000), help="delay each packet by this long")
    add("--reorder", metavar="PERCENT", type=_percentage, help="let this share skip the delay, which is 1 ms if unset")
    add("--rate", type=_rate, help="such as 100mbit")
    add("--mtu", metavar="BYTES", type=_within(int, 1280, 65535), help="default: 1500")

    add = whole.add_argument_group("the command").add_argument
    add("--env", metavar="NAME[=VALUE]", type=_variable, action="append", default=[],
        help="set a variable, or pass the host's on; by default none is passed on")
    add("--keep-env", action="store_true", help="pass the whole environment on")
    add("--user", type=_user, help="run as this name or number, and not as root")
    add("--writable", metavar="DIRECTORY", type=Path, action="append", default=[],
        help="let writes to this directory reach the host; all others are discarded")
    add("--timeout", metavar="SECONDS", type=float, help="end COMMAND after this long")

    add = whole.add_argument_group("the guest").add_argument
    add("--kernel", type=kernel_name,
        help=f"one of {', '.join(KERNELS)}, or the directory of a kernel that you have built (default: "
             f"{Machine.kernel}). debug has KASAN and lockdep, and host is the running kernel")
    add("--cpu", metavar="MODEL", help="a QEMU CPU model")
    add("--cpus", metavar="N", type=_within(int, 1, 255), default=Machine.cpus, help="default: %(default)s")
    add("--memory", metavar="SIZE", type=_mebibytes, default=Machine.memory_mib,
        help="such as 512M or 4G (default: %(default)sM)")

    add = whole.add_argument_group("the results").add_argument
    add("--require-traffic", action="store_true", help="fail if no RDMA crossed a link")
    add("--pcap", metavar="FILE", type=_output, help="capture each packet that crosses a link")
    add("--report", metavar="FILE", type=_output, help="write the outcome, failed QPs and error counters as JSON")
    add("--log", action="store_true", help="print the kernel's log at the end")
    return whole


def parse(program: str, arguments: list[str]) -> argparse.Namespace:
    whole = parser(program)
    options = whole.parse_args(arguments)

    def refuse_with(option: str, *others: str) -> None:
        for other in others:
            if getattr(options, other.replace("-", "_")):
                whole.error(f"--{other} makes no sense with {option}")

    if options.no_devices:
        refuse_with("--no-devices", "nodes", "fault", "loss", "delay", "reorder", "rate", "mtu", "pcap",
                    "require-traffic")
    if options.format == "in-tree-rxe":
        refuse_with("--format in-tree-rxe", "fault", "parameter")
    if options.seed is not None and not options.fault:
        whole.error("--seed is for --fault; for loss that repeats, use --fault 'drop rate=1%'")
    if not all("=" in setting for setting in options.parameter):
        whole.error("--parameter takes NAME=VALUE")
    if missing := [path for path in options.writable if not path.is_dir()]:
        whole.error(f"--writable: {missing[0]} is not a directory")
    if not options.command and not sys.stdin.isatty():
        whole.error("a shell needs a terminal; give a command after --")
    return options
