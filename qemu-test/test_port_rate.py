# SPDX-License-Identifier: GPL-2.0
"""The port's rate follows its netdev's speed."""

import pytest

RATE = "cut -d' ' -f1 /sys/class/infiniband/hca0/ports/1/rate"
pytestmark = pytest.mark.kernels("6.12", full=["6.1", "backports"])


def test_the_rate_follows_ethtool(guest):
    guest.load()
    guest.run("modprobe tun; ip tuntap add tap0 mode tap; ip link set tap0 up\n"
              "rdma link add hca0 type softhca netdev tap0")
    speeds = (1, 5, 10, 20, 25, 40, 50, 56, 70, 100, 200, 400, 800)
    rates = guest.run("\n".join(f"ethtool -s tap0 speed {speed}000 duplex full; {RATE}" for speed in speeds))
    assert rates.stdout.split() == "2.5 5 10 20 25 40 50 56 80 100 200 400 800".split()


def test_the_rate_follows_a_bond(guest):
    guest.load()
    guest.run("modprobe bonding max_bonds=0; ip link add bond0 up type bond mode balance-xor miimon 100\n"
              "rdma link add hca0 type softhca netdev bond0")
    for count in (1, 2, 3, 4):
        guest.run(f"ip link add far{count} up type veth peer name leg{count}; ip link set leg{count} master bond0")
        guest.wait_until(f"[ $({RATE}) = {10 * count} ]", timeout=5)
    guest.run("ip link del far4")
    guest.wait_until(f"[ $({RATE}) = 30 ]", timeout=5)
