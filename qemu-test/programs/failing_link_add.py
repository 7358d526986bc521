# SPDX-License-Identifier: GPL-2.0
"""Adds a device again and again, making a later allocation fail each time. Arguments: LINK_TYPE NETDEV STEPS.

Each of the first STEPS fails in turn. The RDMA core's registration has thousands more, which are sampled.
This speaks netlink itself, so that no allocation of a program's start-up is counted.
"""

import os
import socket
import struct
import sys

NETLINK_RDMA, NLDEV = 20, 5 << 10
GET, NEW_LINK, DELETE_LINK = 1, 3, 4
INDEX, NAME, NETDEV, LINK_TYPE = 1, 2, 51, 65
REQUEST, ACKNOWLEDGE, DUMP = 0x1, 0x4, 0x300
HEADER = struct.Struct("=IHHII")


def message(command: int, flags: int, attributes: dict[int, bytes]) -> bytes:
    body = b"".join(struct.pack("=HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)
                    for kind, value in attributes.items())
    return HEADER.pack(HEADER.size + len(body), NLDEV | command, REQUEST | flags, 0, 0) + body


def connect() -> socket.socket:
    link = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_RDMA)
    link.connect((0, 0))
    return link


def ask(request: bytes) -> bytes:
    with connect() as link:
        link.send(request)
        return link.recv(8192)[HEADER.size:]


def is_struck(request: bytes, step: int) -> bool:
    with connect() as link, open("/proc/thread-self/fail-nth", "r+b", buffering=0) as control:
        control.write(b"%d" % step)
        try:
            link.send(request)
        except OSError:
            pass
        left = int(os.pread(control.fileno(), 16, 0))
        control.write(b"0")
        return left == 0


def delete_device() -> None:
    kind, index = struct.unpack_from("=2xH4s", ask(message(GET, DUMP, {})))
    assert kind == INDEX and ask(message(DELETE_LINK, ACKNOWLEDGE, {INDEX: index}))[:4] == bytes(4)


def main() -> None:
    link_type, netdev = (os.fsencode(name) + b"\0" for name in sys.argv[1:3])
    request = message(NEW_LINK, 0, {NAME: b"hca0\0", LINK_TYPE: link_type, NETDEV: netdev})
    step, refusals = 1, 0
    while is_struck(request, step):
        if os.listdir("/sys/class/infiniband"):
            delete_device()
        else:
            refusals += 1
        step = step + 1 if step < int(sys.argv[3]) else step * 3 // 2
    delete_device()
    print(f"refusals={refusals} steps={step}")


if __name__ == "__main__":
    main()
