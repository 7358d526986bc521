# SPDX-License-Identifier: GPL-2.0
"""The same checked traffic through each network of rig/topologies.py, and through some of them while they change."""

import errno
import os
import re
import socket
from dataclasses import replace

import pytest

from rig import CommandFailed, Machine, topologies
from rig.lab import Lab, Topology, Traffic
from rig.selection import quick

NAMES = ["loopback", "two_queues", "container_device_above_the_hosts", "vrf", "router", "gid_0_that_is_no_address",
         "two_ipvlan_containers", "macvlan_on_a_vlan", "veth", "merged_without_batches", "tun", "wireguard",
         "pod_on_the_hosts_device", "ipvlan_pod_on_the_hosts_device", "routed_ipvlan_pod_on_the_hosts_device",
         "two_pods_on_the_hosts_device", "vlan", "vlan_device_above_another", "vlan_device_before_the_one_beneath",
         "bridge_on_a_vlan", "bond", "macvlan_beside_its_parent", "balanced_bond", "within_a_vrf"]


@pytest.fixture
def lab(guest):
    return Lab(guest)


def check(topology):
    Traffic(topology).round()
    assert topology.signs_of_loss() == {}


@pytest.mark.kernels("6.12", full=["6.1"])
@pytest.mark.parametrize("name", quick(1, NAMES))
def test_traffic(lab, name):
    check(getattr(topologies, name)(lab))


@pytest.mark.kernels("6.12", full=["6.1", "debug"])
@pytest.mark.parametrize("name", quick(1, ["split_and_merged", "merged_into_lists"]))
def test_traffic_that_gro_merges(lab, name):
    topology = getattr(topologies, name)(lab)
    check(topology)
    counters = topology.server.counters()
    assert counters["rx_batches"] * 4 < counters["rx_packets"]
    # The server also hears its own multicast.
    assert topology.client.traffic()["tx_packets"] == pytest.approx(counters["rx_packets"], rel=0.01)


@pytest.mark.parametrize("nic, driver", quick(1, [("virtio-net-pci", "virtio_net"), ("e1000", "e1000")]))
def test_two_guests(boot, kernel, nic, driver):
    sides = []
    for number, plug in enumerate(socket.socketpair()):
        with plug:
            lab = Lab(boot(Machine(kernel, nic=nic), plug))
        lab.guest.run(f"modprobe {driver}; echo 0 >/proc/sys/net/ipv6/conf/eth0/accept_dad")
        if driver == "e1000":  # It drops what does not fit its ring, and 256 frames are less than a window.
            lab.guest.run("ethtool -G eth0 rx 4096")
        sides.append(lab.side(number, None, "eth0"))
    check(Topology(*sides))


@pytest.mark.parametrize("link_type", quick(1, ["softhca-irdma", "softhca-t4"]))
def test_other_formats_in_a_pod(guest, link_type):
    check(topologies.pod_on_the_hosts_device(Lab(guest, link_type)).without("uc", "ud", "multicast"))


def make_the_vlan_again(lab, server):
    lab.ip("server", "link del vlan7", "link add link veth0 name vlan7 type vlan id 7")
    return lab.side(0, "server", "vlan7", server.device)


def move_the_addresses_to_a_bridge(lab, server):
    lab.ip("server", "address flush dev veth0 scope global", "link add top type bridge", "link set veth0 master top")
    return lab.side(0, "server", "top", server.device)


def lose_ipv6_to_a_small_mtu(lab, server):
    lab.ip("server", "link set veth0 mtu 1000", "link set veth0 mtu 1500", "address flush dev veth0 scope global")
    return lab.side(0, "server", "veth0", server.device)


def take_the_link_down_and_up(lab, server):
    lab.ip("server", "address flush dev veth0 scope global", "link set veth0 down")
    return lab.side(0, "server", "veth0", server.device)


def change_the_gateway(lab, server):
    lab.side(9, "router", "port0", "none")
    lab.ip("router", "address del 2001:db8::9/64 dev port0", "address flush dev port0 to 198.18.0.0/24",
           "address add 198.18.0.10/24 dev port0")
    lab.ip("server", "route replace default via 198.18.0.10", "route replace default via 2001:db8::10",
           "neighbour flush dev veth0")
    return server


def replace_the_pods_netdev(lab, server):
    mac = server.run("cat /sys/class/net/net1/address").stdout.strip()
    lab.ip("pod", "link del net1")
    lab.ip(None, f"link add link veth0 name net1 address {mac} netns pod type macvlan mode bridge")
    return lab.side(0, "pod", "net1", server.device)


def fail_over(lab, server):
    lab.ip("server", "link set slave1 down")
    return replace(server, device_name="slave0")


@pytest.mark.kernels("6.12", full=["6.1"])
@pytest.mark.parametrize("name, change", quick(1, [
    ("vlan", make_the_vlan_again), ("bond", fail_over), ("veth", move_the_addresses_to_a_bridge),
    ("veth", lose_ipv6_to_a_small_mtu), ("veth", take_the_link_down_and_up), ("router", change_the_gateway),
    ("pod_on_the_hosts_device", replace_the_pods_netdev)]))
def test_qps_and_groups_outlast_a_change(lab, name, change):
    topology = getattr(topologies, name)(lab)
    traffic = Traffic(topology, lasting=True)
    traffic.round()
    topology.server = change(lab, topology.server)
    topology.server.wait_for_gids()
    for side in topology.sides:
        side.wait_for_link()
    for side, other in (topology.sides, reversed(topology.sides)):
        for address in other.addresses:
            side.wait_until(f"ping -c 1 -W 1 {address}")
    traffic.round()


def test_connections_on_both_slaves_of_a_bond_share_qp_numbers(lab):
    topology = topologies.bond(lab).without("uc", "ud", "multicast", "cm")
    old = Traffic(topology, lasting=True)
    old.round()
    server = fail_over(lab, topology.server)
    server.wait_for_gids()
    new = Traffic(replace(topology, server=server), lasting=True)
    for traffic in (new, old, new):
        traffic.round()
    numbers = [set(re.findall(r"lqpn (\d+) .*type RC", server.run(f"rdma resource show qp link slave{slave}").stdout))
               for slave in (0, 1)]
    assert numbers[0] & numbers[1]


@pytest.mark.kernels("6.12", full=["6.1"])
def test_an_address_returns_to_the_device_beneath(lab):
    topology = topologies.container_device_above_the_hosts(lab)
    beneath = replace(topology.server, device_name="hca0")
    topology.server.wait_for_gids()
    assert not beneath.gids() & topology.server.gids()

    lab.guest.run("rdma link del own")
    beneath.wait_for_gids()
    check(replace(topology, server=beneath, steps=("ud", "cm")))


def test_devices_on_netdevs_with_one_mac_address_or_none_have_different_guids(lab):
    lab.ip(None, "link add dummy1 address 02:00:00:00:00:01 type dummy", "link add top type bridge",
           "link add dummy2 address 02:00:00:00:00:01 master top type dummy",
           "link add link dummy1 name vlan1 type vlan id 1", "link add link dummy1 name ipvlan1 type ipvlan",
           "link add link dummy1 name ipvlan2 type ipvlan")
    netdevs = ["dummy1", "dummy2", "top", "vlan1", "ipvlan1", "ipvlan2", "lo"]
    for netdev in netdevs:
        lab.device(f"on_{netdev}", None, netdev)
    guids = lab.guest.run("cat /sys/class/infiniband/*/node_guid").stdout.split()
    assert len(set(guids) - {"0000:0000:0000:0000"}) == len(netdevs)
    assert lab.guest.run("cat /sys/class/infiniband/on_dummy1/node_guid").stdout.strip() == "0000:00ff:fe00:0001"


def test_gid_0_that_is_no_address_cannot_reach_another_host(lab):
    topology = topologies.gid_0_that_is_no_address(lab)
    lab.ip(None, "link add dummy2 address 02:00:00:00:00:02 up type dummy")
    lab.device("hca1", None, "dummy2")
    other = replace(topology.client, netdev="dummy2", device_name="hca1", addresses=("fe80::ff:fe00:2",))
    with pytest.raises(CommandFailed, match=os.strerror(errno.EADDRNOTAVAIL)):
        Traffic(Topology(other, topology.server, ("rc",))).round()
