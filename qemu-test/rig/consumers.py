# SPDX-License-Identifier: GPL-2.0
"""Loads the kernel's RDMA consumers for the length of one test."""

from rig.guest import Guest


def load(guest: Guest, *modules: str) -> None:
    """They have to go again, or they would make objects on the devices of later tests."""
    guest.run(f"modprobe -a {' '.join(modules)}")
    guest.defer(f"until modprobe -r {' '.join(modules)}; do sleep 0.2; done")


def load_with(guest: Guest, module: str, parameters: str) -> None:
    """Replaces any copy of the module that an earlier test has left."""
    guest.run(f"modprobe -r {module}; modprobe {module} {parameters}")
    guest.defer(f"until modprobe -r {module}; do sleep 0.2; done")
