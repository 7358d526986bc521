# SPDX-License-Identifier: GPL-2.0
"""Describes a virtual machine, and turns the description into a QEMU command line."""

import argparse
import functools
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from softhca_run.vm import artifacts, initramfs

KERNELS = ("6.12", "6.1", "backports", "testing", "debug", "debug-backports", "host")
SLOW_KERNELS = ("debug", "debug-backports", "arm64")
BARE_QEMU = ["-nodefaults", "-no-user-config", "-display", "none", "-nic", "none", "-no-reboot"]

# A panic ends QEMU at once. Without tsc=reliable a busy host can push the guest onto a slow clock in mid-run.
# The emulator keeps translated code by address, so randomising addresses would have it translate libc for each process.
KERNEL_ARGUMENTS = ("loglevel=5 printk.devkmsg=on oops=panic panic=-1 tsc=reliable no_timer_check cryptomgr.notests "
                    "norandmaps")
# An emulator does not speculate. The second spares the timing of a delay loop, which x86 does not use.
HASTY_ARGUMENTS = "mitigations=off lpj=10000000"


def kernel_name(text: str) -> str:
    """Checks the argument of an option that names a kernel."""
    if text.lower() in KERNELS:
        return text.lower()
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"'{text}' is neither a directory nor one of {', '.join(KERNELS)}")
    return str(Path(text).resolve())


@dataclass(frozen=True)
class Export:
    """A directory of the host's that the guest mounts."""

    source: Path
    target: Path
    writable: bool = False
    overlaid: bool = False  # The guest's writes succeed, and are thrown away.
    fresh: bool = False  # The guest sees the host's changes, at the price of keeping little in its caches.

    def option(self, tag: str) -> list[str]:
        return ["-virtfs", f"local,mount_tag={tag},path={str(self.source.resolve()).replace(',', ',,')},"
                           f"security_model=none,multidevs=remap,readonly={'off' if self.writable else 'on'}"]

    def mount(self, tag: str) -> str:
        options = "cache=mmap" if self.writable else "ro,cache=mmap" if self.fresh else "ro,cache=loose"
        return f"{'overlay' if self.overlaid else 'plain'} {tag} {options} {self.target}"


@dataclass(frozen=True)
class Machine:
    kernel: str = "6.12"
    cpu: str | None = None  # A QEMU model. By default the host's under KVM, and otherwise `emulated_cpu`.
    emulated_cpu: str = "qemu64"
    cpus: int = 2
    memory_mib: int = 2048
    may_run_out_of_memory: bool = False  # Otherwise that counts as trouble in the kernel.
    kernel_arguments: str = ""
    modules: tuple[str, ...] = ()  # More to load while booting.
    hasty: bool = False  # Under emulation, takes short cuts that a real machine would not.
    files: tuple[Export, ...] = ()  # Its root and what is mounted there, in order. By default the host's root.
    nic: str = "virtio-net-pci"  # The QEMU device at the end of a cable.

    @property
    def patience(self) -> float:
        """The factor by which every time limit is stretched."""
        return float(os.environ.get("SOFTHCA_PATIENCE", "1")) * (4 if self.kernel in SLOW_KERNELS else 1)


def _kvm_boots(kernel: str) -> bool:
    command = ["qemu-system-x86_64", *BARE_QEMU, "-accel", "kvm", "-cpu", "host", "-m", "512", "-serial", "stdio",
               "-kernel", str(artifacts.kernel(kernel).image), "-append", "console=ttyS0 quiet panic=-1"]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=10)
    except subprocess.TimeoutExpired:
        return False
    return b"Unable to mount root" in done.stdout


def kvm_is_denied() -> bool:
    return os.path.exists("/dev/kvm") and not os.access("/dev/kvm", os.R_OK | os.W_OK)


@functools.cache
def accelerator(kernel: str = Machine.kernel) -> str:
    """Returns "kvm" or "tcg". /dev/kvm can open and yet run nothing, so it is tried, with that kernel.

    The verdict lasts until the host boots again, since a CI service takes the cache from one machine to the next.
    """
    if chosen := os.environ.get("SOFTHCA_ACCEL"):
        return chosen
    if not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return "tcg"
    verdict, boot = artifacts.CACHE / "accelerator", Path("/proc/sys/kernel/random/boot_id").read_text()
    if not (verdict.exists() and (text := verdict.read_text()).startswith(boot)):
        verdict.write_text(text := boot + ("kvm" if _kvm_boots(kernel) else "tcg"))
    return text.removeprefix(boot)


def _clock_rate() -> str:
    """An emulated TSC is the host's. A guest that times it against the PIT on a busy host can be out ninefold.

    So it is told the rate, which on x86 is half of what the host's kernel reports as BogoMIPS.
    """
    bogomips = re.search(r"^bogomips\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"tsc_early_khz={round(float(bogomips[1]) * 500)}" if bogomips else ""


def _platform(machine: Machine) -> tuple[list[str], str]:
    """Returns the start of QEMU's command line, and of the kernel's."""
    if machine.kernel == "arm64":
        return ["qemu-system-aarch64", "-machine", "virt", "-cpu", machine.cpu or "cortex-a57"], "console=ttyAMA0"
    accel = accelerator(machine.kernel)
    cpu = machine.cpu or ("host" if accel == "kvm" else machine.emulated_cpu)
    return (["qemu-system-x86_64", "-machine", "q35,sata=off,smbus=off", "-accel", accel, "-cpu", cpu],
            f"console=ttyS0 {_clock_rate() if accel == 'tcg' else ''}")


def _exports(machine: Machine, share: Path) -> list[Export]:
    kernel, root = artifacts.kernel(machine.kernel), Path("/")
    usual = [Export(root, root, overlaid=True)]
    if kernel.user_space != root:
        usual += [Export(kernel.user_space / part, root / part, overlaid=True) for part in ("usr", "etc")]
    return [*(machine.files or usual), Export(kernel.modules, root / "lib/modules" / kernel.release),
            Export(artifacts.scratch(), artifacts.scratch()), Export(share, share, writable=True)]


def written_copy(machine: Machine, path: Path) -> Path | None:
    """Where in the guest its writes to `path` are kept, or None if they reach the host."""
    number, export = max(((number, export) for number, export in enumerate(machine.files)
                          if path.is_relative_to(export.target)), key=lambda pair: (pair[1].writable, pair[0]))
    return Path(f"/run/scratch/export{number}/upper") / path.relative_to(export.target) if export.overlaid else None


def command_line(machine: Machine, directory: Path, agent_fd: int, cable_fd: int | None) -> list[str]:
    """Prepares `directory`, which gets the console's log and share/. `cable_fd` carries the frames of eth0."""
    kernel = artifacts.kernel(machine.kernel)
    command, arguments = _platform(machine)
    image = kernel.image
    if machine.hasty and accelerator(machine.kernel) == "tcg":
        image, arguments = kernel.unpacked_image(), f"{arguments} {HASTY_ARGUMENTS}"
    command += [*BARE_QEMU, "-smp", str(machine.cpus), "-m", str(machine.memory_mib),
                "-serial", f"file:{directory / 'console'}", "-kernel", str(image),
                "-initrd", str(directory / "initramfs"),
                "-append", f"{arguments} {KERNEL_ARGUMENTS} {machine.kernel_arguments}",
                "-device", "virtio-serial-pci", "-chardev", f"socket,id=agent,fd={agent_fd}",
                "-device", "virtserialport,chardev=agent,nr=1"]
    if cable_fd is not None:
        command += ["-netdev", f"socket,id=cable,fd={cable_fd}", "-device", f"{machine.nic},netdev=cable,romfile="]

    (directory / "share").mkdir()
    mounts = []
    for number, export in enumerate(_exports(machine, directory / "share")):
        command += export.option(f"export{number}")
        mounts.append(export.mount(f"export{number}"))
    initramfs.write(directory / "initramfs", kernel, machine.modules, mounts)
    return command
