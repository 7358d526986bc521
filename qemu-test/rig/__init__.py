# SPDX-License-Identifier: GPL-2.0
"""Boots QEMU guests, runs commands in them and wires up RDMA devices there. docs/testing.md shows how to use it."""

from rig.endpoint import LINK_TYPES, Endpoint
from rig.guest import Guest
from rig.pair import Pair
from softhca_run.vm.channel import CommandFailed, GuestDied, Process, Result
from softhca_run.vm.console import KernelTrouble
from softhca_run.vm.machine import Machine

__all__ = ["LINK_TYPES", "CommandFailed", "Endpoint", "Guest", "GuestDied", "KernelTrouble", "Machine", "Pair",
           "Process", "Result"]
