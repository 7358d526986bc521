# SPDX-License-Identifier: GPL-2.0
"""Regions of dma-bufs."""

import pytest

from rig import cases
from test_paging import give_huge_pages

FOR_MLX5_ONLY = "regions_report_their_length"


@pytest.mark.kernels("6.12", "debug")
def test_dmabuf_regions(guest, connect):
    give_huge_pages(guest, 4)
    cases.run(connect("softhca-mlx5"), "dmabuf")


@pytest.mark.kernels("backports", full=["testing", "debug-backports"])
@pytest.mark.machine(cpu="qemu64,+pclmulqdq,+ssse3,+sse4.1")
@pytest.mark.parametrize("link_type", ["softhca-irdma", "softhca-mlx5"])
def test_dmabuf_regions_with_newer_providers(guest, connect, link_type):
    give_huge_pages(guest, 4)
    chosen = [name for name in cases.names("dmabuf") if name != FOR_MLX5_ONLY or link_type == "softhca-mlx5"]
    cases.run(connect(link_type), "dmabuf", *chosen)


@pytest.mark.machine(kernel_arguments="swiotlb=force")
def test_bounce_buffers_discard_nothing(guest, connect):
    cases.run(connect("softhca-mlx5"), "dmabuf", "syncing_the_system_heap_keeps_what_arrived",
              "syncing_a_udmabuf_keeps_what_arrived", prefix="BOUNCED=1")
    assert "cannot register a dma-buf of udmabuf: DMA is not coherent" in guest.log()
