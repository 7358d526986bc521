# SPDX-License-Identifier: GPL-2.0
"""User-Mode Linux as a guest. It has one CPU and slow system calls, but its kernel runs on the real processor."""

import functools
import re
import shutil
from pathlib import Path

from rig import artifacts
from softhca_run.vm.initramfs import BOOT

INIT = Path(__file__).with_name("uml-init")
NOP = b"\x90"


def _use_fast_strings(image: Path) -> None:
    """A real kernel removes the jump from the start of memcpy if `rep movsb` is fast. UML never patches itself."""
    if " fsrm" not in Path("/proc/cpuinfo").read_text():
        return
    symbols = artifacts.on_host("nm", image)
    start = int(re.findall(r"^(\w+) [tT] __memcpy$", symbols, re.MULTILINE)[0], 16)
    code = artifacts.on_host("objdump", "-dF", f"--start-address={start}", f"--stop-address={start + 5}", image)
    offset, jump = re.findall(r"File Offset: (\w+)\):\n\s*\w+:\s*((?:\w\w )+)\s*jmp", code)[0]
    with image.open("r+b") as file:
        file.seek(int(offset, 16))
        file.write(NOP * len(jump.split()))


@functools.cache
def _programs() -> tuple[Path, Path]:
    image, agent = artifacts.scratch() / "linux", artifacts.scratch() / "agent"
    shutil.copy(artifacts.kernel("uml").image, image)
    _use_fast_strings(image)
    artifacts.on_host("gcc", "-O2", "-o", agent, BOOT / "agent.c")
    return image, agent


def command_line(memory_mib: int, directory: Path, agent_fd: int) -> list[str]:
    image, agent = _programs()
    return ["sh", "-c", 'exec "$@" >>"$0" 2>&1', str(directory / "console"), str(image), f"mem={memory_mib}M",
            f"uml_dir={directory}", "rootfstype=hostfs", "ro", "con=null", "con0=null,fd:1",
            f"con1=fd:{agent_fd},fd:{agent_fd}", "printk.devkmsg=on", f"init={INIT}", "--",
            str(agent), str(artifacts.kernel("uml").directory)]
