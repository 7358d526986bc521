# SPDX-License-Identifier: GPL-2.0
"""Gives every guest test the rig's fixtures."""

pytest_plugins = ["rig.resume", "rig.plugin"]
