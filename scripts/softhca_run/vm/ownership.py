# SPDX-License-Identifier: GPL-2.0
"""A guest's root expects to give files away, as tar, cp -a and tcpdump do, but QEMU may have no right to."""

import ctypes
import struct

LOAD_NUMBER, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06  # Instructions of classic BPF.
FCHOWNAT = 260
SECCOMP_RET_ERRNO, SECCOMP_RET_ALLOW = 0x0005_0000, 0x7fff_0000
PR_SET_NO_NEW_PRIVS, PR_SET_SECCOMP, SECCOMP_MODE_FILTER = 38, 22, 2

_prctl = ctypes.CDLL(None).prctl


def pretend_to_chown() -> None:
    """From now on, in this process and its children, fchownat() does nothing and returns 0."""
    steps = [(LOAD_NUMBER, 0, 0, 0), (JUMP_IF_EQUAL, 0, 1, FCHOWNAT), (RETURN, 0, 0, SECCOMP_RET_ERRNO),
             (RETURN, 0, 0, SECCOMP_RET_ALLOW)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    _prctl(PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    _prctl(PR_SET_SECCOMP, ctypes.c_ulong(SECCOMP_MODE_FILTER), struct.pack("HP", len(steps), ctypes.addressof(code)))
