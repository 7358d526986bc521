# SPDX-License-Identifier: GPL-2.0
"""The formats whose doorbell is a store to a page: by its traps, and by the poller that stands in for them."""

import pytest

from rig import cases

pytestmark = pytest.mark.parametrize("link_type", ["softhca-irdma", "softhca-mlx5"])
EITHER_WAY = pytest.mark.parametrize("mode", ["", "POLLED=1"], ids=["trapped", "polled"])


@pytest.mark.kernels("6.12", full=["debug", "6.1", "backports"])
@EITHER_WAY
def test_doorbell(connect, kernel, link_type, mode):
    cases.run(connect(link_type), "doorbell", prefix=f"{mode} POSTS={400 if kernel == 'debug' else 2000}")


@pytest.mark.full
@EITHER_WAY
def test_a_hundred_thousand_posts(connect, link_type, mode):
    cases.run(connect(link_type), "doorbell", "no_post_is_stranded", prefix=f"{mode} POSTS=100000", timeout=900)
