# SPDX-License-Identifier: GPL-2.0
"""Exports a block device with the kernel's NVMe target at a pair's server, and connects its client to it."""

from rig.pair import Pair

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
