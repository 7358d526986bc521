# SPDX-License-Identifier: GPL-2.0
"""One command in a guest, from its preparation to its report. A cgroup sets it apart from the guest's other jobs."""

import os
import shlex
import signal
import sys
from argparse import Namespace
from pathlib import Path

from softhca_run import command, cores, evidence, faults, links, roots, terminal
from softhca_run.cluster import Cluster
from softhca_run.options import FINDINGS, IN_TREE, NO_TRAFFIC, TIMED_OUT, strict_seed
from softhca_run.report import Interrupted, Report
from softhca_run.vm.channel import Process
from softhca_run.vm.guest import Access
from softhca_run.vm.machine import written_copy

GRACE_SECONDS = 5


class Traces:
    """What a job has in the guest. Its stamp is a file that dates from its start, and holds its cgroup's ID."""

    def __init__(self, number: int) -> None:
        self.name = f"job{number}"
        self.cgroup = f"/sys/fs/cgroup/{self.name}"
        self.stamp = f"/run/{self.name}"

    def create(self) -> str:
        """Prints the cgroup's ID."""
        return f"mkdir {self.cgroup} && stat -c %i {self.cgroup} >{self.stamp} && read -r id <{self.stamp} && echo $id"

    def stop(self) -> str:
        """Ends its processes and its fault rules."""
        return (f"echo 1 >{self.cgroup}/cgroup.kill; read -r id <{self.stamp}\n"
                f"for file in {faults.FILES}; do [ ! -e $file ] || echo clear cgroup=$id >$file; done")

    def remove(self) -> str:
        return f"{self.stop()}\nrm {self.stamp}; rmdir {self.cgroup} || {{ sleep 10; rmdir {self.cgroup}; }}"


class Job:
    """A `number` other than 0 means that the guest is shared, so that only a part of what happens there is ours."""

    def __init__(self, guest: Access, cluster: Cluster, options: Namespace, number: int = 0) -> None:
        self._guest = guest
        self._cluster = cluster
        self._options = options
        self._shared = number != 0
        self._traces = Traces(number)

        if cluster.root:
            guest.run(roots.bring_in(cluster.root, Path.cwd()))
        if options.require_traffic:
            guest.run(links.count_rdma(cluster.devices))
        creating = guest.chore(self._traces.create())
        listing = evidence.read(guest, with_counters=True).wait().stdout if self._shared else ""
        self._cgroup = int(creating.wait().stdout)
        self._logged_before = evidence.failures(listing) + evidence.findings(listing)
        self._counters_before = evidence.error_counters(listing, {})
        self._packets_before = links.rdma_counted(guest) if options.require_traffic and self._shared else 0

    def run(self) -> Report:
        guest, options, devices = self._guest, self._options, self._cluster.devices
        for rule in options.fault if self._shared else ():
            faults.inject(guest, devices, rule, options.seed, self._cgroup)
        if self._counts_own_packets:
            faults.count_packets(guest, devices, self._cgroup)
        capture = links.Capture(guest, devices, options, self._traces.name) if options.pcap else None

        has_terminal = terminal.is_ours(for_shell=not options.command)
        script = command.script(self._cluster, options, self._traces.cgroup, has_terminal)
        with terminal.attached(guest, script, has_terminal) as process:
            report = self._follow(process)
        if capture:
            capture.save(options.pcap)
        self._conclude(report)
        return report

    @property
    def _counts_own_packets(self) -> bool:
        """The switch cannot tell one job's packets from another's."""
        return bool(self._shared and self._options.require_traffic and IN_TREE not in (self._options.format or ()))

    def _carried_rdma(self) -> bool:
        return links.rdma_counted(self._guest) > self._packets_before and (
            not self._counts_own_packets or faults.packets_counted(self._guest, self._cgroup) > 0)

    def _follow(self, process: Process) -> Report:
        """A command that has to be ended is looked at first, since its end makes its peers' QPs fail."""
        timeout = self._options.timeout
        try:
            finished = process.finishes_within(timeout / self._guest.machine.patience if timeout else None)
        except Interrupted as interruption:
            report = self._with_errors(interruption.report())
            _end(process, interruption.number)
            return report
        if not finished:
            report = self._with_errors(Report(TIMED_OUT, f"the command was still running after {timeout:g} s"))
            self._add_whereabouts(report)
            _end(process, signal.SIGTERM)
            return report
        if process.status:
            return self._with_errors(Report(process.status, f"the command's exit status was {process.status}"))
        if self._options.require_traffic and not self._carried_rdma():
            return self._with_errors(Report(NO_TRAFFIC, "the command succeeded, but no RDMA crossed a link"))
        return self._with_errors(Report(0, "the command succeeded"))

    def _ours(self, records: list[evidence.Record]) -> list[evidence.Record]:
        """A kernel consumer's is taken for ours if it came in our time."""
        return [record for record in records if record not in self._logged_before
                and (not self._shared or record.get("cgroup", self._cgroup) == self._cgroup)]

    def _with_errors(self, report: Report) -> Report:
        listing = evidence.read(self._guest, with_counters=bool(report.status or self._options.report)).wait().stdout
        report.counters = evidence.error_counters(listing, self._counters_before)
        report.failures = self._ours(evidence.failures(listing))
        report.seed = strict_seed(self._options)
        # A refusal that may have been a probe was one, if the command got by.
        succeeded = report.status in (0, NO_TRAFFIC)
        report.findings = [finding for finding in self._ours(evidence.findings(listing))
                           if not (succeeded and "probe" in finding)]
        if succeeded and report.findings and report.seed is not None:
            report.status, report.outcome = FINDINGS, "the command succeeded, but --strict has findings"
        return report

    def _add_whereabouts(self, report: Report) -> None:
        pids = sorted(map(int, self._guest.run(f"cat {self._traces.cgroup}/cgroup.procs").stdout.split()))
        report.waiting = [qp for qp in evidence.waiting(self._guest, self._cluster.devices)
                          if not self._shared or "pid" not in qp or qp["pid"] in pids]
        owners = {qp.get("pid") for qp in report.waiting}
        report.stacks = evidence.stacks(self._guest, sorted(pids, key=lambda pid: pid not in owners))

    def _list_discarded(self) -> str:
        """A deleted file shows as a character device."""
        if not (written := written_copy(self._guest.machine, Path.cwd())):
            return ""
        return (f"cd {shlex.quote(str(written))} && exec /usr/bin/find . -name __pycache__ -prune -o "
                f"! -type d ! -type c -cnewer {self._traces.stamp} -printf '%P\\0'")

    def _conclude(self, report: Report) -> None:
        guest = self._guest
        listing = guest.chore(f"{self._traces.stop()}\n{self._list_discarded()}").wait(check=False).stdout
        report.discarded = sorted(listing.split("\0")[:-1], key=lambda name: (name.count(os.sep), name))
        report.cores = cores.collect(guest.share, self._traces.name, self._options.cores)
        guest.check()
        report.out_of_memory = evidence.killed_for_memory(guest.console())
        if self._options.log:
            print(guest.console(), end="", file=sys.stderr)


def _end(process: Process, number: int) -> None:
    process.signal(number)
    if not process.finishes_within(GRACE_SECONDS):
        process.stop()
