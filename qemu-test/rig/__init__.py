# SPDX-License-Identifier: GPL-2.0
"""Boots QEMU guests, runs commands in them and wires up RDMA devices there. docs/testing.md shows how to use it."""

from rig.channel import CommandFailed, GuestDied, Process, Result
from rig.console import KernelTrouble
from rig.endpoint import LINK_TYPES, Endpoint
from rig.guest import Guest
from rig.machine import Machine
from rig.pair import Pair

__all__ = ["LINK_TYPES", "CommandFailed", "Endpoint", "Guest", "GuestDied", "KernelTrouble", "Machine", "Pair",
           "Process", "Result"]
