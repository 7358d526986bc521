# SPDX-License-Identifier: GPL-2.0
"""The devices and links that the options ask for, and what watches the links."""

import argparse
import re
import shlex
import shutil
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from rig import faults, pair
from rig.endpoint import Endpoint
from rig.guest import Guest
from rig.pair import SWITCH
from runner import mpi, nodes
from runner.options import FORMATS
from softhca_run.vm.channel import Process


class BadOption(Exception):
    """The guest has refused something that the command line asked for."""


def _netem(options: argparse.Namespace) -> str:
    delay = options.delay or (1 if options.reorder else 0)
    settings = {f"delay {delay:f}ms": delay, f"reorder {options.reorder or 0:f}%": options.reorder,
                f"loss {options.loss or 0:f}%": options.loss, f"rate {options.rate}": options.rate}
    return " ".join(setting for setting, wanted in settings.items() if wanted)


class Network:
    """Every packet between two ends leaves one port of the switch. Two ends with nothing to watch need no switch."""

    def __init__(self, guest: Guest, options: argparse.Namespace) -> None:
        self._guest = guest
        self._capture: Process | None = None
        self.ends: Sequence[Endpoint] = ()
        link_type, mtu, netem = FORMATS[options.format], options.mtu or 1500, _netem(options)

        if link_type == "rxe":
            guest.run("modprobe rdma_rxe")
        else:
            guest.load(dict(setting.split("=", 1) for setting in options.parameter))
        if options.nodes:
            self.ends = nodes.build(guest, options.nodes, link_type, mtu, lossy=bool(options.loss))
            mpi.prepare(guest)
        elif not options.no_devices:
            self.ends = pair.connect(guest, link_type, mtu=mtu, one_namespace=True, all_providers=True,
                                     switched=bool(netem or options.pcap or options.require_traffic)).ends
        if netem or options.pcap:
            self._split_batches()
        if netem:
            qdiscs = (f"qdisc add dev port{end.number} root netem limit 100000 {netem}" for end in self.ends)
            guest.run("\n".join(["tc -batch - <<END", *qdiscs, "END"]), SWITCH)
        for rule in options.fault:
            self._inject(rule, options.seed)
        if options.require_traffic:
            self._count_packets()
        if options.pcap:
            self._capture = guest.start(f"exec tcpdump -Z root -i bridge0 -s {mtu + 18} -B 32768 --immediate-mode "
                                        f"-w {shlex.quote(str(guest.share / 'capture'))}", SWITCH)
            self._capture.wait_for("listening on")

    def _split_batches(self) -> None:
        self._guest.run("\n".join(f"ip {f'-n {end.namespace}' if end.namespace else ''} link set {end.netdev} "
                                  "gso_max_segs 1" for end in self.ends))

    def _inject(self, text: str, seed: int | None) -> None:
        target, rule = (match[1], match[2]) if (match := re.fullmatch(r"\s*(\w+):(.*)", text)) else (None, text)
        ends = [end for end in self.ends if target in (None, end.device, end.namespace)]
        if not ends:
            devices = ", ".join(end.device for end in self.ends)
            raise BadOption(f"--fault: there is no device '{target}', only {devices}")
        if seed is not None and "rate=" in rule and "seed=" not in rule:
            rule = f"{rule.partition('#')[0]} seed={seed}"
        for end in ends:
            if faults.inject(end, rule, check=False).status != 0:
                listing = self._guest.run(f"cat {faults.path(end)}").stdout
                raise BadOption(f"--fault: {listing.partition('# refused: ')[2].strip() or 'the rule is too long'}")

    def _count_packets(self) -> None:
        """Packets for QP1, which is the 24 bits at 104, only set connections up."""
        ports = ", ".join(f"port{end.number}" for end in self.ends)
        self._guest.run(f"nft 'add table netdev rdma; add chain netdev rdma arriving {{ type filter hook ingress "
                        f"devices = {{ {ports} }} priority 0; udp dport 4791 @th,104,24 != 1 counter; }}'", SWITCH)

    def carried_rdma(self) -> bool:
        return "counter packets 0 " not in self._guest.run("nft list table netdev rdma", SWITCH).stdout

    def save_capture(self, path: Path) -> None:
        assert self._capture
        summary = self._capture.stop(signal.SIGINT).stderr
        with open(self._guest.share / "capture", "rb") as source, open(path, "wb") as target:
            shutil.copyfileobj(source, target)
        if missed := re.search(r"^([1-9]\d*) packets? dropped", summary, re.MULTILINE):
            print(f"{path} lacks {missed[1]} packets, which came faster than they could be written", file=sys.stderr)
