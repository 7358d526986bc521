# SPDX-License-Identifier: GPL-2.0
"""A cluster within one guest. A node is a set of namespaces, which rig/boot/on-node.c enters."""

import shlex
import uuid

from rig.endpoint import Endpoint
from rig.guest import Guest
from rig.pair import SWITCH

NODES = "/run/nodes"


class Node(Endpoint):
    """Node 1 has hca1, at 192.0.2.1."""

    @property
    def name(self) -> str:
        return f"node{self.number + 1}"

    @property
    def device(self) -> str:
        return f"hca{self.number + 1}"

    @property
    def link_local(self) -> str:
        return f"fe80::ff:fe00:{self.number + 1:x}"


def _batch(namespace: str | None, commands: list[str]) -> str:
    return "\n".join([f"ip {f'-n {namespace} ' if namespace else ''}-batch - <<END", *commands, "END"])


def _switch(nodes: list[Node], mtu: int) -> str:
    """A port whose index differs from its peer's learns of carrier at once, and not up to a second later."""
    ports = [f"link add port{node.number} index {100 + node.number} mtu {mtu} master bridge0 up type veth "
             f"peer name eth0 index 2 address {node.mac} mtu {mtu} netns {node.name}" for node in nodes]
    return "\n".join([_batch(None, [f"netns add {name}" for name in (SWITCH, *(node.name for node in nodes))]),
                      _batch(SWITCH, ["link add bridge0 up type bridge mcast_snooping 0", *ports])])


def _files(nodes: list[Node]) -> str:
    """MPI libraries take ranks with the same boot ID for neighbours, which can share memory."""
    lines = [f"mkdir -p {NODES}; cd {NODES}",
             "mkdir -p -m 1777 " + " ".join(f"{node.name}/dev/shm" for node in nodes),
             "mkdir -p " + " ".join(f"{node.name}/sys {node.name}/proc/sys/kernel/random" for node in nodes),
             "install -m 4755 /run/on-node /usr/bin"]
    for node in nodes:
        lines += [f"echo {uuid.uuid4()} >{node.name}/proc/sys/kernel/random/boot_id; : >{node.name}/ipc",
                  f"echo {node.ipv4} {node.name} >>/etc/hosts; echo {node.name} >>hosts"]
    return "\n".join(lines)


def _bring_up(node: Node, neighbours: list[Node]) -> str:
    commands = ["link set lo up", "link set eth0 up", f"address add {node.ipv4}/24 dev eth0"]
    script = [f"mount -t sysfs sys {NODES}/{node.name}/sys"]
    if node.guest.has_ipv6:
        script.append("echo 0 >/proc/sys/net/ipv6/conf/eth0/accept_dad")
        commands.append(f"address add {node.ipv6}/64 dev eth0 nodad")
    for other in neighbours:
        for address in (other.ipv4, other.ipv6, other.link_local) if node.guest.has_ipv6 else (other.ipv4,):
            commands.append(f"neighbour add {address} lladdr {other.mac} dev eth0")
    script += [_batch(None, commands), f"rdma link add {node.device} type {node.link_type} netdev eth0"]
    return (f"exec nsenter --net=/run/netns/{node.name} unshare --ipc={NODES}/{node.name}/ipc "
            f"sh -ec {shlex.quote(chr(10).join(script))}")


def build(guest: Guest, count: int, link_type: str, mtu: int, lossy: bool) -> list[Node]:
    """On a `lossy` link the nodes know each other's MAC addresses, since the RDMA core gives up if one ARP is lost."""
    nodes = [Node(guest, f"node{number + 1}", "eth0", link_type, number) for number in range(count)]
    guest.run("\n".join(["rdma system set netns exclusive", _switch(nodes, mtu), _files(nodes)]))
    for process in [guest.start(_bring_up(node, [other for other in nodes if lossy and other is not node]))
                    for node in nodes]:
        process.wait()
    if link_type == "rxe":  # It registers its devices in the initial namespace, wherever their netdevs are.
        guest.run("\n".join(f"rdma dev set {node.device} netns {node.name}" for node in nodes))
    return nodes
