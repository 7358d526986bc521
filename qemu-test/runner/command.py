# SPDX-License-Identifier: GPL-2.0
"""Starts the user's command, or a shell, with the environment, user and input that the options ask for."""

import argparse
import contextlib
import os
import shlex
import shutil
import signal
import sys
import threading

from rig.guest import Guest
from runner import mpi
from softhca_run.vm.channel import MOST_INPUT_BYTES, GuestDied, Process


def _environment(options: argparse.Namespace) -> dict[str, str]:
    variables = dict(mpi.ENVIRONMENT) if options.nodes else {}
    if options.keep_env:
        variables |= {name: value for name, value in os.environ.items() if name.isidentifier() and name.isascii()}
    if user := options.user:
        variables |= {"HOME": user.home, "USER": user.name, "LOGNAME": user.name}
    for name, given, value in (setting.partition("=") for setting in options.env):
        if given or name in os.environ:
            variables[name] = value if given else os.environ[name]
    return variables


def _script(options: argparse.Namespace) -> str:
    lines, words, variables = [], options.command, _environment(options)
    if not words:
        columns, rows = shutil.get_terminal_size()
        lines.append(f"exec <>/dev/hvc0 >&0 2>&0; stty rows {rows} cols {columns}; rdma link; ip -brief address")
        variables |= {"TERM": os.environ.get("TERM", "vt100"), "PS1": "\\h:\\w\\$ "}
        words = ["bash", "--norc", "-i"]
    if user := options.user:
        groups = ",".join(map(str, os.getgrouplist(user.name, user.gid)))
        words = ["/usr/bin/setpriv", f"--reuid={user.uid}", f"--regid={user.gid}", f"--groups={groups}", "--", *words]
    lines += [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]
    return "\n".join([*lines, f"cd {shlex.quote(os.getcwd())} || exit", f"exec {shlex.join(words)}"])


def _forward_input(guest: Guest, process: Process) -> None:
    with contextlib.suppress(GuestDied):
        with contextlib.suppress(OSError):
            while process.running and (data := os.read(0, MOST_INPUT_BYTES)):
                guest.repeatable = False
                process.feed(data)
        process.feed(b"")


def start(guest: Guest, options: argparse.Namespace) -> Process:
    script = _script(options)
    process = guest.start(f"exec on-node node1 {shlex.quote(script)}" if options.nodes else script,
                          echo=(sys.stdout.buffer, sys.stderr.buffer), fed=bool(options.command))
    if options.command:
        signal.signal(signal.SIGTTIN, signal.SIG_IGN)  # In the background, a terminal then reads as ended.
        threading.Thread(target=_forward_input, args=(guest, process), daemon=True).start()
    return process
