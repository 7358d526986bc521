# SPDX-License-Identifier: GPL-2.0
"""A guest that tests share: softhca-run's, with a way back to a clean state. It can also be User-Mode Linux."""

import os
import signal
import socket
from pathlib import Path

from rig import uml
from softhca_run.vm import guest
from softhca_run.vm.channel import CommandFailed
from softhca_run.vm.machine import Machine

# Devices go first, since deleting a namespace finishes in the background and would leave the module busy.
RESTORE = """
for device in /sys/class/infiniband/*; do
    [ ! -e $device ] || rdma link del ${device##*/} || [ ! -e $device ]
done
for netdev in /sys/class/net/*; do
    case ${netdev##*/} in lo | eth0) ;; *) [ ! -d $netdev ] || ip link del ${netdev##*/} || [ ! -d $netdev ] ;; esac
done
[ ! -d /run/netns ] || ip -all netns del
[ ! -d /sys/module/nf_tables ] || nft flush ruleset
for module in softhca rdma_rxe siw; do
    [ ! -d /sys/module/$module ] || rmmod $module
done
"""


class Guest(guest.Guest):
    def __init__(self, machine: Machine = Machine(), cable: socket.socket | None = None) -> None:
        self._deferred: list[str] = []
        super().__init__(machine, cable)

    def _command_line(self, directory: Path, agent_fd: int, cable_fd: int | None) -> list[str]:
        if self.machine.kernel == "uml":
            return uml.command_line(self.machine.memory_mib, directory, agent_fd)
        return super()._command_line(directory, agent_fd, cable_fd)

    def close(self) -> None:
        if self.machine.kernel == "uml" and self.alive:
            os.killpg(self.pid, signal.SIGKILL)  # Each of its processes is one of the host's.
        super().close()

    def defer(self, command: str) -> None:
        """Has `reset` run a command. The last to be deferred runs first, while devices still exist."""
        self._deferred.append(command)

    def only_providers(self, *providers: str) -> None:
        """Leaves libibverbs with just these providers, such as "rxe", "cxgb4" or "irdma"."""
        self.run("mount -t tmpfs providers /etc/libibverbs.d\n" + "\n".join(
            f"echo driver {name} >/etc/libibverbs.d/{name}.driver" for name in providers))
        self.defer("umount /etc/libibverbs.d")

    def reset(self) -> None:
        """Ends every command and removes all devices, namespaces and RDMA drivers. Closes a guest that resists."""
        try:
            self._clean_up()
            self.check()
        except AssertionError:
            self.close()
            raise
        self.forget_log()

    def _clean_up(self) -> None:
        deferred, self._deferred = self._deferred, []
        try:
            for process in self.channel.running():
                process.stop()
            self.run("\n".join([*(f"({command}\n)" for command in reversed(deferred)), RESTORE]))
        except CommandFailed:
            self.start("echo w >/proc/sysrq-trigger").finishes_within(5)  # Shows where tasks are stuck.
            raise
