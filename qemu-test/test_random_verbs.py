# SPDX-License-Identifier: GPL-2.0
"""Random verbs calls through each stock provider, under KASAN and lockdep. programs/random_verbs.cpp makes them."""

import os
import random
import re

import pytest

from rig import LINK_TYPES, cases
from test_stress import assert_no_leak, objects

pytestmark = [pytest.mark.kernels("debug"), pytest.mark.parametrize("link_type", LINK_TYPES)]


def play(guest, pair, seed, rounds):
    """Any failure shows the program's output, whose last seed is the one to give SOFTHCA_FIRST_SEED."""
    seed, rounds = os.environ.get("SOFTHCA_FIRST_SEED", seed), int(os.environ.get("SOFTHCA_SEEDS", rounds))
    print(f"seeds from {seed}")
    before = objects(guest)
    output = cases.run(pair, "random_verbs", prefix=f"SEED={seed} ROUNDS={rounds}", timeout=60 + 5 * rounds)
    print(output)
    guest.wait_until(f"[ \"$(cat /sys/kernel/debug/softhca/*/objects)\" = '{before.strip()}' ]")
    for call in ("connect_qps", "modify_qp", "post_send", "poll_cq"):
        assert re.search(rf"^{call}: [1-9]\d* accepted, [1-9]", output, re.MULTILINE)


def test_a_few_seeds(guest, connect, link_type):
    play(guest, connect(link_type), 1, 6)


@pytest.mark.stress
@pytest.mark.machine(kernel_arguments="kmemleak=on")
@pytest.mark.parametrize("part", range(4))
def test_many_new_seeds(guest, connect, link_type, part):
    play(guest, connect(link_type), random.randrange(1 << 31), 60)
    assert_no_leak(guest)
