# SPDX-License-Identifier: GPL-2.0
"""Boots the guest, runs the command, and says how it went. The first argument is the name to go by."""

import argparse
import dataclasses
import json
import re
import signal
import sys

from rig.guest import Guest
from runner import command, report
from runner.network import BadOption, Network
from runner.options import NO_TRAFFIC, TIMED_OUT, parse
from softhca_run.vm import artifacts
from softhca_run.vm.channel import Process
from softhca_run.vm.machine import Machine
from softhca_run.vm.session import RIG_FAILED, in_fresh_guest

GRACE_SECONDS = 5


class Interrupted(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


def _interrupt(number: int, _: object) -> None:
    raise Interrupted(number)


def _machine(options: argparse.Namespace) -> Machine:
    machine = Machine(options.kernel or Machine.kernel, options.cpu, options.cpus, options.memory,
                      writable=tuple(path.resolve() for path in options.writable), terminal=not options.command)
    if not (options.nodes and options.format == "in-tree-rxe"):
        return machine
    if not options.kernel and machine.kernel != "host":
        machine = dataclasses.replace(machine, kernel="backports", hosts_programs=True)
    release = artifacts.kernel(machine.kernel).release
    if [int(number) for number in re.findall(r"\d+", release)[:2]] < [7, 2]:
        raise BadOption(f"--nodes: the in-tree rxe of Linux {release} does not work in namespaces; it takes 7.2")
    return machine


def _end(process: Process, number: int) -> None:
    process.signal(number)
    if not process.finishes_within(GRACE_SECONDS):
        process.stop()


def _run(guest: Guest, network: Network, options: argparse.Namespace) -> report.Report:
    """A command that has to be ended is looked at first, since its end makes its peers' QPs fail."""
    def as_things_stand(status: int, outcome: str) -> report.Report:
        return report.Report(status, outcome, report.failures(guest), report.error_counters(guest, network.ends))

    process = command.start(guest, options)
    try:
        finished = process.finishes_within(options.timeout / guest.machine.patience if options.timeout else None)
    except Interrupted as interruption:
        verdict = as_things_stand(128 + interruption.number, f"ended by {signal.Signals(interruption.number).name}")
        _end(process, interruption.number)
        return verdict
    if not finished:
        verdict = as_things_stand(TIMED_OUT, f"the command was still running after {options.timeout:g} s")
        verdict.waiting = report.waiting(guest, network.ends)
        _end(process, signal.SIGTERM)
        return verdict
    if process.status:
        return as_things_stand(process.status, f"the command's exit status was {process.status}")
    if options.require_traffic and not network.carried_rdma():
        return as_things_stand(NO_TRAFFIC, "the command succeeded, but no RDMA crossed a link")
    outcome = "the command succeeded"
    return as_things_stand(0, outcome) if options.report else report.Report(0, outcome)


def main(program: str, arguments: list[str]) -> int:
    options = parse(program, arguments)
    verdict = report.Report(RIG_FAILED, "the guest failed, or its kernel printed a warning")

    def work(guest: Guest) -> int:
        network = Network(guest, options)
        outcome = _run(guest, network, options)
        if options.pcap:
            network.save_capture(options.pcap)
        if options.log:
            print(guest.log(), end="", file=sys.stderr)
        guest.check()
        nonlocal verdict
        verdict = outcome
        if verdict.status and options.command:
            print(f"{program}:", "\n".join(verdict.lines()), file=sys.stderr)
        return verdict.status

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt)
    try:
        if options.pcap:
            artifacts.on_host(artifacts.ROOT / "scripts/install-packages", "capture", show_progress=True)
        verdict.status = in_fresh_guest(Guest, _machine(options), work, with_module=options.format != "in-tree-rxe")
    except (BadOption, artifacts.BuildFailed) as mistake:
        print(f"{program}: {mistake}", file=sys.stderr)
        verdict = report.Report(2 if isinstance(mistake, BadOption) else RIG_FAILED, str(mistake))
    except Interrupted as interruption:
        verdict = report.Report(128 + interruption.number, f"ended by {signal.Signals(interruption.number).name}")
    if options.report:
        options.report.write_text(json.dumps(dataclasses.asdict(verdict), indent=2) + "\n")
    return verdict.status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
