# SPDX-License-Identifier: GPL-2.0
"""Races and failures under KASAN, lockdep and kmemleak. Each has a short form, and a long one for `make stress`."""

import re
import shlex

import pytest

from rig import LINK_TYPES, artifacts, cases

pytestmark = [pytest.mark.kernels("debug"), pytest.mark.machine(kernel_arguments="kmemleak=on")]


def amounts(short, long):
    """The short form is one format's rounds. The long form shares its rounds among the formats."""
    return pytest.mark.parametrize("link_type, rounds", [
        short,
        *(pytest.param(link_type, -(-long // len(LINK_TYPES)), marks=pytest.mark.stress) for link_type in LINK_TYPES)])


def objects(guest):
    return guest.run("cat /sys/kernel/debug/softhca/*/objects").stdout


def assert_no_leak(guest):
    """kmemleak reports an object once two scans agree on it.

    A short form leaves this to a later test in its guest. A long one cannot, since its run may be resumed in another.
    """
    report = guest.run("rmmod softhca; cd /sys/kernel/debug; echo scan >kmemleak; sleep 5; echo scan >kmemleak;"
                       "cat kmemleak", timeout=300).stdout
    assert report == ""


def abuse(guest, pair, rounds, *names):
    before = objects(guest)
    cases.run(pair, "abuse", *names, prefix=f"ROUNDS={rounds}", timeout=240 + 10 * rounds)
    guest.wait_until(f"[ \"$(cat /sys/kernel/debug/softhca/*/objects)\" = '{before.strip()}' ]")


@amounts(("softhca-t4", 2), 200)
def test_kills(guest, connect, link_type, rounds):
    abuse(guest, connect(link_type), rounds, "killed_in_mid_transfer")
    if rounds > 2:
        assert_no_leak(guest)


@amounts(("softhca-irdma", 1), 60)
def test_races_and_scribbling(guest, connect, link_type, rounds):
    abuse(guest, connect(link_type), rounds, "destroy_races_with_traffic", "no_byte_is_touched_after_deregistration",
          "rings_are_scribbled_on")
    if rounds > 1:
        assert_no_leak(guest)


def test_new_rings_hold_nothing_old(guest, connect):
    abuse(guest, connect(), 8, "new_rings_hold_nothing_old")


def let_allocations_fail(guest):
    guest.run("cd /sys/kernel/debug; for kind in failslab fail_page_alloc; do echo 0 >$kind/verbose;"
              "echo N >$kind/ignore-gfp-wait; done; echo 0 >fail_page_alloc/min-order; echo 0 >fail_usercopy/verbose")


@pytest.mark.stress
def test_adding_a_device_may_fail(guest):
    guest.load()
    guest.run("ip link add dummy1 up type dummy")
    let_allocations_fail(guest)
    output = guest.run(f"/usr/bin/python3 {artifacts.ROOT}/qemu-test/programs/failing_link_add.py softhca dummy1 250",
                       timeout=300).stdout
    assert int(re.search(r"refusals=(\d+)", output)[1]) > 30
    assert guest.run("ls /sys/kernel/debug/softhca; ss -Hlun; ls -d /sys/devices/softhca.* || true").stdout == ""
    guest.run("ip link del dummy1")
    assert_no_leak(guest)


@pytest.mark.parametrize("link_type, case", [
    ("softhca-mlx5", "allocations_for_a_qp_may_fail"),
    pytest.param("softhca", "allocations_for_a_qp_may_fail", marks=pytest.mark.full),
    *(pytest.param(link_type, "every_allocation_may_fail", marks=pytest.mark.stress) for link_type in LINK_TYPES)])
def test_allocations_may_fail(guest, connect, link_type, case):
    let_allocations_fail(guest)
    abuse(guest, connect(link_type), 1, case)
    if case == "every_allocation_may_fail":
        assert_no_leak(guest)


def cycle(pair, rounds, removal):
    """`removal` runs under traffic. It may print commands for `rdma`, and names the devices to add in $missing.

    One program does all the rounds, because starting one takes seconds on this kernel.
    """
    netdevs = "; ".join(f"{end.device}={end.netdev}" for end in pair.ends)
    gids = " ".join(f"/sys/class/infiniband/{end.device}/ports/1/gids/{end.gid_index()}" for end in pair.ends)
    script = f"""
        set -e; {netdevs}; type={pair.server.link_type}
        {{ {removal}
           for end in $missing; do eval echo link add $end type $type netdev \\$$end; done; }} >/run/commands
        rdma -b /run/commands
        for gid in {gids}; do until read address <$gid && [ -z "${{address##*:ffff:*}}" ]; do :; done 2>&-; done
    """
    cases.run(pair, "abuse", "devices_come_and_go", prefix=f"ROUNDS={rounds} CYCLE={shlex.quote(script)}",
              timeout=120 + 20 * rounds)


@amounts(("softhca-t4", 1), 200)
def test_links_come_and_go_under_traffic(guest, connect, link_type, rounds):
    cycle(connect(link_type, one_namespace=True), rounds, "missing=hca$((ROUND % 2)); echo link del $missing")
    if rounds > 1:
        assert_no_leak(guest)


@amounts(("softhca", 10), 2000)
def test_rdma_cm_connections(guest, connect, link_type, rounds):
    pair = connect(link_type)
    before = objects(guest)
    for done in range(0, rounds, 50):
        count = min(50, rounds - done)
        for result in pair.run(f"ucmatose -b {{address}} -c {count} -C 1", f"ucmatose -s {{peer}} -c {count} -C 1"):
            assert "return status 0" in result.stdout
    guest.wait_until(f"[ \"$(cat /sys/kernel/debug/softhca/*/objects)\" = '{before.strip()}' ]")
    if rounds > 10:
        assert_no_leak(guest)


@pytest.mark.parametrize("rounds", [1, pytest.param(50, marks=pytest.mark.stress)])
def test_module_reloads(guest, connect, rounds):
    """The formats take turns. A mapped irdma doorbell keeps the module busy until its process has gone."""
    cycle(connect(one_namespace=True, all_providers=True), rounds, f"""
        set -- {' '.join(LINK_TYPES)}; shift $(((ROUND + 1) % $#)); type=$1; missing='hca0 hca1'
        until rmmod softhca; do kill -KILL $CHILD; done
        insmod {artifacts.module(guest.machine.kernel).path}""")
    assert_no_leak(guest)
