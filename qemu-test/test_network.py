# SPDX-License-Identifier: GPL-2.0
"""The network as users have it: VLANs, routers, other kinds of netdev, and settings that change."""

import re

import pytest

from rig import Endpoint, Pair, cases
from rig.selection import quick
from test_traffic import pingpong, rping


def port(end, attribute):
    return end.run(f"ibv_devinfo -d {end.device} | awk '$1 == \"{attribute}:\" {{ print $2 }}'").stdout.strip()


def move_addresses_to_vlans(pair):
    for end in pair.ends:
        end.run(f"""
            ip address flush dev {end.netdev} scope global
            ip link add link {end.netdev} name vlan{end.number} up type vlan id 7
            ip address add {end.ipv4}/24 dev vlan{end.number}
            ip address add {end.ipv6}/64 dev vlan{end.number} nodad
        """)


def test_addresses_on_a_vlan_above_the_netdev(connect):
    pair = connect()
    move_addresses_to_vlans(pair)
    pingpong(pair, "ibv_rc_pingpong -e -s 20000")
    rping(pair)
    rping(pair, ipv6=True)


@pytest.mark.kernels("6.12", full=["6.1"])
def test_device_on_a_vlan(connect):
    pair = connect(None)
    move_addresses_to_vlans(pair)
    for end in pair.ends:
        end.run(f"ip address add 198.51.100.{end.number + 1}/24 dev {end.netdev}")
        end.netdev = f"vlan{end.number}"
        end.add_device("softhca")
    pingpong(pair, "ibv_ud_pingpong -e -s 1000")
    rping(pair)
    assert "198.51.100" not in pair.server.run("ibv_devinfo -v").stdout


def test_link_local_peers(connect):
    pair = connect()
    for end in pair.ends:
        end.gid_index(ipv6=True)
    command = "ibv_rc_pingpong -d {device} -g 0 -e -c -n 20"
    for result in pair.run(command):
        assert "GID fe80::" in result.stdout and "20 iters in" in result.stdout
    _, client = pair.run("rping -s -a :: -C 3 -V", "rping -c -a fe80::ff:fe00:1%{netdev} -C 3 -V -v")
    assert client.stdout.count("ping data") == 3


def test_routed_peers(guest, connect):
    pair = connect(netem="")
    guest.run("ip link del bridge0; echo 1 >/proc/sys/net/ipv4/ip_forward", "switch")
    for end, other in (pair.ends, reversed(pair.ends)):
        guest.run(f"ip address add 192.0.2.254 peer {end.ipv4} dev port{end.number}", "switch")
        end.run(f"ip route add {other.ipv4} via 192.0.2.254")
    # rdma_cm would take the router's first ARP for a change in the client's own table.
    pair.client.run(f"ping -c 1 {pair.server.ipv4}")
    rping(pair)
    cases.run(pair, "transfers", "small_and_medium")


@pytest.mark.parametrize("ipv6", quick(1, [False, True]), ids=["ipv4", "ipv6"])
def test_two_qps_of_one_device_on_a_dummy_netdev(guest, ipv6):
    guest.run("ip link add dummy1 type dummy")
    end = Endpoint(guest, None, "dummy1", None, 0)
    end.bring_up(1500)
    end.add_device("softhca")
    pair = Pair(end, Endpoint(**vars(end)))
    cases.run(pair, "transfers", "small_and_medium", "large", ipv6=ipv6)
    rping(pair, ipv6)
    assert end.counters()["tid_connections"] > 0


def test_two_devices_in_one_namespace_need_only_neighbour_entries(guest):
    """The RDMA core insists on the peer's MAC address, and Linux ignores ARP from an address of its own."""
    guest.run("ip link add veth0 type veth peer name veth1")
    pair = Pair(*(Endpoint(guest, None, f"veth{number}", None, number) for number in (0, 1)))
    for end in pair.ends:
        end.bring_up(1500)
    for end, other in (pair.ends, reversed(pair.ends)):
        end.run(f"ip neighbour add {other.ipv4} lladdr {other.mac} dev {end.netdev}")
        end.add_device("softhca")
    cases.run(pair, "transfers", "small_and_medium")


def test_namespaces_with_the_same_addresses_stay_apart(guest, connect):
    first = connect()
    guest.run("ip netns add s2; ip netns add c2; ip link add veth0 netns s2 type veth peer name veth1 netns c2")

    class Twin(Endpoint):
        device = property(lambda self: f"twin{self.number}")

    second = Pair(Twin(guest, "s2", "veth0", None, 0), Twin(guest, "c2", "veth1", None, 1))
    for end in second.ends:
        end.bring_up(1500)
    for end in second.ends:
        end.add_device("softhca")

    for busy, idle in ((first, second), (second, first)):
        before = [end.counters()["rx_packets"] for end in idle.ends]
        pingpong(busy, "ibv_rc_pingpong -e")
        rping(busy)
        assert [end.counters()["rx_packets"] for end in idle.ends] == before


def test_the_port_follows_its_netdev(connect):
    pair = connect()
    end = pair.server
    watch = end.start(f"stdbuf -oL ibv_asyncwatch -d {end.device}")
    watch.wait_for("async event FD")
    assert port(end, "active_mtu") == "1024"
    end.run(f"ip link set {end.netdev} mtu 9000")
    assert port(end, "active_mtu") == "4096"

    pair.client.run(f"ip link set {pair.client.netdev} down")
    watch.wait_for("IBV_EVENT_PORT_ERR")
    assert port(end, "state") == "PORT_DOWN"
    pair.client.run(f"ip link set {pair.client.netdev} up")
    watch.wait_for("IBV_EVENT_PORT_ACTIVE")

    end.run(f"ip address add 198.51.100.9/24 dev {end.netdev}")
    end.wait_until("ibv_devinfo -v | grep -q 198.51.100.9")
    end.run(f"ip address del 198.51.100.9/24 dev {end.netdev}")
    end.wait_until("! ibv_devinfo -v | grep -q 198.51.100.9")
    end.run(f"ip link set {end.netdev} down; ip link set {end.netdev} name renamed")
    sysfs = f"/sys/class/infiniband/{end.device}"
    assert end.run(f"cat {sysfs}/parent; ls {sysfs}/device/net").stdout.split() == ["renamed", "renamed"]


def test_traffic_class_hop_limit_and_a_port_for_each_flow(connect):
    """The RDMA core replaces an application's hop limit with the route's."""
    pair = connect()
    pair.client.run("sysctl net.ipv4.ip_default_ttl=9")
    capture = pair.server.start(f"tcpdump -Z root -nvli {pair.server.netdev} "
                                f"udp dst port 4791 and src {pair.client.ipv4}")
    capture.wait_for("listening on")
    pair.run("ib_write_bw -d {device} -x {gid} -F -s 64 -n 5 -q 4 --tclass 104")
    capture.wait_for(r"(?s)(tos 0x6a,ECT\(0\), ttl 9.*?){4}")
    assert len(set(re.findall(rf"{pair.client.ipv4}\.(\d+) >", capture.so_far().stdout))) == 4


def test_ecn_marks_are_accepted_and_counted(connect):
    pair = connect(split=True)
    pair.client.run("nft 'add table ip mark_; add chain ip mark_ out { type filter hook output priority 0; };"
                    "add rule ip mark_ out udp dport 4791 ip ecn set ce'")
    rping(pair)
    counters = pair.server.counters()
    assert counters["np_ecn_marked_roce_packets"] > 0 == counters["rx_icrc_errors"]


@pytest.mark.parametrize("ipv6", quick(1, [False, True]), ids=["ipv4", "ipv6"])
def test_the_ecn_bits_of_a_traffic_class_reach_the_peer(connect, ipv6):
    pair = connect()
    command = "ib_send_bw -c UD -d {device} -x {gid} -F -s 64 -n 5 --tclass 107"
    pair.run(command, f"{command} {pair.server.ipv4}", ipv6=ipv6)
    assert pair.server.counters()["np_ecn_marked_roce_packets"] == 5


def test_a_qp_with_a_full_queue_does_not_hold_up_another(connect):
    """The first QP's packets wait in a class that hardly moves, until it has used all its allowance."""
    pair = connect()
    pair.client.run(f"""tc -batch - <<END
        qdisc add dev {pair.client.netdev} root handle 1: prio
        qdisc add dev {pair.client.netdev} parent 1:3 handle 3: tbf rate 8kbit burst 128k limit 64m
        filter add dev {pair.client.netdev} parent 1: protocol ip u32 match ip dsfield 0x20 0xfc flowid 1:3\nEND""")
    pair.start("ib_write_bw -c UC -d {device} -x {gid} -F -s 1048576 -n 64 --tclass 32 -p 18000")
    pair.client.wait_until(f"tc -s qdisc show dev {pair.client.netdev} parent 1:3 | grep -Eq 'backlog [34][0-9]{{6}}b'")
    pingpong(pair, "ibv_rc_pingpong -e")
