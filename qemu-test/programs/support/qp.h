// SPDX-License-Identifier: GPL-2.0
// Queue pairs: making them, connecting them and posting to them.
#pragma once

#include <vector>

#include "support/device.h"

namespace support {

constexpr uint32_t kQkey = 0x1234'5678;
constexpr uint32_t kGrhBytes = 40;

struct QpOptions {
    ibv_qp_type type = IBV_QPT_RC;
    ibv_qp_cap caps = {.max_send_wr = 64, .max_recv_wr = 64, .max_send_sge = 1, .max_recv_sge = 1};
    int cq_entries = 256;
    const Cq* send_cq = nullptr;  // Where one is null, the QP makes its own.
    const Cq* recv_cq = nullptr;
    ibv_srq* srq = nullptr;
    ibv_xrcd* xrcd = nullptr;  // For an XRC target.
    unsigned access = kRemoteAccess;
    uint32_t qkey = kQkey;
    ibv_mtu mtu = {};  // By default the port's.
    uint8_t timeout = 17;
    uint8_t retry_count = 7;
    uint8_t rnr_retry = 7;
    uint8_t min_rnr_timer = 12;
    uint8_t read_depth = 4;
    uint8_t traffic_class = 0;
    uint8_t hop_limit = 64;
    uint32_t flow_label = 0;
};

// What a peer must know of a QP. It is plain data, so it can be sent to another process.
struct QpAddress {
    ibv_gid gid;
    uint32_t qpn;
    uint32_t psn;
};

// A send-queue request. The functions below make the usual ones; set `wr` for the rest.
struct Work {
    ibv_send_wr wr;
    std::vector<ibv_sge> sges;

    Work& id(uint64_t wr_id);
    Work& flags(unsigned send_flags);  // Replaces the default, which is IBV_SEND_SIGNALED.
    Work& immediate(uint32_t value);   // In host order.
    Work& to(ibv_ah* ah, uint32_t qpn, uint32_t qkey = kQkey);
};

Work send(ibv_sge from);
Work write(ibv_sge from, Remote to);
Work read(ibv_sge into, Remote from);
Work fetch_add(ibv_sge original, Remote target, uint64_t addend);
Work compare_swap(ibv_sge original, Remote target, uint64_t expected, uint64_t replacement);

class Qp {
public:
    explicit Qp(const Device& device, const QpOptions& options = {});

    ibv_qp* get() const { return qp_.get(); }
    uint32_t number() const { return qp_->qp_num; }
    const ibv_qp_cap& caps() const { return options_.caps; }  // As granted.
    const Cq& send_cq() const { return *options_.send_cq; }
    const Cq& recv_cq() const { return *options_.recv_cq; }
    QpAddress address() const;
    ibv_qp_attr query() const;
    ibv_qp_state state() const { return query().qp_state; }

    void to_init() const;
    void to_rtr(const QpAddress& peer) const;  // A UD QP ignores `peer`.
    void to_rts() const;
    void connect(const QpAddress& peer) const;  // All three.
    void move_to(ibv_qp_state state) const;

    // The `try_` calls return the error number.
    [[nodiscard]] int try_post(Work work) const;
    [[nodiscard]] int try_receive(std::vector<ibv_sge> into, uint64_t id = 0) const;
    void post(const Work& work, Where where = Where::current()) const { must(try_post(work), where); }
    // Posts to the SRQ, if the QP has one.
    void receive(ibv_sge into, uint64_t id = 0, Where where = Where::current()) const;
    // Posts, and waits for the completion.
    ibv_wc run(const Work& work, ibv_wc_status status = IBV_WC_SUCCESS, Where where = Where::current()) const;

private:
    const Device& device_;
    QpOptions options_;
    std::unique_ptr<Cq> own_send_cq_, own_recv_cq_;
    Owned<ibv_qp> qp_;
};

void connect(const Qp& one, const Qp& other);

}  // namespace support
