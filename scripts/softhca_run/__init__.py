# SPDX-License-Identifier: GPL-2.0
"""softhca-run, or in a checkout scripts/run-in-guest: a user's command in a guest that has RDMA devices."""
