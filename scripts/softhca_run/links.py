# SPDX-License-Identifier: GPL-2.0
"""The switch between the devices: what it does to their packets, and what watches them there."""

import re
import shlex
import shutil
import signal
import sys
from argparse import Namespace
from pathlib import Path

from softhca_run.cluster import SWITCH, Device, batch, in_namespace
from softhca_run.vm.guest import Access

ON_SWITCH = in_namespace(SWITCH)
USUAL_BATCH = 65535


def mtu(options: Namespace) -> int:
    return int(options.mtu or 1500)


def netem(options: Namespace) -> str:
    delay = options.delay or (1 if options.reorder else 0)
    settings = {f"delay {delay:f}ms": delay, f"reorder {options.reorder or 0:f}%": options.reorder,
                f"loss {options.loss or 0:f}%": options.loss, f"rate {options.rate}bit": options.rate}
    return " ".join(setting for setting, wanted in settings.items() if wanted)


def need_a_switch(options: Namespace) -> bool:
    """A pair with nothing to watch has only a cable. In a guest that stays, a later command may want to watch."""
    return bool(options.nodes or netem(options) or options.pcap or options.require_traffic or options.start)


def switch(devices: list[Device], mtu: int) -> str:
    """A port whose index differs from its peer's learns of carrier at once, and not up to a second later."""
    ports = [f"link add {device.port} index {100 + index} mtu {mtu} master bridge0 up type veth peer name "
             f"{device.netdev} index {2 + index} address {device.mac} mtu {mtu} netns {device.node or 1}"
             for index, device in enumerate(devices)]
    return f"ip netns add {SWITCH}\n" + batch(f"{ON_SWITCH}ip", ["link add bridge0 up type bridge mcast_snooping 0",
                                                                 *ports])


def _limit_batches(devices: list[Device], packets: int) -> str:
    """A veth passes a batch whole, and netem or tcpdump would take it for one packet."""
    return "\n".join(f"{in_namespace(device.node)}ip link set {device.netdev} gso_max_segs {packets}"
                     for device in devices)


def impair(devices: list[Device], settings: str) -> str:
    """Every packet between two devices leaves one port of the switch."""
    qdiscs = [f"qdisc add dev {device.port} root netem limit 100000 {settings}" for device in devices]
    return f"{_limit_batches(devices, 1)}\n{batch(f'{ON_SWITCH}tc', qdiscs)}"


class Capture:
    def __init__(self, guest: Access, devices: list[Device], options: Namespace, name: str) -> None:
        self._guest = guest
        self._file = guest.share / f"{name}.pcap"
        self._undo = "" if netem(options) else _limit_batches(devices, USUAL_BATCH)
        guest.run(_limit_batches(devices, 1))
        self._tcpdump = guest.start(f"exec {ON_SWITCH}tcpdump -Z root -i bridge0 -s {mtu(options) + 18} "
                                    f"-B 32768 --immediate-mode -w {shlex.quote(str(self._file))}")
        self._tcpdump.wait_for("listening on")

    def save(self, path: Path) -> None:
        summary = self._tcpdump.stop(signal.SIGINT).stderr
        self._guest.run(self._undo)
        with open(self._file, "rb") as source, open(path, "wb") as target:
            shutil.copyfileobj(source, target)
        self._file.unlink()
        if missed := re.search(r"^([1-9]\d*) packets? dropped", summary, re.MULTILINE):
            print(f"{path} lacks {missed[1]} packets, which came faster than they could be written", file=sys.stderr)


def count_rdma(devices: list[Device]) -> str:
    """Packets for QP1, which is the 24 bits at 104, only set connections up. A second call changes nothing."""
    ports = ", ".join(device.port for device in devices)
    rules = (f"add table netdev rdma; add counter netdev rdma packets_seen; add chain netdev rdma arriving {{ type "
             f"filter hook ingress devices = {{ {ports} }} priority 0; udp dport 4791 @th,104,24 != 1 counter name "
             "packets_seen; }")
    return f"flock /run/counting sh -c \"[ -s /run/counting ] || {ON_SWITCH}nft '{rules}' && echo >/run/counting\""


def rdma_counted(guest: Access) -> int:
    listing = guest.run(f"{ON_SWITCH}nft list counter netdev rdma packets_seen").stdout
    return int(re.findall(r"packets (\d+)", listing)[0])
