# SPDX-License-Identifier: GPL-2.0
"""This code and release 0.1.0, in a guest each, take each other for foreign and speak standard RoCEv2."""

import socket

import pytest

from rig import Machine, artifacts, pair as pairs

KERNEL = "6.1"
RELEASES = ["ef3417d"]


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
    assert old.run("cat /sys/module/softhca/version").stdout != new.run("cat /sys/module/softhca/version").stdout

    for loss in (0, 2):
        pair.set_loss(loss)
        pair.run(f"{program('across')} {{device}} {{gid}}", timeout=180)
    assert pair.lost() > 0
    for counters in (end.counters() for end in pair.ends):
        assert counters["retransmitted_packets"] > 0 == counters["rx_drop_malformed"]
        assert not any(counters[name] for name in ("tid_connections", "tid_tx_packets", "tx_sacks", "tx_probes"))
