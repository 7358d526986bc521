# SPDX-License-Identifier: GPL-2.0
"""`make bench`: measures softhca beside rxe, siw and TCP, in one guest and on one kind of link."""
