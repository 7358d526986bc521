# SPDX-License-Identifier: GPL-2.0
"""Watches a netdev for outgoing TID WRITE data over IPv4, and sends spoilt copies with valid ICRCs after it."""

import itertools
import socket
import struct
import sys
import time
import zlib

ETHERNET, BTH, TID, DATA = 14, 42, 54, 70
WRITE_DATA = 0xe2
ALL_PROTOCOLS = 3


def add(frame: bytearray, offset: int, layout: str, amount: int) -> None:
    [value] = struct.unpack_from(layout, frame, offset)
    struct.pack_into(layout, frame, offset, (value + amount) % 256 ** struct.calcsize(layout))


def seal(frame: bytearray) -> None:
    frame[BTH - 2:BTH] = bytes(2)  # No UDP checksum.
    covered = bytearray(frame[ETHERNET:-4])
    for variant in (1, 8, 10, 11, 26, 27, 32):
        covered[variant] = 0xff
    frame[-4:] = struct.pack("<I", zlib.crc32(b"\xff" * 8 + covered))


def main() -> None:
    # An old generation, a future one, a segment with no grant, and a packet beyond its segment's end.
    faults = itertools.cycle([(TID + 2, ">H", -100), (TID + 2, ">H", 100), (TID + 4, ">I", 1000),
                              (TID + 14, ">H", 256)])
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(ALL_PROTOCOLS)) as link:
        link.bind((sys.argv[1], 0))
        link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 0)  # Only the freshest packet is of use.
        print("ready", flush=True)
        while True:
            frame = bytearray(link.recv(2048))
            if len(frame) > DATA + 8 and frame[BTH] == WRITE_DATA:
                frame[DATA:-4] = b"\xee" * (len(frame) - DATA - 4)
                add(frame, *next(faults))
                seal(frame)
                link.send(frame)
                time.sleep(0.001)


if __name__ == "__main__":
    main()
