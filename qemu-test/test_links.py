# SPDX-License-Identifier: GPL-2.0
"""Adding and removing devices: what is refused and why, and that removal leaves nothing behind."""

import errno
import os

import pytest

from rig import perftest

DUMMY = "ip link add dummy1 up type dummy"
ADD = "rdma link add hca0 type softhca netdev dummy1"


def devices(guest):
    return guest.run("ls /sys/class/infiniband").stdout.split()


def holds_roce_port(guest, namespace=None):
    return ":4791" in guest.run("ss -Hlun", namespace).stdout


def assert_refused(guest, command, error, cause):
    devices_before, log_before = devices(guest), guest.log()
    result = guest.run(command, check=False)
    assert result.status != 0
    assert os.strerror(error) in result.stderr
    [line] = [line for line in guest.log().removeprefix(log_before).splitlines() if "softhca" in line]
    assert cause in line
    assert devices(guest) == devices_before


@pytest.mark.kernels("6.12", full=["6.1"])
def test_taken_udp_port_is_refused(guest):
    """An older rxe takes the port as it loads, and a newer one with its first device."""
    guest.load()
    guest.run(f"{DUMMY}; modprobe rdma_rxe; ip link add dummy2 up type dummy")
    guest.run("rdma link add rxe0 type rxe netdev dummy2")
    assert_refused(guest, ADD, errno.EADDRINUSE, "4791")

    guest.run(f"rdma link del rxe0; rmmod rdma_rxe; {ADD}")
    assert devices(guest) == ["hca0"]


def test_second_device_on_a_netdev_is_refused(guest):
    guest.load()
    guest.run(f"{DUMMY}; {ADD}")
    assert_refused(guest, "rdma link add hca1 type softhca netdev dummy1", errno.EEXIST, "already")


@pytest.mark.kernels("6.12", "debug", full=["6.1"])
def test_device_goes_with_its_namespace(guest):
    guest.load()
    guest.run("ip netns add passing")
    guest.run(f"{DUMMY}; {ADD}", "passing")
    assert devices(guest) == ["hca0"]
    assert holds_roce_port(guest, "passing")
    assert not holds_roce_port(guest)

    guest.run("ip netns del passing")
    guest.wait_until("[ ! -e /sys/class/infiniband/hca0 ]")
    guest.wait_until("rmmod softhca")


def test_device_goes_with_its_netdev(guest):
    guest.load()
    guest.run(f"{DUMMY}; {ADD}; ip link del dummy1")
    guest.wait_until("[ ! -e /sys/class/infiniband/hca0 ]")
    assert devices(guest) == []


@pytest.mark.kernels("6.12", full=["6.1"])
def test_link_del_and_rmmod_undo_everything(guest, connect):
    pair = connect()
    perftest.run(pair, "ib_write_bw", "-n 10")
    for end in pair.ends:
        assert holds_roce_port(guest, end.namespace)
        end.run(f"rdma link del {end.device}")
        assert not holds_roce_port(guest, end.namespace)
    assert devices(guest) == []

    guest.run("rmmod softhca")
    assert "softhca" not in guest.run("cat /proc/modules /proc/slabinfo; ls /sys/kernel/debug").stdout

    for end in pair.ends:
        end.add_device("softhca")
    perftest.run(pair, "ib_write_bw", "-n 10")
