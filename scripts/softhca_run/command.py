# SPDX-License-Identifier: GPL-2.0
"""The script that starts the user's command, or a shell, with the environment and user that the options ask for."""

import os
import shlex
from argparse import Namespace

from softhca_run import mpi
from softhca_run.cluster import ROOT, Cluster

SYSTEM_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")
SHELL = ["/bin/sh", "-c", "command -v bash >/dev/null && exec bash --norc -i; exec sh -i"]


def _environment(cluster: Cluster, options: Namespace, terminal: bool) -> dict[str, str]:
    """The caller's PATH names the host's directories, so another root keeps its own. Tools such as rdma are in sbin."""
    variables = {**cluster.environment, **(mpi.ENVIRONMENT if options.nodes else {})}
    if options.keep_env:
        variables |= os.environ
    path = (cluster.environment if cluster.root else os.environ).get("PATH", "")
    variables["PATH"] = ":".join(dict.fromkeys([*(path.split(":") if path else ()), *SYSTEM_PATH]))
    variables["PWD"] = os.getcwd()
    if terminal:
        variables["TERM"] = os.environ.get("TERM", "vt100")
    if not options.command:
        variables["PS1"] = "\\h:\\w\\$ "
    if user := options.user:
        variables |= {"HOME": user.home, "USER": user.name, "LOGNAME": user.name}
    for name, given, value in (setting.partition("=") for setting in options.env):
        if given or name in os.environ:
            variables[name] = value if given else os.environ[name]
    return variables


def script(cluster: Cluster, options: Namespace, cgroup: str, terminal: bool) -> str:
    on_node = ["/run/on-node", "node1", "--"] if options.nodes else []
    user = options.user
    groups = dict.fromkeys([user.gid, *os.getgrouplist(user.name, user.gid)] if user else [0])
    words = ["/run/enter", str(ROOT if cluster.root else "/"), os.getcwd(), str(user.uid if user else 0),
             ",".join(map(str, groups)),
             *(f"{name}={value}" for name, value in _environment(cluster, options, terminal).items()),
             "--", *on_node, *(options.command or SHELL)]
    welcome = [] if options.command else [shlex.join([*on_node, "/bin/sh", "-c", "rdma link; ip -brief address"])]
    return "\n".join([*welcome, f"echo $$ >{cgroup}/cgroup.procs; ulimit -c unlimited", f"exec {shlex.join(words)}"])
