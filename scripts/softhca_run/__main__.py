# SPDX-License-Identifier: GPL-2.0
"""Runs a command in a guest of its own or in one that stays, and says how it went.

The first argument is the name to go by.
"""

import os
import signal
import sys
from argparse import Namespace

from softhca_run import keeper, provision, setup
from softhca_run.freshness import Watcher
from softhca_run.job import Job
from softhca_run.options import REFUSED, BadOption, parse, within
from softhca_run.report import Interrupted, Report
from softhca_run.vm.artifacts import BuildFailed
from softhca_run.vm.guest import Guest
from softhca_run.vm.session import GUEST_FAILED, in_fresh_guest, last_words

FAILURE = Report(GUEST_FAILED, "the guest failed, or its kernel printed a warning")


def _interrupt(number: int, _: object) -> None:
    raise Interrupted(number)


def _tell(program: str, report: Report, options: Namespace) -> Report:
    for paragraph in report.paragraphs(options):
        print(f"{program}: {paragraph}", file=sys.stderr)
    return report


def _run_alone(program: str, options: Namespace) -> Report:
    machine, cluster = provision.provide(program, options)

    def work(guest: Guest) -> Report:
        setup.build(guest, cluster, options)
        Watcher(guest, cluster.root)
        return Job(guest, cluster, options).run()

    report = in_fresh_guest(Guest, machine, work)
    return _tell(program, report, options) if report else FAILURE


def _start(program: str, options: Namespace) -> Report:
    os.closerange(3, os.sysconf("SC_OPEN_MAX"))  # The keeper would hold the caller's pipes and locks for hours.
    address = keeper.Address(options.start, create=True)
    listener = address.claim()
    machine, cluster = provision.provide(program, options)
    announce = keeper.detach(address)

    def work(guest: Guest) -> Report:
        setup.build(guest, cluster, options)
        guest.check()
        guest.repeatable = False
        announce()
        ending = keeper.Keeper(guest, cluster, options).serve(listener)
        print(ending, file=sys.stderr)
        return Report(0, ending)

    return in_fresh_guest(Guest, machine, work) or FAILURE


def _run_inside(program: str, options: Namespace) -> Report:
    guest, welcome = keeper.join(options.inside)
    vars(options).update(vars(within(welcome.options, options)))
    try:
        return _tell(program, Job(guest, welcome.cluster, options, welcome.party).run(), options)
    except AssertionError as failure:
        print(last_words(guest, failure), file=sys.stderr)
        return FAILURE


def _stop(program: str, options: Namespace) -> Report:
    if not keeper.stop(options.stop):
        print(f"{program}: no guest called '{options.stop}' was running", file=sys.stderr)
    return Report(0, "the guest is gone")


def main(program: str, arguments: list[str]) -> int:
    options = parse(program, arguments)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt)
    action = _run_inside if options.inside else _start if options.start else _stop if options.stop else _run_alone
    try:
        report = action(program, options)
    except (BadOption, BuildFailed) as mistake:
        print(f"{program}: {mistake}", file=sys.stderr)
        report = Report(REFUSED if isinstance(mistake, BadOption) else GUEST_FAILED, str(mistake))
    except Interrupted as interruption:
        report = interruption.report()
    if options.report and action is not _start:
        options.report.write_text(report.json())
    return report.status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
