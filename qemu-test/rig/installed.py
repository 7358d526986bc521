# SPDX-License-Identifier: GPL-2.0
"""softhca-run as its users have it: unpacked from its package, away from the checkout, and run without privileges."""

import atexit
import contextlib
import functools
import os
import pwd
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from rig import artifacts
from rig.artifacts import BUILD_DIR, CACHE, ROOT, on_host
from softhca_run.vm.machine import Machine, accelerator

# For the scripts that tests run. `pair ARGUMENT...` runs a perftest command as a server here, and its client on node2.
FUNCTIONS = """
listening() { until ss -Htl "sport = $1" | grep -q LISTEN; do sleep 0.1; done; }
pair() { "$@" >/dev/null 2>&1 & listening 18515; on-node node2 "$@" node1 && wait $!; }
pingpong() {
    ibv_rc_pingpong -d hca0 -g 1 -e -n 20 -p $1 >/dev/null & listening $1
    ibv_rc_pingpong -d hca1 -g 1 -e -n 20 -p $1 localhost
}
"""
BOOTING_AGAIN = re.compile(r"the emulator's int3 fault .* again\n")

Options = str | Sequence[str | Path]


def code_in(page: str, language: str) -> list[str]:
    return re.findall(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 120 * Machine().patience
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class User:
    """Whoever runs the tests, or if that is root, nobody. Their cache starts with the kernel and the module."""

    def __init__(self) -> None:
        self.home = Path(tempfile.mkdtemp(prefix="softhca-user-"))
        atexit.register(on_host, "sh", "-c", 'chmod -R u+rwX "$0"; rm -rf "$0"', self.home)
        self.prefix, self.cache = self.home / "prefix", self.home / ".cache/softhca"
        on_host("dpkg-deb", "-x", on_host(ROOT / "scripts/build-run-deb", self.home), self.prefix)

        entry = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
        self.uid = entry.pw_uid
        self._identity = {"user": self.uid, "group": entry.pw_gid, "extra_groups": []} if os.geteuid() == 0 else {}
        self.environment = {"HOME": str(self.home), "PATH": f"{self.prefix}/usr/bin:/usr/local/bin:/usr/bin",
                            "SOFTHCA_BUILD_DIR": str(self.cache / "build"), "TERM": "dumb",
                            "SOFTHCA_ACCEL": "tcg" if self._identity else accelerator(),
                            "SOFTHCA_PATIENCE": str(Machine().patience)}
        self.lend_kernel(Machine.kernel, with_module=True)
        self.own(self.home)
        self.home.chmod(0o755)

    def lend_kernel(self, name: str, with_module: bool) -> None:
        """It comes without its headers, so a package that differed from the checkout would fail to build."""
        source = artifacts.kernel(name).directory
        copy = self.cache / "kernels" / source.name
        copy.mkdir(parents=True, exist_ok=True)
        on_host("cp", "-a", source / "lib", source / ".complete", copy)
        shutil.copy2(source / "vmlinuz", copy)
        on_host("find", CACHE / "kernels", "-maxdepth", "1", "-lname", source.name, "-exec", "cp", "-P", "{}",
                copy.parent, ";")
        if with_module:
            artifacts.module(name)
            shutil.copytree(BUILD_DIR / "modules" / source.name, self.cache / "build/modules" / source.name)
        self.own(self.cache)

    def own(self, path: Path) -> None:
        on_host("chown", "-hR", str(self.uid), path)

    def directory(self, parent: Path | None = None) -> Path:
        path = Path(tempfile.mkdtemp(dir=parent or self.home))
        path.chmod(0o755)
        self.own(path)
        return path

    def popen(self, command: Sequence[str | Path], **arguments: Any) -> "subprocess.Popen[str]":
        settings: dict[str, Any] = {"cwd": self.home, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE,
                                    "stderr": subprocess.PIPE, **self._identity, **arguments,
                                    "env": {**self.environment, **arguments.get("env", {})}}
        return subprocess.Popen(command, text=True, **settings)

    def call(self, command: Sequence[str | Path], status: int | None = 0, input: str = "",
             **arguments: Any) -> "subprocess.CompletedProcess[str]":
        return finish(self.popen(command, **arguments), status, input)

    def run(self, options: Options, script: str | None = None, **arguments: Any) -> "subprocess.CompletedProcess[str]":
        return self.call(softhca_run(options, script), **arguments)

    @contextlib.contextmanager
    def guest(self, name: str, options: Options = "") -> Iterator[None]:
        self.call([*softhca_run(options), "--start", name])
        try:
            yield
        finally:
            self.run(["--stop", name])


def softhca_run(options: Options, script: str | None = None) -> list[str | Path]:
    words = shlex.split(options) if isinstance(options, str) else options
    return ["softhca-run", *words, *(["--", "sh", "-ec", FUNCTIONS + script] if script else [])]


def finish(process: "subprocess.Popen[str]", status: int | None = 0,
           input: str = "") -> "subprocess.CompletedProcess[str]":
    __tracebackhide__ = True
    try:
        stdout, stderr = process.communicate(input, timeout=450 * Machine().patience)
    finally:
        process.kill()
    assert status in (None, process.returncode), f"status {process.returncode}\n{stdout}{stderr}"
    stdout, stderr = (BOOTING_AGAIN.sub("", text or "") for text in (stdout, stderr))
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


@functools.cache
def user() -> User:
    return User()
