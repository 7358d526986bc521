# SPDX-License-Identifier: GPL-2.0
"""Sends one performance management datagram, and prints the answer's status and the data in hex.

usage: ask_port_counters.py DEVICE GID_INDEX IPV6_ADDRESS METHOD ATTRIBUTE PORT COUNTER_SELECT
"""

import ctypes
import socket
import struct
import sys

PERFORMANCE_CLASS = 4
GSI_QKEY = 0x80010000
MAD_BYTES = 256
# libibumad's header, of which only the address matters: QP, Q_Key, "has a GRH", GID index, hop limit and GID.
ADDRESS = struct.Struct(">20xII4x?BBx16s12x")
# Versions, class, method, status, transaction, attribute, and the selectors with which the counters begin.
MAD = struct.Struct(">BBBBH2xQH46xxBH188x")

device, gid_index, address, *numbers = sys.argv[1:]
method, attribute, port_select, counter_select = (int(number, 0) for number in numbers)
message = ctypes.create_string_buffer(
    ADDRESS.pack(1, GSI_QKEY, True, int(gid_index), 64, socket.inet_pton(socket.AF_INET6, address)) +
    MAD.pack(1, PERFORMANCE_CLASS, 1, method, 0, 1, attribute, port_select, counter_select))

umad = ctypes.CDLL("libibumad.so.3")
port = umad.umad_open_port(device.encode(), 1)
agent = umad.umad_register(port, PERFORMANCE_CLASS, 1, 0, None)
assert agent >= 0 and umad.umad_send(port, agent, message, MAD_BYTES, 10_000, 0) == 0
assert umad.umad_recv(port, message, ctypes.byref(ctypes.c_int(MAD_BYTES)), -1) == agent
assert umad.umad_status(message) == 0, "no answer"
print(MAD.unpack_from(message, ADDRESS.size)[4], message.raw[ADDRESS.size + 64:ADDRESS.size + MAD_BYTES].hex())
