# SPDX-License-Identifier: GPL-2.0
"""A cluster within one guest. A node is a set of namespaces, which vm/boot/on-node.c enters."""

import shlex
import uuid

from softhca_run.cluster import NODES, Device, batch, in_namespace


def create(devices: list[Device]) -> str:
    """MPI libraries take ranks with the same boot ID for neighbours, which can share memory."""
    addresses = {device.node: device.address() for device in devices if device.rail == 0}
    lines = ["rdma system set netns exclusive", batch("ip", [f"netns add {node}" for node in addresses]),
             f"mkdir -p {NODES}; cd {NODES}",
             "mkdir -p -m 1777 " + " ".join(f"{node}/dev/shm" for node in addresses),
             "mkdir -p " + " ".join(f"{node}/sys {node}/proc/sys/kernel/random" for node in addresses),
             "chmod u+s /run/on-node; ln -sf /run/on-node /usr/bin"]
    for node, address in addresses.items():
        lines += [f"echo {uuid.uuid4()} >{node}/proc/sys/kernel/random/boot_id; : >{node}/ipc",
                  f"echo {address} {node} >>/etc/hosts; echo {node} >>hosts"]
    return "\n".join(lines)


def furnish(node: str, script: str) -> str:
    """Gives a node its own IPC and sysfs, and runs `script` there."""
    script = f"mount -t sysfs sys {NODES}/{node}/sys\n{script}"
    return f"exec {in_namespace(node)}unshare --ipc={NODES}/{node}/ipc sh -ec {shlex.quote(script)}"
