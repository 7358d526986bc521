# SPDX-License-Identifier: GPL-2.0
"""Lets a guest see the host's files as they are now.

Most are mounted `fresh`, and vm/boot/agent.c has the guest forget them all the time. That leaves two cases, which the
host looks out for: the system's directories, which are cached for speed, and a program that is replaced while the
guest still has the old one open.
"""

import contextlib
import os
import shlex
import shutil
import stat
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from softhca_run.cluster import ROOT
from softhca_run.vm.channel import GuestDied
from softhca_run.vm.guest import Guest
from softhca_run.vm.machine import Export

CACHED = (Path("/usr"), Path("/etc"))
# Installing a package, a program or a library changes one of these.
LANDMARKS = ("/var/lib/dpkg/status", "/usr/bin", "/usr/sbin", "/usr/lib", "/usr/lib64", "/usr/lib/x86_64-linux-gnu",
             "/etc")
INTERVAL_SECONDS = 0.1

Version = tuple[int, int, int]


def exports(system: Path, directory: Path) -> list[Export]:
    """The host's files, with the cached directories of `system`. `directory` is the user's, wherever it lies."""
    own = [Path("/usr/local"), Path("/usr/src")]
    if directory.is_relative_to("/usr") and not any(map(directory.is_relative_to, own)) and len(directory.parts) > 3:
        own.append(directory)
    return [Export(Path("/"), Path("/"), overlaid=True, fresh=True),
            *(Export(system / path.name, path, overlaid=True) for path in CACHED),
            *(Export(path, path, overlaid=True, fresh=True) for path in own if path.is_dir())]


def _version(path: str | Path) -> Version | None:
    with contextlib.suppress(OSError):
        status = os.stat(path)
        return status.st_ino, status.st_size, status.st_ctime_ns
    return None


class Watcher:
    """The guest cannot forget a name that is in use, so a copy of the new program is mounted over it for that long."""

    def __init__(self, guest: Guest, root: Path | None) -> None:
        self._guest = guest
        self._root = root
        self._landmarks = list(map(_version, LANDMARKS))
        self._covered: dict[Path, Version | None] = {}
        self._copies: dict[Path, Path] = {}
        self._lock = threading.Lock()
        self.wanted = True  # Whether any command is running.
        threading.Thread(target=self._watch, daemon=True).start()

    def catch_up(self) -> None:
        with self._lock:
            replaced = {path: _version(path) for path in self._replaced_programs()}
            script = [f"umount -l {self._in_guest(path)}" for path, version in self._covered.items()
                      if replaced.get(path) != version]
            if self._landmarks != (landmarks := list(map(_version, LANDMARKS))):
                script.append("echo 2 >/proc/sys/vm/drop_caches")
            copies = {path: self._copy(path) for path in replaced if self._covered.get(path) != replaced[path]}
            script += [f"mount --bind {shlex.quote(str(copy))} {self._in_guest(path)}" for path, copy in copies.items()]
            if script:
                self._guest.chore("\n".join(script)).wait(None, check=False)
            for path in [path for path in self._copies if path in copies or path not in replaced]:
                self._copies.pop(path).unlink(missing_ok=True)
            self._landmarks, self._covered = landmarks, replaced
            self._copies |= copies

    def _watch(self) -> None:
        with contextlib.suppress(GuestDied):
            while self._guest.channel.open:
                time.sleep(INTERVAL_SECONDS)
                if self.wanted:
                    self.catch_up()

    def _replaced_programs(self) -> Iterator[Path]:
        """QEMU has open whatever the guest has."""
        with contextlib.suppress(OSError):
            for descriptor in list(os.scandir(f"/proc/{self._guest.pid}/fd")):
                with contextlib.suppress(OSError):
                    name, deleted, _ = os.readlink(descriptor).rpartition(" (deleted)")
                    if deleted and stat.S_ISREG(mode := os.stat(name).st_mode) and mode & stat.S_IXUSR:
                        yield Path(name)

    def _in_guest(self, path: Path) -> str:
        if self._root and path.is_relative_to(self._root):
            path = ROOT / path.relative_to(self._root)
        return shlex.quote(str(path))

    def _copy(self, path: Path) -> Path:
        copy = self._guest.share / f"program.{time.monotonic_ns()}"
        with contextlib.suppress(OSError):
            shutil.copy2(path, copy)
        return copy
