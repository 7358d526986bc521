// SPDX-License-Identifier: GPL-2.0
// What each format's provider keeps beside its rings, in order to turn requests into WQEs and CQEs into completions.
#include "kunit/host/sim/library.h"

#include "hw/t4/cqe.h"
#include "kunit/host/sim/irdma_provider.h"
#include "kunit/host/sim/mlx5_provider.h"
#include "kunit/host/sim/rxe_provider.h"
#include "kunit/host/sim/t4_provider.h"

namespace sim {
namespace {

class RxeLibrary final : public Library {
public:
    RxeLibrary(Host& host, const QpOptions& options, u32 cq_entries) : user_(host, options, cq_entries) {}

    Queues queues() const { return {user_.pd, *user_.send_cq.cq, *user_.recv_cq.cq, nullptr, *user_.qp}; }
    Qp& another_qp() override { return *user_.host.create_qp(user_.pd, *user_.send_cq.cq, *user_.recv_cq.cq); }

    void post(const Request& request) override
    {
        const hca_work& work = request.work;
        const bool is_inline = (work.flags & HCA_INLINE) != 0;
        rxe_send_wqe& wqe = user_.post(work.operation, is_inline ? Sges{} : request.sges, work.wr_id, work.flags);
        for (const hca_sge& sge : is_inline ? request.sges : Sges{}) {
            std::memcpy(reinterpret_cast<u8*>(&wqe + 1) + wqe.dma.length, reinterpret_cast<const u8*>(sge.address),
                        sge.length);
            wqe.dma.length += sge.length;
        }
        wqe.wr.ex.imm_data = work.immediate;
        auto& operands = wqe.wr.wr;
        if (work.operation == HCA_BIND) {
            operands.mw = {work.remote_address, work.bind.length, work.bind.region_key,
                           work.rkey,           work.rkey,        work.bind.access};
        } else if (work.operation == HCA_COMPARE_SWAP || work.operation == HCA_FETCH_ADD) {
            operands.atomic = {work.remote_address, work.atomic.compare_add, work.atomic.swap, work.rkey};
        } else if (work.operation == HCA_FLUSH) {
            // Debian 12's header has no FLUSH.
            const struct {
                u64 remote_addr;
                u32 length, rkey;
                u8 type, level;
            } flush{work.remote_address, work.flush.length, work.rkey, work.flush.placement, work.flush.selectivity};
            std::memcpy(&operands, &flush, sizeof(flush));
            wqe.dma.length = work.flush.length;
        } else {
            operands.rdma = {work.remote_address, work.rkey};
        }
        user_.qp->doorbell();
    }

    void receive(const Sges& sges, u64 wr_id) override { user_.receive(sges, wr_id); }

    void poll() override
    {
        for (const rxe::UserCq* from : {&user_.send_cq, &user_.recv_cq}) {
            for (const ib_uverbs_wc& wc : from->poll())
                from->cq->polled.push_back({.wr_id = wc.wr_id,
                                            .length = wc.byte_len,
                                            .status = static_cast<u8>(wc.status),
                                            .opcode = static_cast<u8>(wc.opcode)});
        }
    }

private:
    rxe::UserEnd user_;
};

class T4Library final : public Library {
public:
    T4Library(Host& host, const QpOptions& options, u32 cq_entries)
        : provider_(host), send_cq_(provider_.create_cq(cq_entries)), recv_cq_(provider_.create_cq(cq_entries)),
          qp_(provider_.create_qp(send_cq_, recv_cq_, options))
    {
    }

    Queues queues() const { return {provider_.pd, send_cq_.cq, recv_cq_.cq, nullptr, qp_.qp}; }
    Qp& another_qp() override { return provider_.create_qp(send_cq_, recv_cq_).qp; }

    void post(const Request& request) override
    {
        sends_.push_back({request.work, qp_.sends.index});
        require(qp_.post(request) == 0, "a send doorbell failed");
    }

    void receive(const Sges& sges, u64 wr_id) override
    {
        receives_.push_back(wr_id);
        require(qp_.receive(sges) == 0, "a receive doorbell failed");
    }

    void poll() override
    {
        for (const t4::RawCqe& cqe : send_cq_.poll()) {
            const hca_work work = retire_through(cqe);
            if ((work.flags & HCA_SIGNALLED) != 0 || cqe.error() != 0)
                send_cq_.cq.polled.push_back({.wr_id = work.wr_id, .status = status_of(cqe)});
        }
        for (const t4::RawCqe& cqe : recv_cq_.poll()) {
            if (receives_.empty() || cqe.msn != next_msn_++)
                die("a receive's CQE is out of step");
            recv_cq_.cq.polled.push_back({.wr_id = receives_.front(), .length = cqe.length, .status = status_of(cqe)});
            receives_.pop_front();
        }
    }

private:
    struct Posted {
        hca_work work;
        u32 index;
    };

    static u8 status_of(const t4::RawCqe& cqe)
    {
        return softhca::t4::Outcome{static_cast<t4::abi::Error>(cqe.error())}.status();
    }

    // A READ's response names no request, and is for the oldest READ. Whatever a CQE passes over must need none.
    hca_work retire_through(const t4::RawCqe& cqe)
    {
        while (!sends_.empty()) {
            const auto [work, index] = sends_.front();
            sends_.pop_front();
            if (cqe.from_send_queue() ? index == cqe.send.index : work.operation == HCA_READ)
                return work;
            require(work.operation != HCA_READ && (work.flags & HCA_SIGNALLED) == 0, "a request got no CQE");
        }
        die("a CQE names no outstanding request");
    }

    t4::Provider provider_;
    t4::MappedCq send_cq_, recv_cq_;
    t4::MappedQp qp_;
    std::deque<Posted> sends_;
    std::deque<u64> receives_;
    u32 next_msn_ = 1;
};

class IrdmaLibrary final : public Library {
public:
    IrdmaLibrary(Host& host, const QpOptions& options, u32 cq_entries)
        : provider_(host), send_cq_(provider_.create_cq(cq_entries)), recv_cq_(provider_.create_cq(cq_entries)),
          qp_(provider_.create_qp(send_cq_, recv_cq_, options))
    {
    }

    Queues queues() const { return {provider_.pd, send_cq_.cq, recv_cq_.cq, nullptr, qp_.qp}; }
    Qp& another_qp() override { return provider_.create_qp(send_cq_, recv_cq_).qp; }

    void post(const Request& request) override
    {
        qp_.post(request);
        provider_.scan_until_idle();
    }

    void receive(const Sges& sges, u64 wr_id) override { qp_.receive(sges, wr_id); }

    void poll() override
    {
        namespace abi = irdma::abi;
        for (irdma::OwnCq* from : {&send_cq_, &recv_cq_}) {
            for (const irdma::Polled& entry : from->poll()) {
                hca_wc wc{.wr_id = entry.wr_id, .length = static_cast<u32>(abi::cqe::kLength.of(entry.words[0]))};
                if (abi::cqe::kError.set_in(entry.header()))
                    wc.status =
                        entry.minor() == abi::kFlushed ? u64{HCA_FLUSHED} : abi::cqe::kStatus.of(entry.words[2]);
                from->cq.polled.push_back(wc);
            }
        }
    }

private:
    irdma::Provider provider_;
    irdma::OwnCq &send_cq_, &recv_cq_;
    irdma::OwnQp& qp_;
};

class Mlx5Library final : public Library {
public:
    Mlx5Library(Host& host, const QpOptions& options, u32 cq_entries)
        : provider_(host), send_cq_(provider_, {std::bit_ceil(cq_entries + 1)}),
          recv_cq_(provider_, {std::bit_ceil(cq_entries + 1), 128}), qp_(provider_, send_cq_, recv_cq_, options)
    {
    }

    Queues queues() const { return {provider_.pd, *send_cq_.cq, *recv_cq_.cq, nullptr, *qp_.qp}; }
    Qp& another_qp() override { return *mlx5::OwnQp{provider_, send_cq_, recv_cq_}.qp; }

    // The real provider knows the type of each window.
    void post(const Request& request) override
    {
        Request typed = request;
        if (request.work.operation == HCA_BIND)
            typed.work.bind.type = provider_.host.window_types[request.work.rkey >> 8];
        sends_[qp_.next_block] = request.work;
        qp_.post(typed);
    }

    void receive(const Sges& sges, u64 wr_id) override
    {
        receives_[qp_.next_receive] = wr_id;
        qp_.receive(sges);
    }

    void poll() override
    {
        for (const mlx5_cqe64& cqe : send_cq_.poll()) {
            const hca_work& work = sends_.at(be16toh(cqe.wqe_counter));
            send_cq_.cq->polled.push_back({.wr_id = work.wr_id,
                                           .length = be32toh(cqe.byte_cnt),
                                           .status = static_cast<u8>(mlx5::status_of(cqe)),
                                           .opcode = static_cast<u8>(softhca::completion_opcode(work.operation))});
        }
        for (const mlx5_cqe64& cqe : recv_cq_.poll())
            recv_cq_.cq->polled.push_back({.wr_id = receives_.at(be16toh(cqe.wqe_counter)),
                                           .length = be32toh(cqe.byte_cnt),
                                           .status = static_cast<u8>(mlx5::status_of(cqe))});
    }

private:
    mlx5::Provider provider_;
    mlx5::OwnCq send_cq_, recv_cq_;
    mlx5::OwnQp qp_;
    std::map<u16, hca_work> sends_;
    std::map<u16, u64> receives_;
};

template <typename T>
Queues open(Host& host, const QpOptions& options, u32 cq_entries)
{
    auto library = std::make_unique<T>(host, options, cq_entries);
    const Queues queues = library->queues();
    queues.send_cq.library = queues.recv_cq.library = library.get();
    queues.qp.library = std::move(library);
    return queues;
}

}  // namespace

Queues open_as_process(Host& host, const QpOptions& options, u32 cq_entries)
{
    const std::map<std::string, decltype(&open_as_process)> formats = {
        {"rxe", open<RxeLibrary>}, {"t4", open<T4Library>}, {"irdma", open<IrdmaLibrary>}, {"mlx5", open<Mlx5Library>}};
    return formats.at(hca_format(host.config.format)->name)(host, options, cq_entries);
}

}  // namespace sim
