# SPDX-License-Identifier: GPL-2.0
"""Brings core dumps to the host."""

import shlex
import shutil
import time
from pathlib import Path

from softhca_run.vm.artifacts import CACHE

USUAL_DIRECTORY = CACHE / "cores"
MOST_KEPT = 10  # In the usual directory.


def prepare(share: Path) -> str:
    """The kernel will not write a core to a file that another user owns, as the host's are, so it goes through a pipe.

    The dying process waits for that, and so its cgroup still tells which command it belongs to.
    """
    return f"""cat >/run/save-core <<'END'
[ "$2" != 0 ] || exit
IFS=/ read -r _ command _ </proc/$1/cgroup
dd of={shlex.quote(str(share))}/"$command.core.$3.$1" bs=1M iflag=fullblock conv=sparse,fsync
END
[ ! -e /proc/sys/kernel/core_pattern ] || {{
    echo '|/bin/sh /run/save-core %P %c %e' >/proc/sys/kernel/core_pattern; echo 64 >/proc/sys/kernel/core_pipe_limit
}}"""


def collect(share: Path, command: str, directory: Path | None) -> list[str]:
    """Returns where the cores of `command` now are. Each guest uses the same process IDs, so a name has the time."""
    paths = []
    for core in sorted(share.glob(f"{command}.core.*")):
        target = (directory or USUAL_DIRECTORY) / f"{core.name.partition('.')[2]}.{int(time.time())}"
        target.parent.mkdir(exist_ok=True)
        core.chmod(0o600)
        paths.append(str(shutil.move(core, target)))
    if paths and not directory:
        for old in sorted(USUAL_DIRECTORY.iterdir(), key=lambda path: path.suffix)[:-max(MOST_KEPT, len(paths))]:
            old.unlink(missing_ok=True)
    return paths
