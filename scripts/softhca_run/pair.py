# SPDX-License-Identifier: GPL-2.0
"""The default network: two devices of one host, on a cable."""

from collections.abc import Sequence
from typing import Protocol

from softhca_run.cluster import Device, batch


class CableEnd(Protocol):
    @property
    def netdev(self) -> str: ...

    @property
    def mac(self) -> str: ...

    def address(self, ipv6: bool = False) -> str: ...


ROUTING_TABLES = (10, 11)


def route_over_cable(end: CableEnd, other: CableEnd, there: str, table: int) -> list[str]:
    """Commands for `ip` that have `end` reach `there`, an address of `other` in the same namespace, by its netdev."""
    return [f"route add {there} dev {end.netdev} src {end.address(':' in there)} table {table}",
            f"rule add pref {table} iif lo to {there} lookup {table}",
            f"neighbour replace {there} lladdr {other.mac} dev {end.netdev} nud permanent"]


def force_over_cable(ends: Sequence[CableEnd], has_ipv6: bool) -> str:
    """Within one namespace each address is local, so rules ahead of the local table keep traffic off loopback."""
    script = []
    for ipv6 in (False, True) if has_ipv6 else (False,):
        commands = ["rule add pref 100 lookup local", "rule del pref 0"]
        for end, other, table in zip(ends, reversed(ends), ROUTING_TABLES):
            commands += route_over_cable(end, other, other.address(ipv6), table)
        script.append(batch("ip -6" if ipv6 else "ip -4", commands))
    script += [f"cd /proc/sys/net/ipv4/conf/{end.netdev}; echo 1 >accept_local; echo 0 >rp_filter; echo 1 >arp_ignore"
               for end in ends]
    return "\n".join(script)


def cable(ends: Sequence[Device], mtu: int) -> str:
    one, other = (f"name {end.netdev} index {2 + end.number} address {end.mac} mtu {mtu}" for end in ends)
    return f"ip link add {one} type veth peer {other}"
