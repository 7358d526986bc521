# SPDX-License-Identifier: GPL-2.0
"""Describes a virtual machine, and turns the description into a QEMU command line."""

import functools
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from rig import artifacts, initramfs

KERNELS = ("6.12", "6.1", "debug")
BARE_QEMU = ["-nodefaults", "-no-user-config", "-display", "none", "-nic", "none", "-no-reboot"]

# A panic ends QEMU at once. Without tsc=reliable a busy host can push the guest onto a slow clock in mid-run.
# The emulator keeps translated code by address, so randomising addresses would have it translate libc for each process.
KERNEL_ARGUMENTS = ("loglevel=5 printk.devkmsg=on oops=panic panic=-1 tsc=reliable no_timer_check cryptomgr.notests "
                    "norandmaps")


@dataclass(frozen=True)
class Machine:
    kernel: str = "6.12"
    cpu: str | None = None  # A QEMU model. By default the host's under KVM, and qemu64 under emulation.
    cpus: int = 2
    memory_mib: int = 2048
    kernel_arguments: str = ""
    writable: tuple[Path, ...] = ()  # Host directories in which the guest's writes last.
    terminal: bool = False  # Attaches this process's terminal as /dev/hvc0.

    @property
    def patience(self) -> float:
        """The factor by which every time limit is stretched."""
        return float(os.environ.get("SOFTHCA_PATIENCE", "1")) * (4 if self.kernel in ("debug", "arm64") else 1)


def _kvm_boots_a_kernel() -> bool:
    command = ["qemu-system-x86_64", *BARE_QEMU, "-accel", "kvm", "-cpu", "host", "-m", "512", "-serial", "stdio",
               "-kernel", str(artifacts.kernel("6.12").image), "-append", "console=ttyS0 quiet panic=-1"]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=10)
    except subprocess.TimeoutExpired:
        return False
    return b"Unable to mount root" in done.stdout


@functools.cache
def accelerator() -> str:
    """Returns "kvm" or "tcg". /dev/kvm can open and yet run nothing, so it is tried, once for each host kernel."""
    if chosen := os.environ.get("SOFTHCA_ACCEL"):
        return chosen
    if not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return "tcg"
    verdict = artifacts.CACHE / f"accelerator-{os.uname().release}"
    if not verdict.exists():
        verdict.write_text("kvm" if _kvm_boots_a_kernel() else "tcg")
    return verdict.read_text()


def _platform(machine: Machine) -> tuple[list[str], str]:
    """Returns the start of the command line, and the name of the serial console."""
    if machine.kernel == "arm64":
        return ["qemu-system-aarch64", "-machine", "virt", "-cpu", machine.cpu or "cortex-a57"], "ttyAMA0"
    cpu = machine.cpu or ("host" if accelerator() == "kvm" else "qemu64")
    return ["qemu-system-x86_64", "-machine", "q35,sata=off,smbus=off", "-accel", accelerator(), "-cpu", cpu], "ttyS0"


def _export(tag: str, path: Path, writable: bool) -> list[str]:
    return ["-virtfs", f"local,mount_tag={tag},path={str(path).replace(',', ',,')},security_model=none,"
                       f"multidevs=remap,readonly={'off' if writable else 'on'}"]


def command_line(machine: Machine, directory: Path, agent_fd: int, cable_fd: int | None) -> list[str]:
    """Prepares `directory`, which gets the console's log and share/. `cable_fd` carries the frames of eth0."""
    kernel = artifacts.kernel(machine.kernel)
    command, console = _platform(machine)
    command += [*BARE_QEMU, "-smp", str(machine.cpus), "-m", str(machine.memory_mib),
                "-serial", f"file:{directory / 'console'}", "-kernel", str(kernel.image),
                "-initrd", str(directory / "initramfs"),
                "-append", f"console={console} {KERNEL_ARGUMENTS} {machine.kernel_arguments}",
                "-device", "virtio-serial-pci", "-chardev", f"socket,id=agent,fd={agent_fd}",
                "-device", "virtserialport,chardev=agent,nr=1", *_export("root", kernel.user_space, writable=False)]
    if machine.terminal:
        command += ["-chardev", "stdio,id=terminal,signal=off", "-device", "virtconsole,chardev=terminal"]
    if cable_fd is not None:
        command += ["-netdev", f"socket,id=cable,fd={cable_fd}", "-device", "virtio-net-pci,netdev=cable,romfile="]

    (directory / "share").mkdir()
    exports = [(kernel.modules, Path("/lib/modules") / kernel.release, False),
               (artifacts.scratch(), artifacts.scratch(), False)]
    exports += [(path, path, True) for path in (directory / "share", *machine.writable)]
    mounts = []
    for number, (source, target, writable) in enumerate(exports):
        command += _export(f"export{number}", source, writable)
        mounts.append(f"export{number} {'cache=mmap' if writable else 'ro,cache=loose'} {target}")
    initramfs.write(directory / "initramfs", kernel, mounts)
    return command
