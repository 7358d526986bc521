# SPDX-License-Identifier: GPL-2.0
"""The parts from which rig/topologies.py builds networks, and the traffic that checks one."""

import ipaddress
import itertools
import re
import signal
from dataclasses import dataclass

from rig import artifacts
from rig.endpoint import PROVIDERS, Endpoint
from rig.guest import Guest
from softhca_run.vm.channel import CommandFailed, Process

ALL_STEPS = ("rc", "uc", "ud", "multicast", "cm")

# None of these may move on a link that loses nothing.
SIGNS_OF_LOSS = ("retransmitted_packets", "local_ack_timeout_err", "packet_seq_err", "implied_nak_seq_err",
                 "duplicate_request", "out_of_sequence", "tx_seq_naks", "rx_icrc_errors", "rx_drop_malformed",
                 "rx_drop_wrong_peer", "rx_drop_queue_full", "tx_drop_no_route", "tx_drop_mtu", "tx_drop_stack",
                 "tid_retransmitted_packets")

MEETINGS = "/run/meetings"  # Where the two ends of the traffic find each other.
_meetings = itertools.count()


@dataclass
class Side(Endpoint):
    """Where one process runs. Its device may be on another netdev, in another namespace, and shared with others."""

    device_name: str = ""
    addresses: tuple[str, ...] = ()

    @property
    def device(self) -> str:
        return self.device_name

    def gids(self) -> set[str]:
        """The device's GIDs, written as IP addresses."""
        table = self.run(f"cat /sys/class/infiniband/{self.device}/ports/1/gids/*").stdout
        return {str(gid.ipv4_mapped or gid) for gid in map(ipaddress.IPv6Address, table.split()) if int(gid)}

    def wait_for_gids(self) -> None:
        for address in self.addresses:
            gid = ipaddress.IPv6Address(address if ":" in address else f"::ffff:{address}").packed.hex(":", 2)
            self.wait_until(f"grep -qsx {gid} /sys/class/infiniband/{self.device}/ports/1/gids/*")

    def wait_for_link(self) -> None:
        """Without a link-local address a neighbour cannot be asked for, and the RDMA core asks only once."""
        self.wait_until(f"ip -6 address show dev {self.netdev} scope link -tentative | grep -q fe80")


@dataclass
class Lab:
    """Builds in one guest. A namespace of None is the initial one."""

    guest: Guest
    link_type: str = "softhca"

    def __post_init__(self) -> None:
        self.guest.only_providers(PROVIDERS[self.link_type])
        self.guest.run(f"mkdir -p {MEETINGS}")

    def ip(self, namespace: str | None, *commands: str) -> None:
        self.guest.run("\n".join([f"ip {f'-n {namespace}' if namespace else ''} -batch - <<END", *commands, "END"]))

    def namespaces(self, *names: str) -> None:
        self.guest.run("\n".join(f"ip netns add {name}; ip netns exec {name} sh -c "
                                 "'echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad; exec ip link set lo up'"
                                 for name in names))

    def cable(self, one: str | None, one_netdev: str, other: str | None, other_netdev: str, options: str = "") -> None:
        self.ip(one, f"link add {one_netdev} {options} up type veth peer name {other_netdev} {options} "
                     f"netns {other or 1}")
        self.ip(other, f"link set {other_netdev} up")

    def device(self, name: str, namespace: str | None, netdev: str) -> None:
        self.guest.load()
        self.guest.run(f"rdma link add {name} type {self.link_type} netdev {netdev}", namespace)

    def side(self, number: int, namespace: str | None, netdev: str, device: str | None = None, net: int = 0) -> Side:
        """Gives a netdev its addresses, in subnet `net`, and a device unless the name of one is given."""
        ipv4, ipv6 = f"198.18.{net}.{number + 1}", f"2001:db8:{net}::{number + 1}"
        self.ip(namespace, f"link set {netdev} up", f"address add {ipv4}/24 dev {netdev}",
                f"address add {ipv6}/64 dev {netdev} nodad")
        if not device:
            self.device(device := f"hca{number}", namespace, netdev)
        return Side(self.guest, namespace, netdev, self.link_type, number, device, (ipv4, ipv6))


@dataclass
class Topology:
    server: Side
    client: Side
    steps: tuple[str, ...] = ALL_STEPS

    @property
    def sides(self) -> tuple[Side, Side]:
        return self.server, self.client

    def without(self, *steps: str) -> "Topology":
        return Topology(self.server, self.client, tuple(step for step in self.steps if step not in steps))

    def signs_of_loss(self) -> dict[str, int]:
        return {f"{side.device} {name}": value for side in self.sides
                for name, value in side.counters().items() if value and name in SIGNS_OF_LOSS}


class Traffic:
    """Runs programs/topology.cpp at both ends. With `lasting`, its QPs stay for further rounds."""

    def __init__(self, topology: Topology, lasting: bool = False) -> None:
        self._topology = topology
        self._rounds = 0
        server, client = topology.sides
        place = f"{MEETINGS}/{next(_meetings)}" if server.guest is client.guest else server.addresses[0]
        steps = ",".join([*topology.steps, *(["again"] if lasting else [])])

        def start(side: Side, role: str) -> Process:
            return side.start(f"exec {artifacts.program('topology')} {role} {place} {side.device} {steps} "
                              f"{' '.join(side.addresses)}")

        for side in topology.sides if "cm" in topology.steps else ():
            side.wait_for_link()
        serving = start(server, "server")
        if server.guest is not client.guest:
            server.wait_until("ss -Htl | grep -q LISTEN")
        self.processes = serving, start(client, "client")

    def begin_again(self) -> None:
        self.processes[1].signal(signal.SIGUSR1)

    def round(self) -> None:
        """Raises unless every byte arrives, and rdma_cm picks each side's device."""
        __tracebackhide__ = True
        self._rounds += 1
        if self._rounds > 1:
            self.begin_again()
        try:
            for process in reversed(self.processes):
                process.wait_for(f"round {self._rounds} passed", timeout=90)
        except CommandFailed:
            ends = "\n".join(str(process.so_far()) for process in self.processes)
            raise CommandFailed(f"the traffic failed\n{ends}\n{self._topology.signs_of_loss()}") from None
        if "cm" in self._topology.steps:
            for side, process in zip(self._topology.sides, self.processes):
                chosen = re.findall(r"connected on (\S+)", process.so_far().stdout)[-len(side.addresses):]
                assert chosen == [side.device] * len(side.addresses), f"rdma_cm chose {chosen} for {side.device}"
