# SPDX-License-Identifier: GPL-2.0
"""The recipes of docs/containers.md under podman, and what a process in one namespace can reach of another."""

import errno
import os
import re
from dataclasses import replace

import pytest

from rig import CommandFailed, Pair, artifacts, topologies
from rig.lab import MEETINGS, Lab, Side, Topology, Traffic
from rig.selection import quick

# The image is empty but for these, which the guest lends it.
LENT = ["/usr", "/etc/libibverbs.d", MEETINGS]


@pytest.fixture
def lab(guest):
    return Lab(guest)


def follow_the_manual(guest, heading):
    section = (artifacts.ROOT / "docs/containers.md").read_text().split(f"\n## {heading}\n")[1]
    commands = re.search(r"```sh\n(.*?)```", section, re.DOTALL)[1].replace("IMAGE", "localhost/image")
    # Whatever a command leaves in the background ends with it, so this one stays.
    guest.start(f'sudo() {{ "$@"; }}\n{commands}echo followed; exec sleep inf').wait_for("^followed", timeout=180)


def make_exclusive(guest):
    """Deleted namespaces take a moment to go, and until then the mode cannot change."""
    guest.wait_until("rdma system set netns exclusive && rdma system set netns shared")
    guest.defer("ip -all netns del; until rdma system set netns shared; do sleep 0.1; done")
    follow_the_manual(guest, "Exclusive mode")


def devices(guest, namespace=None):
    return guest.run("ls /sys/class/infiniband", namespace).stdout.split()


def prepare_podman(guest):
    volumes = [f"{path}:{path}" for path in (*LENT, artifacts.scratch())]
    guest.run(f"""
        for place in /etc/containers /var/lib/containers; do mkdir -p $place; mount -t tmpfs podman $place; done
        cd /etc/containers
        echo '{{"default": [{{"type": "insecureAcceptAnything"}}]}}' >policy.json
        printf '%s\\n' [containers] "volumes = {volumes}" 'log_driver = "none"' \\
            [network] 'network_backend = "netavark"' \\
            [engine] 'runtime = "crun"' 'cgroup_manager = "cgroupfs"' 'events_logger = "none"' >containers.conf
        mkdir root; ln -s usr/bin usr/lib usr/lib64 root; tar -C root -cf image.tar .""")
    guest.defer("podman rm --all --force --time 0; umount --lazy /etc/containers /var/lib/containers")
    guest.run("podman import --change 'CMD [\"/bin/sleep\", \"inf\"]' /etc/containers/image.tar localhost/image",
              timeout=180)


class Container(Side):
    def start(self, command):
        return self.guest.start(f"exec podman exec app /bin/sh -c '{command}'")


@pytest.mark.parametrize("exclusive, recipe, device", quick(1, [
    (False, "The host's device", "hca0"), (False, "A device of its own", "app0"),
    (True, "A device of its own", "app0")]), ids=["hosts", "own", "own-exclusive"])
def test_podman_follows_the_manual(guest, lab, exclusive, recipe, device):
    if exclusive:
        make_exclusive(guest)
    lab.namespaces("client")
    lab.cable(None, "eth0", "client", "veth1")
    guest.defer("ip link del eth0")
    lab.ip("client", "address add 192.0.2.20/24 dev veth1")
    lab.device("peer", "client", "veth1")
    prepare_podman(guest)
    for heading in ("The network", recipe):
        follow_the_manual(guest, heading)

    guest.run("ip netns attach app $(podman inspect -f '{{.State.Pid}}' app)")
    topology = Topology(Container(guest, "app", "eth0", lab.link_type, 0, device, ("192.0.2.10",)),
                        Side(guest, "client", "veth1", lab.link_type, 1, "peer", ("192.0.2.20",)))
    Traffic(topology).round()
    assert topology.signs_of_loss() == {}
    assert (device in devices(guest)) != exclusive

    guest.run("ip netns del app; podman rm --force --time 0 app")
    if device == "app0":
        guest.wait_until("[ ! -e /sys/kernel/debug/softhca/app0 ]")
    else:
        guest.wait_until("! ibv_devinfo -v -d hca0 | grep -q 192.0.2.10")


@pytest.mark.kernels("6.12", full=["6.1", "debug"])
def test_an_exclusive_device_is_only_in_its_namespace(guest, lab):
    make_exclusive(guest)
    topology = topologies.veth(lab).without("rc", "uc")
    Traffic(topology).round()
    assert [devices(guest, namespace) for namespace in (None, "server", "client")] == [[], ["hca0"], ["hca1"]]
    [node] = topology.server.run("ls /sys/class/infiniband_verbs | grep uverbs").stdout.split()[:1]
    assert os.strerror(errno.EPERM) in guest.run(f"cat /dev/infiniband/{node}", check=False).stderr

    guest.run("ip netns del server")
    guest.wait_until("[ ! -e /sys/kernel/debug/softhca/hca0 ] && [ ! -e /sys/class/infiniband/hca0 ]")


def test_the_hosts_exclusive_device_moves_into_a_pod(guest, lab):
    make_exclusive(guest)
    topology = topologies.pod_on_the_hosts_device(lab).without("uc")
    assert devices(guest, "pod") == []
    guest.run("rdma dev set hca0 netns pod")
    Traffic(topology).round()
    assert devices(guest) == []


def count_roce(guest, namespace, verdict):
    guest.run("nft 'add table inet wall; " + "".join(
        f"add chain inet wall {hook} {{ type filter hook {hook} priority 0; }}; "
        f"add rule inet wall {hook} udp dport 4791 counter {verdict}; " for hook in ("input", "output")) + "'",
        namespace)
    return lambda: list(map(int, re.findall(r"packets (\d+)", guest.run("nft list ruleset", namespace).stdout)))


def test_a_pod_has_its_own_firewall_and_not_the_hosts(guest, lab):
    topology = topologies.pod_on_the_hosts_device(lab)
    on_host, in_pod = count_roce(guest, None, "drop"), count_roce(guest, "pod", "accept")
    Traffic(topology).round()
    assert topology.signs_of_loss() == {}
    assert on_host() == [0, 0]
    assert min(in_pod()) > 200


@pytest.mark.parametrize("namespace, step", quick(1, [("other", "rc"), ("other", "ud"), (None, "rc")]))
def test_a_pods_address_is_refused_to_others(lab, namespace, step):
    topology = topologies.two_pods_on_the_hosts_device(lab)
    with pytest.raises(CommandFailed, match=os.strerror(errno.EADDRNOTAVAIL)):
        Traffic(Topology(replace(topology.server, namespace=namespace), topology.client, (step,))).round()


def test_any_namespace_may_use_the_addresses_of_the_devices_own(lab):
    topology = topologies.veth(lab).without("uc", "cm")
    lab.namespaces("stranger")
    Traffic(replace(topology, server=replace(topology.server, namespace="stranger"))).round()


def test_a_datagram_for_one_pod_does_not_reach_a_qp_of_another(lab):
    """The server is in one pod, and gives its client the GID of the other, where the client itself is."""
    topology = topologies.two_pods_on_the_hosts_device(lab)
    server, client = topology.sides
    client.wait_for_gids()
    index = re.search(rf"GID\[ *(\d+)\]:\s+::ffff:{client.addresses[0]}", client.run("ibv_devinfo -v").stdout)[1]
    command = f"ib_send_bw -c UD -d hca0 -x {index} -F -s 64 -n 5"
    Pair(server, client).start(command, f"{command} {server.addresses[0]}")
    lab.guest.wait_until("grep -qx 5 /sys/class/infiniband/hca0/ports/1/hw_counters/rx_drop_wrong_peer")


@pytest.mark.kernels("6.12", full=["debug"])
def test_the_hosts_device_outlasts_a_busy_pod(guest, lab):
    """Its packets are being delayed and its groups are joined when its netdev is deleted."""
    topology = topologies.pod_on_the_hosts_device(lab).without("uc", "cm")
    traffic = Traffic(topology, lasting=True)
    traffic.round()
    guest.run("echo delay us=10000000 >/sys/kernel/debug/softhca/hca0/faults")
    traffic.begin_again()
    guest.wait_until("! grep -qx 0 /sys/class/infiniband/hca0/ports/1/hw_counters/injected_faults")

    lab.ip("pod", "link del net1")
    assert ":4791" not in guest.run("ss -Hlun", "pod").stdout
    for process in traffic.processes:
        process.stop()
    guest.run("ip netns del pod; echo clear >/sys/kernel/debug/softhca/hca0/faults")
    Traffic(Topology(lab.side(2, None, "veth0", "hca0"), topology.client, ("ud", "multicast", "cm"))).round()
