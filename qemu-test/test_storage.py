# SPDX-License-Identifier: GPL-2.0
"""The kernel's storage protocols move checked data on every format, also when a QP fails in mid-transfer."""

import re

import pytest

import rig.pair
from rig import LINK_TYPES, Guest, Machine, consumers, faults, nvme, volumes
from rig.selection import each_format, quick
from rig.volumes import nfs, ninep, rnbd, scsi, smb

RDMA_READ, LOCAL_INV, REG_MR = 4, 7, 32


def survives_a_qp_failure(volume):
    volume.write_and_verify()
    with faults.one_qp_failure(volume.pair.client, nth=40):
        volume.write_and_verify()


def one_writer_survives_a_qp_failure(volume, failing_end):
    volume.write_and_verify()
    with faults.one_qp_failure(failing_end, nth=20):
        volume.pair.client.run(f"head -c 3M /dev/urandom >/run/written\n"
                               f"dd if=/run/written of={volume.path} bs=96k oflag=direct conv=notrunc\n"
                               f"cmp -n 3M /run/written {volumes.BACKING}")


def attach_nvme(pair):
    volumes.make_backing(pair.server.guest)
    return volumes.Volume(pair, nvme.attach(pair, volumes.BACKING, "--nr-io-queues=2 --reconnect-delay=1"))


def test_iser_moves_data(connect):
    scsi.attach_iser(connect(one_namespace=True)).write_and_verify()


@pytest.mark.kernels("6.12", full=["6.1"])
@each_format("softhca-mlx5")
@pytest.mark.parametrize("attach", quick(1, [scsi.attach_srp, scsi.attach_iser, attach_nvme, nfs.attach]),
                         ids=["srp", "iser", "nvme", "nfs"])
def test_volume_reconnects(connect, attach, link_type):
    survives_a_qp_failure(attach(connect(link_type, one_namespace=True)))


@each_format("softhca-t4")
def test_nvme_target_with_an_srq_reconnects(guest, connect, link_type):
    """On irdma, which has no SRQs, the target must do without."""
    pair = connect(link_type, one_namespace=True)
    consumers.load_with(guest, "nvmet_rdma", "use_srq=1")
    volume = attach_nvme(pair)
    srqs = guest.run(f"rdma resource show srq dev {pair.server.device}").stdout
    assert bool(srqs) == (link_type != "softhca-irdma")
    survives_a_qp_failure(volume)


@each_format("softhca-irdma")
@pytest.mark.parametrize("attach, module, parameter", quick(1, [
    (attach_nvme, "nvme_rdma", "register_always=0"), (scsi.attach_iser, "ib_iser", "always_register=0"),
    (scsi.attach_srp, "ib_srp", "register_always=0")]), ids=["nvme", "iser", "srp"])
def test_initiator_offers_its_dma_region(guest, connect, attach, module, parameter, link_type):
    pair = connect(link_type, one_namespace=True)
    consumers.load_with(guest, module, parameter)
    attach(pair).write_and_verify()
    assert "unsafe_global_rkey" in guest.run(f"rdma resource show pd dev {pair.client.device}").stdout


@pytest.mark.kernels("debug")
@each_format("softhca")
def test_rnbd_fails_over(connect, link_type):
    """On a preemptible kernel, one writer's search for a path can hide the last good one from another."""
    pair = connect(link_type, one_namespace=True)
    one_writer_survives_a_qp_failure(rnbd.attach(pair), pair.client)


@pytest.mark.kernels("debug")
@each_format("softhca-mlx5")
def test_smb_direct_reconnects(connect, link_type):
    """Linux's client never wakes a writer whose own SEND has failed, so none may be under way."""
    pair = connect(link_type, one_namespace=True)
    one_writer_survives_a_qp_failure(smb.attach(pair), pair.server)
    counters = pair.client.counters()
    assert counters["rx_read_requests"] > 0 and counters["rx_write_requests"] > 0


@pytest.mark.kernels("6.12", full=["6.1"])
@each_format("softhca")
def test_9p_mounts_again(kernel, link_type):
    """9p does not reconnect. It also leaks the buffers of flushed receives, and warns of that when it is unmounted.

    So the failed mount stays, beneath the new one, in a guest that no other test will use.
    """
    with Guest(Machine(kernel)) as guest:
        pair = rig.pair.connect(guest, link_type, one_namespace=True)
        volume = ninep.attach(pair)
        volume.write_and_verify()
        guest.run(f"umount {volumes.IMPORT}")

        ninep.mount(pair)
        with faults.one_qp_failure(pair.client, nth=40):
            doomed = guest.start(volume.script)
            guest.wait_until(f"grep -q 'struck 1' {faults.path(pair.client)}")
        doomed.stop()
        ninep.mount(pair)
        volume.write_and_verify()
        guest.check()


def opcodes_posted(end, command):
    trace = end.guest.run(f"""
        cd /sys/kernel/tracing
        echo >trace
        echo 1 >events/softhca/softhca_post/enable
        {command}
        echo 0 >events/softhca/softhca_post/enable
        cat trace
    """).stdout
    return [int(opcode) for opcode in re.findall(rf"{end.device} qpn=\d+ opcode=(\d+)", trace)]


@pytest.mark.parametrize("link_type", quick(1, LINK_TYPES))
def test_nvme_leaves_invalidation_to_the_target(connect, link_type):
    pair = connect(link_type, one_namespace=True)
    disk = attach_nvme(pair).path
    posted = opcodes_posted(pair.client, f"dd if={disk} of=/dev/null iflag=direct bs=8k count=200")
    assert (posted.count(REG_MR), posted.count(LOCAL_INV)) == (200, 0)


def test_nvme_target_fetches_a_large_write_with_one_read_on_t4(connect):
    """T4 takes one SGE in a READ. One READ for each page would overflow the byte in which nvmet counts them."""
    pair = connect("softhca-t4", one_namespace=True)
    disk = attach_nvme(pair).path
    posted = opcodes_posted(pair.server, f"fio --name=large --filename={disk} --direct=1 --rw=write --bs=1M --size=4M "
                                         "--verify=crc32c --verify_state_save=0")
    assert posted.count(RDMA_READ) == 4


def test_iser_logs_out_after_its_devices_have_gone(guest, connect):
    """The SCSI host outlives the device and the module, and so must not hang beneath either in sysfs."""
    scsi.attach_iser(connect(one_namespace=True)).write_and_verify()
    guest.run("rmmod softhca")
    assert "iser" in guest.run("iscsiadm --mode session").stdout


@pytest.mark.parametrize("attach, link_type, on", quick(1, [
    (attach_nvme, "softhca-t4", "6.12"), (scsi.attach_iser, "softhca-t4", "6.12"),
    (scsi.attach_srp, "softhca-irdma", "6.12"), (nfs.attach, "softhca", "6.12"),
    (rnbd.attach, "softhca-irdma", "debug"), (smb.attach, "softhca", "debug"),
]), ids=["nvme", "iser", "srp", "nfs", "rnbd", "smb"])
def test_devices_can_go_in_mid_transfer(attach, link_type, on):
    """What is stranded then waits for its server for ever, so no other test can use the guest."""
    with Guest(Machine(on)) as guest:
        pair = rig.pair.connect(guest, link_type, one_namespace=True)
        copying = guest.start(f"while :; do {attach(pair).script} echo verified; done")
        copying.wait_for("verified")
        guest.run(f"rdma link del {pair.client.device}; rdma link del {pair.server.device}; rmmod softhca")
        guest.check()
