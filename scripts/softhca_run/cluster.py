# SPDX-License-Identifier: GPL-2.0
"""The devices that the options ask for, and what a command needs to know of the guest that has them."""

from argparse import Namespace
from dataclasses import dataclass, field
from pathlib import Path

SWITCH = "switch"  # The namespace of the bridge that joins the devices.
NODES = "/run/nodes"
ROOT = Path("/guest-root")  # Where the guest has what --root or --image names.


@dataclass(frozen=True)
class Device:
    """An RDMA device and its netdev. A node's devices lie on rails, each of which is a subnet."""

    name: str
    link_type: str
    netdev: str
    number: int  # Of its node, or of its end of the pair, from 0.
    rail: int = 0
    node: str | None = None  # Also the name of its network namespace.

    def address(self, ipv6: bool = False) -> str:
        if ipv6:
            return f"2001:db8:{self.rail}::{self.number + 1}"
        return f"198.18.{self.rail}.{self.number + 1}" if self.rail else f"192.0.2.{self.number + 1}"

    @property
    def mac(self) -> str:
        return f"02:00:00:00:{self.rail:02x}:{self.number + 1:02x}"

    @property
    def link_local(self) -> str:
        return f"fe80::ff:fe00:{self.rail << 8 | self.number + 1:x}"

    @property
    def sysfs(self) -> str:
        return f"{f'{NODES}/{self.node}' if self.node else ''}/sys/class/infiniband/{self.name}"

    @property
    def port(self) -> str:
        """The switch's end of its cable."""
        return f"port{self.number}" + (f"_{self.rail}" if self.rail else "")


def devices_for(options: Namespace) -> list[Device]:
    count = options.nodes or (0 if options.no_devices else 2)
    kinds = options.format or ["softhca"]
    if not options.nodes:
        return [Device(f"hca{end}", kinds[end % len(kinds)], f"veth{end}", end) for end in range(count)]
    return [Device(f"hca{number + 1}" + (f"_{rail}" if rail else ""), kinds[number % len(kinds)], f"eth{rail}", number,
                   rail, f"node{number + 1}") for number in range(count) for rail in range(options.devices or 1)]


@dataclass(frozen=True)
class Cluster:
    devices: list[Device]
    root: Path | None = None  # On the host.
    environment: dict[str, str] = field(default_factory=dict)  # What an image sets.


def batch(tool: str, commands: list[str]) -> str:
    """One run of ip or tc for many commands, since starting a program is slow under emulation."""
    return "\n".join([f"{tool} -b - <<END", *commands, "END"])


def in_namespace(namespace: str | None) -> str:
    """What to put before a command."""
    return f"nsenter --net=/run/netns/{namespace} " if namespace else ""
