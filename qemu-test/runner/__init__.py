# SPDX-License-Identifier: GPL-2.0
"""scripts/run-in-guest, which its package calls softhca-run: a user's command in a guest that has RDMA devices."""
