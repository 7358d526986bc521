# SPDX-License-Identifier: GPL-2.0
"""Exports a block device with the kernel's NVMe target at a pair's server, and connects its client to it."""

import json

from rig.pair import Pair

BACKING = "/dev/shm/nvme-disk"
SUBSYSTEM = "nqn.2014-08.org.nvmexpress:softhca"
HOST = "11111111-2222-3333-4444-555555555555"


def attach(pair: Pair, backing: str, options: str = "") -> str:
    """Returns the client's block device. The pair needs `one_namespace`; `options` go to `nvme connect`."""
    guest = pair.server.guest
    subsystem, port = f"/sys/kernel/config/nvmet/subsystems/{SUBSYSTEM}", "/sys/kernel/config/nvmet/ports/1"
    guest.run(f"""
        modprobe -a nvmet_rdma nvme_rdma
        mkdir {subsystem} {subsystem}/namespaces/1 {port}
        cd {subsystem}
        echo 1 >attr_allow_any_host
        printf {backing} >namespaces/1/device_path
        [ -b {backing} ] || echo 1 >namespaces/1/buffered_io
        echo 1 >namespaces/1/enable
        cd {port}
        echo rdma >addr_trtype
        echo ipv4 >addr_adrfam
        echo {pair.server.ipv4} >addr_traddr
        echo 4420 >addr_trsvcid
        ln -s {subsystem} subsystems/
    """)
    guest.defer(f"rm {port}/subsystems/*; rmdir {port} {subsystem}/namespaces/1 {subsystem}")
    guest.run(f"nvme connect -t rdma -n {SUBSYSTEM} -a {pair.server.ipv4} -s 4420 -w {pair.client.ipv4} "
              f"-q nqn.2014-08.org.nvmexpress:uuid:{HOST} -I {HOST} {options}")
    guest.defer(f"nvme disconnect -n {SUBSYSTEM}")
    return guest.wait_until("ls /dev/nvme*n1").stdout.strip()


def write_and_verify(pair: Pair) -> str:
    """Attaches a disk, has fio check it, and returns it.

    Small writes travel in the command. The others need fast registration, READ and remote invalidation.
    """
    guest = pair.server.guest
    guest.run(f"rm -f {BACKING}; truncate -s 16M {BACKING}")
    disk = attach(pair, BACKING, "-i 2")
    report = guest.run(f"fio --name=verify --filename={disk} --direct=1 --ioengine=libaio --iodepth=16 --rw=randwrite "
                       "--bsrange=4k-512k --size=8M --verify=crc32c --verify_state_save=0 --output-format=json",
                       timeout=180)
    [job] = json.loads(report.stdout)["jobs"]
    assert job["error"] == 0
    assert job["read"]["io_bytes"] == job["write"]["io_bytes"] == 8 << 20
    counters = pair.client.counters()
    assert counters["rx_read_requests"] > 0 and counters["rx_write_requests"] > 0
    return disk


def reset_and_compare(pair: Pair, disk: str) -> None:
    """A controller reset flushes and drains every QP, on CQs that they share."""
    guest = pair.server.guest
    guest.run(f"nvme reset {disk.removesuffix('n1')}")
    guest.run(f"dd if={disk} iflag=direct bs=1M count=2 status=none | cmp -n 2M - {BACKING}", timeout=120)
