# SPDX-License-Identifier: GPL-2.0
"""The networks that people put devices on. Each function builds one, and none of them loses packets."""

from dataclasses import replace

from rig import artifacts
from rig.lab import Lab, Side, Topology
from rig.pair import Pair


def _client(lab: Lab, namespace: str | None = "server", options: str = "") -> Side:
    """A plain client, whose cable ends at veth0 in that namespace."""
    lab.namespaces("client", *([namespace] if namespace else []))
    lab.cable(namespace, "veth0", "client", "veth1", options)
    return lab.side(1, "client", "veth1")


def _client_on_vlan(lab: Lab) -> Side:
    lab.namespaces("server", "client")
    lab.cable("server", "veth0", "client", "veth1")
    for number, namespace in enumerate(("server", "client")):
        lab.ip(namespace, f"link add link veth{number} name vlan7 up type vlan id 7")
    return lab.side(1, "client", "vlan7")


def _pod(lab: Lab, name: str, kind: str) -> None:
    """Gives a new namespace the netdev net1, on the initial namespace's veth0."""
    lab.namespaces(name)
    lab.ip(None, f"link add link veth0 name net1 netns {name} type {kind}")


def _alone(side: Side) -> Topology:
    return Topology(side, replace(side))


def veth(lab: Lab, options: str = "") -> Topology:
    client = _client(lab, options=options)
    return Topology(lab.side(0, "server", "veth0"), client)


def split_and_merged(lab: Lab) -> Topology:
    """An older veth overflows its ring even with a qdisc, so the link has a speed."""
    topology = veth(lab)
    Pair(*topology.sides).split_and_merge_batches()
    for side in topology.sides:
        side.run(f"tc qdisc replace dev {side.netdev} root tbf rate 80mbit burst 96k limit 8m")
    return topology


def merged_into_lists(lab: Lab) -> Topology:
    """GRO then chains whole skbs, where it would otherwise gather their pages."""
    topology = split_and_merged(lab)
    for side in topology.sides:
        side.run(f"ethtool -K {side.netdev} rx-gro-list on")
    return topology


def merged_without_batches(lab: Lab) -> Topology:
    lab.guest.load({"gso": 0})
    return split_and_merged(lab)


def two_queues(lab: Lab) -> Topology:
    """XPS gives each CPU a slow transmit queue of its own. One CPU receives, as it would for a flow on a NIC."""
    topology = veth(lab, "numtxqueues 2 numrxqueues 2")
    for side in topology.sides:
        side.run(f"""
            tc qdisc add dev {side.netdev} root handle 1: mq
            cd /sys/class/net/{side.netdev}/queues
            for queue in 0 1; do
                tc qdisc add dev {side.netdev} parent 1:$((queue + 1)) tbf rate 40mbit burst 128k limit 8m
                echo $((1 << queue)) >tx-$queue/xps_cpus
                echo 1 >rx-$queue/rps_cpus
            done""")
    return topology


def router(lab: Lab) -> Topology:
    lab.namespaces("server", "client", "router")
    lab.guest.run("sysctl -q net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1", "router")
    sides = []
    for number, namespace in enumerate(("server", "client")):
        lab.cable(namespace, f"veth{number}", "router", f"port{number}")
        lab.side(8, "router", f"port{number}", "none", net=number)
        sides.append(lab.side(number, namespace, f"veth{number}", net=number))
        lab.ip(namespace, f"route add default via 198.18.{number}.9", f"route add default via 2001:db8:{number}::9")
    return Topology(sides[0], sides[1]).without("multicast")


def loopback(lab: Lab) -> Topology:
    """rdma_cm takes only Ethernet for RoCE, and IPv6 has no multicast route on a loopback."""
    lab.device("hca0", None, "lo")
    side = Side(lab.guest, None, "lo", lab.link_type, 0, "hca0", ("127.0.0.1", "::1"))
    return _alone(side).without("cm", "multicast")


def _tunnel(lab: Lab, name: str) -> Topology:
    """The devices come first, so the addresses are ones that the RDMA core is not told of."""
    sides = []
    for number, namespace in enumerate(("server", "client")):
        lab.ip(None, f"link set {name}{number} txqueuelen 10000 netns {namespace}")
        lab.device(f"hca{number}", namespace, f"{name}{number}")
        sides.append(lab.side(number, namespace, f"{name}{number}", f"hca{number}"))
    return Topology(sides[0], sides[1]).without("cm")


def tun(lab: Lab) -> Topology:
    lab.namespaces("server", "client")
    lab.guest.start(f"modprobe tun; exec {artifacts.program('tun_cable')}").wait_for("ready")
    return _tunnel(lab, "tun")


def wireguard(lab: Lab) -> Topology:
    """Both ends keep their UDP sockets in the initial namespace, and meet on its loopback."""
    lab.namespaces("server", "client")
    lab.guest.run("""
        cd /run; umask 077; wg genkey >key0; wg genkey >key1
        for n in 0 1; do
            ip link add wg$n type wireguard
            wg set wg$n listen-port 5182$n private-key key$n peer $(wg pubkey <key$((1 - n))) \\
                endpoint 127.0.0.1:5182$((1 - n)) allowed-ips 0.0.0.0/0,::/0
        done""")
    topology = _tunnel(lab, "wg")
    topology.client.wait_until(f"ping -c 1 {topology.server.addresses[0]}")
    return topology


def gid_0_that_is_no_address(lab: Lab) -> Topology:
    lab.ip(None, "link add dummy1 address 02:00:00:00:00:01 type dummy", "link set dummy1 addrgenmode random",
           "link set dummy1 up")
    lab.device("hca0", None, "dummy1")
    return _alone(Side(lab.guest, None, "dummy1", lab.link_type, 0, "hca0", ("fe80::ff:fe00:1",))).without("cm")


def pod_on_the_hosts_device(lab: Lab, kind: str = "macvlan mode bridge") -> Topology:
    """What Kubernetes' shared-device plug-in arranges."""
    client = _client(lab, None)
    lab.device("hca0", None, "veth0")
    _pod(lab, "pod", kind)
    return Topology(lab.side(0, "pod", "net1", "hca0"), client)


def ipvlan_pod_on_the_hosts_device(lab: Lab) -> Topology:
    return pod_on_the_hosts_device(lab, "ipvlan mode l2")


def routed_ipvlan_pod_on_the_hosts_device(lab: Lab) -> Topology:
    """In L3S mode the host routes for the pod, and there is no multicast."""
    topology = pod_on_the_hosts_device(lab, "ipvlan mode l3s")
    host = lab.side(8, None, "veth0", "hca0")
    for pod, gateway in zip(topology.server.addresses, host.addresses):
        lab.ip("client", f"route add {pod} via {gateway}")
    return topology.without("multicast")


def two_pods_on_the_hosts_device(lab: Lab) -> Topology:
    lab.cable(None, "veth0", None, "veth1")
    for name in ("pod", "other"):
        _pod(lab, name, "macvlan mode bridge")
    lab.device("hca0", None, "veth0")
    return Topology(lab.side(0, "pod", "net1", "hca0"), lab.side(1, "other", "net1", "hca0"))


def container_device_above_the_hosts(lab: Lab) -> Topology:
    topology = pod_on_the_hosts_device(lab)
    topology.server.wait_for_gids()
    lab.device("own", "pod", "net1")
    return Topology(replace(topology.server, device_name="own"), topology.client)


def vlan_device_above_another(lab: Lab) -> Topology:
    client = _client_on_vlan(lab)
    lab.device("beneath", "server", "veth0")
    server = lab.side(0, "server", "vlan7", "hca0")
    lab.device("hca0", "server", "vlan7")
    return Topology(server, client)


def vlan_device_before_the_one_beneath(lab: Lab) -> Topology:
    client = _client_on_vlan(lab)
    server = lab.side(0, "server", "vlan7")
    lab.device("beneath", "server", "veth0")
    return Topology(server, client)


def two_ipvlan_containers(lab: Lab) -> Topology:
    lab.cable(None, "veth0", None, "veth1")
    for name in ("server", "client"):
        _pod(lab, name, "ipvlan mode l2")
    return Topology(lab.side(0, "server", "net1"), lab.side(1, "client", "net1"))


def vlan(lab: Lab, *above: str) -> Topology:
    """The device is beneath the VLAN. The addresses are on that, or on the netdev `top` that `above` makes."""
    client = _client_on_vlan(lab)
    lab.device("hca0", "server", "veth0")
    lab.ip("server", *above)
    return Topology(lab.side(0, "server", "top" if above else "vlan7", "hca0"), client)


def macvlan_on_a_vlan(lab: Lab) -> Topology:
    return vlan(lab, "link add link vlan7 name top type macvlan mode bridge")


def bridge_on_a_vlan(lab: Lab) -> Topology:
    return vlan(lab, "link add top type bridge", "link set vlan7 master top")


def macvlan_beside_its_parent(lab: Lab) -> Topology:
    """Both netdevs receive each multicast frame, and a QP must get it once."""
    client = _client(lab)
    lab.side(0, "server", "veth0", net=1)
    lab.guest.run("sysctl -q net.ipv4.conf.all.arp_ignore=1; ip link add link veth0 name top type macvlan", "server")
    return Topology(lab.side(0, "server", "top", "hca0"), client)


def bond(lab: Lab, kind: str = "bond mode active-backup miimon 100", active: int | None = 1) -> Topology:
    """Each of the server's two slaves has a device, and a cable to the client's bridge."""
    lab.namespaces("server", "client")
    lab.ip("client", "link add switch type bridge mcast_snooping 0")
    lab.ip("server", f"link add top type {kind}")
    for number in (0, 1):
        lab.cable("server", f"slave{number}", "client", f"port{number}")
        lab.ip("client", f"link set port{number} master switch", f"link set port{number} type bridge_slave isolated on")
        lab.ip("server", f"link set slave{number} down", f"link set slave{number} master top")
        lab.device(f"slave{number}", "server", f"slave{number}")
    server = lab.side(0, "server", "top", f"slave{active or 0}")
    if active is not None:
        lab.ip("server", f"link set top type bond active_slave slave{active}")
    return Topology(server, lab.side(1, "client", "switch"))


def balanced_bond(lab: Lab) -> Topology:
    """Both slaves are active, so the older device has the addresses. A switch would not flood to both."""
    topology = bond(lab, "bond mode balance-xor", None)
    lab.guest.run("nft 'add table netdev once; "
                  "add chain netdev once in { type filter hook ingress device slave0 priority 0; }; "
                  "add rule netdev once in meta pkttype multicast udp dport 4791 drop'", "server")
    return topology


def vrf(lab: Lab) -> Topology:
    """The server also has the client's addresses outside the VRF, where they must not count."""
    client = _client(lab)
    lab.ip("server", "link add red up type vrf table 7", "link set veth0 master red", "link add decoy type dummy",
           "rule add pref 2000 lookup local", "rule del pref 0")
    lab.guest.run("ip -6 rule add pref 2000 lookup local; ip -6 rule del pref 0", "server")
    lab.side(1, "server", "decoy", "none")
    return Topology(lab.side(0, "server", "veth0"), client)


def within_a_vrf(lab: Lab) -> Topology:
    return _alone(vrf(lab).server)
