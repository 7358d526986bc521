# SPDX-License-Identifier: GPL-2.0
"""The time that a process's QPs take is charged to its cgroup, and leaves other tasks their share."""

import pytest

from rig import LINK_TYPES, cases

GROUP = "/sys/fs/cgroup/hog"
# `ip netns exec` mounts a sysfs of its own.
IN_GROUP = f"mount -t cgroup2 none /sys/fs/cgroup; echo $$ >{GROUP}/cgroup.procs;"

# Spins on each CPU for two seconds, and prints the share of that time which the guest's scheduler gave it.
# The tasks of one session would have only one share between them.
SHARES = """
for cpu in 0 1; do
    setsid -w taskset -c $cpu bash -c 'TIMEFORMAT=%P; end=$((${EPOCHREALTIME/./} + 2000000))
                                       time while ((${EPOCHREALTIME/./} < end)); do :; done' 2>&1 &
done
wait
"""


def make_group(guest, controller):
    """An earlier test's containers may have left the controller in use, and it then stays."""
    control = "/sys/fs/cgroup/cgroup.subtree_control"
    if controller not in guest.run(f"cat {control}").stdout.split():
        guest.run(f"echo +{controller} >{control}")
        guest.defer(f"echo -{controller} >{control}")
    guest.run(f"mkdir {GROUP}")
    guest.defer(f"until rmdir {GROUP}; do sleep 0.1; done")


def start_hog(pair, prefix=IN_GROUP):
    hog = cases.start(pair, "cpu_hog", "posts_long_writes_and_sleeps", prefix=prefix)
    hog.wait_for("ready")
    return hog


def shares_beside(pair):
    """The percentage of each CPU that an ordinary task gets, while the hog's traffic goes on."""
    before = pair.client.counters()["tx_packets"]
    shares = [float(share) for share in pair.server.guest.run(SHARES).stdout.split()]
    print("shares:", shares)
    assert len(shares) == 2 and pair.client.counters()["tx_packets"] > before + 100
    return shares


def seconds_charged(guest):
    return int(guest.run(f"grep usage_usec {GROUP}/cpu.stat").stdout.split()[1]) / 1e6


def threads_in(guest):
    """The cgroup and the nice value of each thread that works for a process."""
    listing = guest.run("ps -eo comm=,nice=,cgroup:40= | awk '/^softhca.u/ { print $3, $2 }'").stdout
    return {(cgroup, int(nice)) for cgroup, nice in map(str.split, listing.splitlines())}


def set_frozen(guest, frozen):
    guest.run(f"echo {frozen} >{GROUP}/cgroup.freeze")
    guest.wait_until(f"grep -q 'frozen {frozen}' {GROUP}/cgroup.events")


@pytest.mark.parametrize("link_type", LINK_TYPES)
def test_neighbours_keep_a_third(connect, link_type):
    pair = connect(link_type)
    start_hog(pair, prefix="")
    assert min(shares_beside(pair)) > 33


@pytest.mark.kernels("6.12", full=["6.1", "debug"])
def test_cpu_max_limits_the_drivers_work(guest, connect):
    make_group(guest, "cpu")
    pair = connect()
    start_hog(pair)
    guest.run(f"echo 5000 100000 >{GROUP}/cpu.max")
    before = seconds_charged(guest)
    assert sum(shares_beside(pair)) / 2 > 70
    assert seconds_charged(guest) - before > 0.05
    guest.run(f"echo max >{GROUP}/cpu.max")  # Or it would take long to exit.


def test_the_threads_keep_to_the_cpuset(guest, connect):
    make_group(guest, "cpuset")
    guest.run(f"echo 1 >{GROUP}/cpuset.cpus")
    pair = connect()
    start_hog(pair)
    shares_beside(pair)
    assert guest.run("ps -eo comm=,psr= | awk '/^softhca.u/ { print $2 }'").stdout.split() == ["1"]


@pytest.mark.kernels("6.12", "debug")
def test_the_cgroup_can_be_frozen_and_removed(guest, connect):
    make_group(guest, "cpu")
    pair = connect()
    start_hog(pair).stop()
    guest.wait_until(f"grep -q 'populated 0' {GROUP}/cgroup.events")
    start_hog(pair)
    set_frozen(guest, 1)
    set_frozen(guest, 0)


@pytest.mark.kernels("6.12", "debug", full=["6.1", "backports"])
def test_the_work_is_charged_again_after_a_thaw(guest, connect):
    make_group(guest, "cpu")
    start_hog(connect())
    for _ in range(2):
        set_frozen(guest, 1)
        set_frozen(guest, 0)
        guest.wait_until("! ps -eo comm=,cgroup:40= | grep '^softhca.u' | grep -qv /hog", timeout=10)
        before = seconds_charged(guest)
        guest.run("sleep 1")
        assert seconds_charged(guest) - before > 0.3


@pytest.mark.kernels("6.12", "debug")
def test_work_that_no_cgroup_pays_for_gets_only_spare_time(guest, connect):
    make_group(guest, "cpu")
    pair = connect()
    hog = start_hog(pair)
    set_frozen(guest, 1)
    assert min(shares_beside(pair)) > 70
    assert threads_in(guest) == {("-", 19)}
    # The cgroup can go while the threads are away from it.
    guest.run(f"for pid in $(cat {GROUP}/cgroup.procs); do echo $pid >/sys/fs/cgroup/cgroup.procs; done")
    guest.run(f"echo 0 >{GROUP}/cgroup.freeze; rmdir {GROUP}; mkdir {GROUP}; sleep 2")
    assert hog.running and threads_in(guest) == {("-", 19)}
