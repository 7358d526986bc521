# SPDX-License-Identifier: GPL-2.0
"""Boots a QEMU guest that sees the host's files, and runs commands in it. The test rig builds on this too."""
