# SPDX-License-Identifier: GPL-2.0
"""Gives a command-line tool a guest of its own, and reports what goes wrong with it."""

import sys
from collections.abc import Callable

from softhca_run.vm import artifacts
from softhca_run.vm.guest import AnyGuest
from softhca_run.vm.machine import Machine

RIG_FAILED = 125
ATTEMPTS = 3


def in_fresh_guest(boot: Callable[[Machine], AnyGuest], machine: Machine, work: Callable[[AnyGuest], int],
                   with_module: bool = True) -> int:
    """Returns what `work` returns, or reports on the standard error why it could not finish."""
    for attempts_left in reversed(range(ATTEMPTS)):
        try:
            if with_module:
                artifacts.module(machine.kernel)
            guest = boot(machine)
        except (AssertionError, artifacts.BuildFailed) as failure:
            print(failure, file=sys.stderr)
            break
        try:
            with guest:
                status = work(guest)
                guest.check()
                return status
        except AssertionError as failure:
            if not (attempts_left and guest.repeatable and guest.hit_emulator_fault()):
                print(f"{guest.console()}\n{failure}", file=sys.stderr)
                break
            print("rig: the emulator's int3 fault killed the guest; starting again", file=sys.stderr)
    return RIG_FAILED
