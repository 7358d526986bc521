# SPDX-License-Identifier: GPL-2.0
"""A running guest: its commands, its modules and its kernel log."""

import os
import re
import shlex
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from softhca_run.vm import artifacts, console
from softhca_run.vm.channel import Channel, GuestDied, Kind, Process, Result
from softhca_run.vm.initramfs import RDMA_MODULES
from softhca_run.vm.machine import Machine, command_line
from softhca_run.vm.ownership import pretend_to_chown

AnyGuest = TypeVar("AnyGuest", bound="Guest")

BOOT_ATTEMPTS = 3
SYNC_LINE = re.compile(r"^.*rig: sync \w+\n", re.MULTILINE)

PREPARE = f"""
[ -d /sys/module/rdma_ucm ] || modprobe -a {' '.join(RDMA_MODULES)}
/run/busybox mount -t configfs config /sys/kernel/config
/run/busybox chmod 666 /dev/infiniband/rdma_cm
echo 7 >/proc/sys/kernel/printk
[ ! -d /proc/sys/net/ipv6 ] || {{ echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad; echo ipv6; }}
"""


class Access:
    """What can be done with a guest, whoever booted it. Time limits are in seconds, stretched by Machine.patience."""

    def __init__(self, machine: Machine, channel: Channel, directory: Path) -> None:
        self.machine = machine
        self.channel = channel
        self.directory = directory
        self.share = directory / "share"  # The same writable directory on the host and in the guest.
        self.repeatable = True  # Whether its work could start again in another guest.
        self._console = console.Console(directory / "console")

    def start(self, command: str, namespace: str | None = None) -> Process:
        """Starts a /bin/sh script, as root and under `set -e`, in a network namespace if one is named."""
        script = f"set -e; {command.strip()}"
        process = self.channel.spawn(f"exec ip netns exec {namespace} sh -c {shlex.quote(script)}" if namespace
                                     else script)
        process.command = command.strip()
        return process

    def run(self, command: str, namespace: str | None = None, timeout: float = 60, check: bool = True) -> Result:
        __tracebackhide__ = True
        return self.start(command, namespace).wait(timeout, check)

    def chore(self, script: str) -> Process:
        """Like `start`, but with busybox's shell and tools, which are far quicker to start, and without `set -e`."""
        return self.channel.spawn(script, Kind.CHORE)

    def wait_until(self, condition: str, namespace: str | None = None, timeout: float = 20) -> Result:
        """Repeats a shell command until it succeeds."""
        __tracebackhide__ = True
        return self.run(f"until {condition}; do sleep 0.1; done", namespace, timeout)

    def console(self) -> str:
        """What the kernel has printed since `forget_log`, with C++ names made readable."""
        return console.demangled(SYNC_LINE.sub("", self._console.read()))

    def log(self) -> str:
        """Like `console`, but first waits for messages that are still on their way."""
        line = f"rig: sync {os.urandom(4).hex()}"
        self.chore(f"echo '<4>{line}' >/dev/kmsg").wait(30)
        deadline = time.monotonic() + 30 * self.machine.patience
        while f"{line}\n" not in self._console.read():
            if time.monotonic() > deadline or not self.channel.open:
                raise GuestDied("the guest's console has stopped")
            time.sleep(0.005)
        return self.console()

    def forget_log(self) -> None:
        self._console.forget()

    def check(self) -> None:
        """Raises KernelTrouble if the kernel has complained since `forget_log`, and GuestDied if it is gone."""
        __tracebackhide__ = True
        try:
            self.log()
        finally:
            if line := console.first_trouble(self._console.read(), self.machine.may_run_out_of_memory):
                raise console.KernelTrouble(f"the kernel reported trouble: {line}") from None

    def hit_emulator_fault(self) -> bool:
        return console.is_emulator_fault(self._console.read())


class Guest(Access):
    """A guest that this process boots, and that ends with it."""

    def __init__(self, machine: Machine = Machine(), cable: socket.socket | None = None) -> None:
        self.machine = machine
        for attempts_left in reversed(range(BOOT_ATTEMPTS)):
            try:
                self._boot(cable)
                return
            except AssertionError as failure:
                self.close()
                if not (attempts_left and self.hit_emulator_fault()):
                    raise GuestDied(f"{failure}\n{self.console()}") from None
                print("the emulator's int3 fault hit a booting guest; booting again", file=sys.stderr)

    def _command_line(self, directory: Path, agent_fd: int, cable_fd: int | None) -> list[str]:
        return command_line(self.machine, directory, agent_fd, cable_fd)

    def _boot(self, cable: socket.socket | None) -> None:
        directory = Path(tempfile.mkdtemp(dir=artifacts.scratch()))
        directory.chmod(0o755)
        (directory / "console").touch()
        ours, theirs = socket.socketpair()
        with theirs:
            command = self._command_line(directory, theirs.fileno(), cable.fileno() if cable else None)
            self._qemu = subprocess.Popen(["setpriv", "--pdeathsig", "TERM", *command], stdin=subprocess.DEVNULL,
                                          start_new_session=True,  # Ctrl-C is for us alone.
                                          preexec_fn=pretend_to_chown if os.geteuid() != 0 else None,
                                          pass_fds=[end.fileno() for end in (theirs, cable) if end])
        super().__init__(self.machine, Channel(ours, self.machine.patience), directory)
        self.channel.wait_for_agent(120)
        self.has_ipv6 = "ipv6" in self.run(PREPARE).stdout
        self.check()
        self.forget_log()

    def __enter__(self: AnyGuest) -> AnyGuest:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def pid(self) -> int:
        return self._qemu.pid

    @property
    def alive(self) -> bool:
        return self._qemu.poll() is None

    def close(self) -> None:
        self._qemu.kill()
        self._qemu.wait()

    def load(self, parameters: Mapping[str, object] | None = None, kunit: bool = False, timeout: float = 60) -> None:
        """Builds and loads softhca.ko. It is an error to ask for parameters when it is loaded already."""
        module = artifacts.module(self.machine.kernel, kunit)
        settings = " ".join(shlex.quote(f"{name}={value}") for name, value in (parameters or {}).items())
        script = (f"for name in {' '.join(module.dependencies)}; do [ -d /sys/module/$name ] || modprobe $name; done\n"
                  f"insmod {module.path} {settings}")
        self.run(script if settings or kunit else f"[ -d /sys/module/softhca ] || {{ {script}; }}", timeout=timeout)
