# SPDX-License-Identifier: GPL-2.0
"""This code talks to every earlier wire version, built from its own commit and run in a guest of its own."""

import socket

import pytest

from rig import Machine, artifacts, pair as pairs

KERNEL = "6.1"  # The first release needs g++ 12, which is this kernel's compiler on any host.
RELEASES = ["601cdb8"]


def build(commit):
    kernel = artifacts.kernel(KERNEL)
    tree = artifacts.BUILD_DIR / f"release-{commit}-{kernel.directory.name}"
    if not (tree / "softhca.ko").exists():
        tree.mkdir(parents=True, exist_ok=True)
        artifacts.on_host("git", "-C", artifacts.ROOT, "archive", "-o", tree / "source.tar", commit)
        artifacts.on_host("tar", "-C", tree, "-xf", tree / "source.tar")
        artifacts.in_root(kernel.toolchain, "make", "-j2", "-C", kernel.directory / "build", f"M={tree}",
                          "CONFIG_DEBUG_INFO_BTF_MODULES=", "modules")
    artifacts.on_host("objcopy", "--strip-debug", tree / "softhca.ko", artifacts.scratch() / f"{commit}.ko")
    return artifacts.Module.at(artifacts.scratch() / f"{commit}.ko")


@pytest.mark.full
@pytest.mark.parametrize("commit", RELEASES)
def test_both_directions_with_and_without_loss(boot, program, commit):
    released = build(commit)
    one, other = socket.socketpair()
    with one, other:
        old, new = boot(Machine(KERNEL), one), boot(Machine(KERNEL), other)
    old.run(f"modprobe -a ib_core {' '.join(released.dependencies)}; insmod {released.path}")
    pair = pairs.connect_guests(old, new, "softhca", "softhca")
    assert "tx_sacks" not in pair.server.counters()

    for loss in (0, 2):
        pair.set_loss(loss)
        pair.run(f"{program('across')} {{device}} {{gid}}", timeout=180)
        for end in pair.ends:
            counters = end.counters()
            assert counters["rx_drop_malformed"] == 0
            uses_tid = counters["tid_write_requests"] > 0 and counters["tid_read_requests"] > 0
            if end is pair.server or loss:
                assert uses_tid, counters
            elif uses_tid:  # Today's module turns to TID RDMA after a retry, which a busy host can also bring about.
                assert counters["retransmitted_packets"] + counters["local_ack_timeout_err"] > 0, counters
    assert pair.lost() > 0
    assert pair.client.counters()["tx_sacks"] == 0
