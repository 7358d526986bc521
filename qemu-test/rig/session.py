# SPDX-License-Identifier: GPL-2.0
"""Runs one command, or a shell, in a guest that has two devices ready. scripts/run-in-guest is its entry point."""

import argparse
import os
import shlex
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from rig import artifacts, pair
from rig.guest import Guest
from rig.machine import KERNELS, Machine, kernel_name

FORMATS = {"rxe": "softhca", "t4": "softhca-t4", "irdma": "softhca-irdma"}
RIG_FAILED = 125
ATTEMPTS = 3


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="run-in-guest", usage="%(prog)s [options] [-- COMMAND [ARGUMENT...]]",
        description="Runs COMMAND, or else a shell, in a QEMU guest that sees the host's files and has two softhca "
                    "devices on a veth pair: hca0 at 192.0.2.1 and hca1 at 192.0.2.2.",
        epilog=f"The exit status is COMMAND's, or {RIG_FAILED} if the guest failed or its kernel printed a warning.")
    parser.add_argument("--format", choices=FORMATS, default="rxe", help="the devices' queue format (default: rxe)")
    parser.add_argument("--kernel", type=kernel_name, default=Machine.kernel,
                        help=f"one of {', '.join(KERNELS)}, or the directory of a kernel that you have built "
                             "(default: %(default)s). debug has KASAN and lockdep, and host is the running kernel")
    parser.add_argument("--no-devices", action="store_true", help="load the module, but add no links or devices")
    parser.add_argument("--parameter", metavar="NAME=VALUE", action="append", default=[], help="a module parameter")
    parser.add_argument("--writable", metavar="DIRECTORY", type=Path, action="append", default=[],
                        help="let writes to this directory reach the host; all others are discarded")
    parser.add_argument("--cpu", metavar="MODEL", help="a QEMU CPU model")
    parser.add_argument("--timeout", metavar="SECONDS", type=float, help="give up on COMMAND after this long")
    parser.add_argument("--log", action="store_true", help="print the kernel's log at the end")
    parser.add_argument("command", nargs="*", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not all("=" in setting for setting in options.parameter):
        parser.error("--parameter takes NAME=VALUE")
    if missing := [path for path in options.writable if not path.is_dir()]:
        parser.error(f"--writable: {missing[0]} is not a directory")
    if not options.command and not sys.stdin.isatty():
        parser.error("a shell needs a terminal; give a command after --")
    return options


def in_fresh_guest(machine: Machine, work: Callable[[Guest], int]) -> int:
    """Returns what `work` returns, or reports on the standard error why it could not finish."""
    for attempts_left in reversed(range(ATTEMPTS)):
        try:
            artifacts.module(machine.kernel)
            guest = Guest(machine)
        except (AssertionError, artifacts.BuildFailed) as failure:
            print(failure, file=sys.stderr)
            break
        try:
            with guest:
                status = work(guest)
                guest.check()
                return status
        except AssertionError as failure:
            if not (attempts_left and guest.hit_emulator_fault()):
                print(f"{guest.console()}\n{failure}", file=sys.stderr)
                break
            print("rig: the emulator's int3 fault killed the guest; starting again", file=sys.stderr)
    return RIG_FAILED


def _shell() -> str:
    columns, rows = shutil.get_terminal_size()
    return (f"exec <>/dev/hvc0 >&0 2>&0; stty rows {rows} cols {columns}; rdma link; ip -brief address; "
            f"TERM={shlex.quote(os.environ.get('TERM', 'vt100'))} PS1='guest:\\w# ' exec bash --norc -i")


def main() -> int:
    options = _parse()

    def work(guest: Guest) -> int:
        guest.load(dict(setting.split("=", 1) for setting in options.parameter))
        if not options.no_devices:
            pair.connect(guest, FORMATS[options.format], one_namespace=True, all_providers=True)
        command = f"exec {shlex.join(options.command)}" if options.command else _shell()
        process = guest.start(f"cd {shlex.quote(os.getcwd())}; {command}", echo=(sys.stdout.buffer, sys.stderr.buffer))
        process.wait(options.timeout and options.timeout / guest.machine.patience, check=False)
        if options.log:
            print(guest.log(), end="", file=sys.stderr)
        return process.status or 0

    writable = tuple(path.resolve() for path in options.writable)
    return in_fresh_guest(Machine(options.kernel, options.cpu, writable=writable, terminal=not options.command), work)


if __name__ == "__main__":
    sys.exit(main())
