// SPDX-License-Identifier: GPL-2.0
// The least environment in which the core can run: one thread, and trains that go straight to the peer's inbox.
#pragma once

#include <vector>

#include "core/api.h"
#include "core/roce/wire/ip.h"

struct env_buffer {
    const uint8_t* data;
    hca_train train;
    softhca::Ipv4Header ip;
};

struct env_qp {
    env_qp* peer = nullptr;
    hca_qp* core = nullptr;
    std::vector<env_buffer> inbox;
    size_t taken = 0;
    std::vector<uint8_t> pages = std::vector<uint8_t>(1 << 20);
    size_t used = 0;  // Of the pages, which are free again once the peer has read them.
};

struct env_send_wr {
    hca_send_wr wr;
    const env_send_wr* next;
};
