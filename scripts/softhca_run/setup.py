# SPDX-License-Identifier: GPL-2.0
"""Turns a guest that has just booted into the one that the options describe."""

from argparse import Namespace

from softhca_run import cores, faults, links, mpi, nodes, pair, roots
from softhca_run.cluster import Cluster, Device, batch
from softhca_run.options import IN_TREE, BadOption
from softhca_run.vm.channel import CommandFailed
from softhca_run.vm.guest import Guest


def _load_drivers(guest: Guest, options: Namespace) -> None:
    link_types = set(options.format or ["softhca"])
    if IN_TREE in link_types:
        guest.run("modprobe rdma_rxe")
    if link_types == {IN_TREE}:
        return
    try:
        guest.load(dict(options.parameter))
    except CommandFailed:
        if not options.parameter:
            raise
        raise BadOption(f"--parameter: the module refused to load:\n{guest.log().strip()}") from None


def _reserve_huge_pages(guest: Guest, mebibytes: int) -> None:
    pages = -(-mebibytes // 2)
    done = guest.run(f"""
        echo {pages} >/proc/sys/vm/nr_hugepages; grep -qx {pages} /proc/sys/vm/nr_hugepages
        mkdir -p /dev/hugepages; mount -t hugetlbfs -o mode=1777 huge /dev/hugepages""", check=False)
    if done.status != 0:
        raise BadOption(f"--huge-pages: the guest could not set {pages} pages aside; raise --memory")


def _bring_up(devices: list[Device], neighbours: list[Device], has_ipv6: bool) -> str:
    """The script for one namespace. All rails cross one switch, so a netdev must answer ARP only for itself."""
    script, commands = [], ["link set lo up"]
    for device in devices:
        script.append(f"echo 1 >/proc/sys/net/ipv4/conf/{device.netdev}/arp_ignore")
        commands += [f"link set {device.netdev} up", f"address add {device.address()}/24 dev {device.netdev}"]
        if has_ipv6:
            script.append(f"echo 0 >/proc/sys/net/ipv6/conf/{device.netdev}/accept_dad")
            commands.append(f"address add {device.address(True)}/64 dev {device.netdev} nodad")
        for other in (other for other in neighbours if other.rail == device.rail and other != device):
            addresses = [other.address(), *([other.address(True), other.link_local] if has_ipv6 else [])]
            commands += [f"neighbour add {address} lladdr {other.mac} dev {device.netdev}" for address in addresses]
    adding = [f"link add {device.name} type {device.link_type} netdev {device.netdev}" for device in devices]
    return "\n".join([*script, batch("ip", commands), batch("rdma", adding)])


def _wait_for_ports(devices: list[Device]) -> str:
    return "\n".join(f"until read -r _ state <{device.sysfs}/ports/1/state && [ $state = ACTIVE ]; do "
                     "sleep 0.02; done" for device in devices)


def _build_nodes(guest: Guest, devices: list[Device], mtu: int, lossy: bool) -> None:
    """On a `lossy` link the nodes know each other's MAC addresses, since the RDMA core gives up if one ARP is lost."""
    guest.run("\n".join([nodes.create(devices), mpi.PREPARE, links.switch(devices, mtu)]))
    scripts = {node: _bring_up([device for device in devices if device.node == node], devices if lossy else [],
                               guest.has_ipv6) for node in (device.node for device in devices) if node}
    for process in [guest.start(nodes.furnish(node, script)) for node, script in scripts.items()]:
        process.wait()
    # The in-tree driver registers its devices in the initial namespace, wherever their netdevs are.
    guest.run("\n".join([*(f"rdma dev set {device.name} netns {device.node}" for device in devices
                           if device.link_type == IN_TREE), _wait_for_ports(devices)]))


def _build_pair(guest: Guest, devices: list[Device], mtu: int, switched: bool) -> None:
    guest.run("\n".join([links.switch(devices, mtu) if switched else pair.cable(devices, mtu),
                         _bring_up(devices, [], guest.has_ipv6), pair.force_over_cable(devices, guest.has_ipv6),
                         _wait_for_ports(devices)]))


def build(guest: Guest, cluster: Cluster, options: Namespace) -> None:
    devices, mtu, netem = cluster.devices, links.mtu(options), links.netem(options)
    if options.huge_pages:
        _reserve_huge_pages(guest, options.huge_pages)
    # What freshness.py mounts later has to reach the nodes' own namespaces.
    guest.chore(f"set -e; mount --make-rshared /\n{cores.prepare(guest.share)}").wait()
    _load_drivers(guest, options)
    if options.nodes:
        _build_nodes(guest, devices, mtu, lossy=bool(options.loss))
    elif devices:
        _build_pair(guest, devices, mtu, links.need_a_switch(options))
    if netem:
        guest.run(links.impair(devices, netem))
    if cluster.root:
        guest.run(roots.furnish(options.writable))
    for rule in options.fault:
        faults.inject(guest, devices, rule, options.seed)
