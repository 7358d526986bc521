# SPDX-License-Identifier: GPL-2.0
"""Page faults that never resolve hold up nobody else, and no teardown."""

import pytest

from rig import cases

PROGRAM = "paging_stuck"
BOTH_KERNELS = pytest.mark.kernels("6.12", "debug", full=["6.1", "backports"])
# `ip netns exec` mounts a sysfs of its own.
WITH_DEBUGFS = "mount -t debugfs none /sys/kernel/debug;"


def start(pair, case):
    started = cases.start(pair, PROGRAM, case, prefix=WITH_DEBUGFS)
    started.wait_for("ready")
    return started


@pytest.mark.kernels("6.12", full=["6.1", "backports", "debug"])
def test_other_processes_have_workers_of_their_own(connect, kernel):
    qps = 60 if kernel == "debug" else 1500
    print(cases.run(connect(), PROGRAM, "faults_of_other_processes_are_prompt", prefix=f"QPS={qps}"))


@pytest.mark.parametrize("kernel, link_type", [("6.12", "softhca"), ("6.12", "softhca-t4"), ("6.12", "softhca-irdma"),
                                               ("debug", "softhca-mlx5")])
def test_a_killed_process_loses_its_qps(connect, link_type):
    cases.run(connect(link_type), PROGRAM, "a_killed_process_loses_its_qps", prefix=WITH_DEBUGFS)


@BOTH_KERNELS
def test_interrupted_jobs_go_on(connect):
    cases.run(connect(), PROGRAM, "faults_of_one_process_take_turns", "a_slow_prefetch_finishes")


def test_faults_have_the_registrants_credentials(guest, connect):
    guest.run("modprobe fuse")
    cases.run(connect(), PROGRAM, "faults_have_the_registrants_credentials")


@BOTH_KERNELS
def test_a_silent_fuse_daemon_keeps_only_the_module(guest, connect):
    guest.run("modprobe fuse")
    daemon = start(connect(), "outlives_a_client_of_its_file")
    guest.run("rdma link del hca0; rdma link del hca1", timeout=10)
    assert "in use" in guest.run("rmmod softhca", timeout=10, check=False).stderr
    daemon.stop()
    guest.wait_until("rmmod softhca")


@BOTH_KERNELS
def test_advice_that_waits_delays_no_removal_and_no_namespace(guest, connect):
    """The RDMA core cleans up no namespace while any device's removal waits."""
    pair = connect()
    advising = start(pair, "waits_for_advice_until_the_device_goes")
    pair.server.run(f"ip link del {pair.server.netdev}", timeout=10)
    for name in ("first", "second"):
        guest.run(f"ip netns add {name}; ip link add {name} type veth peer name end netns {name}; ip netns del {name}")
        guest.wait_until(f"[ ! -d /sys/class/net/{name} ]", timeout=10)
    cases.finish(advising)
