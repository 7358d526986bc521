// SPDX-License-Identifier: GPL-2.0
// The device half of a QP, which is the same whether a process or our own host half fills its rings.
#pragma once

#include "hw/irdma/work_queue.h"

namespace softhca::irdma {

// A QP's memory: the send ring, and after it the receive ring.
struct QpLayout {
    u32 send_quanta;
    size_t receive_offset;
    u32 receive_quanta;
    u32 receive_stride;
};

// Who hears of a QP's completions: a process by its context, or the host half by its logs.
struct Consumer {
    Poster poster;
    CqPair<CompletionRing> cqs;
    u64 context;
    WrLog* sends;
    WrLog* receives;
};

class DeviceQueues : public WorkQueues {
public:
    Fetched fetch_send(SendRequest& request, SendPayload payload) override
    {
        return found_in(sends_, sends_.fetch(dialect_, request, payload));
    }

    Fetched fetch_receive(ReceiveRequest& request, std::span<Sge> sges) final
    {
        return found_in(receives_, receives_.fetch(request, sges));
    }

    u32 receives_posted() final { return receives_.count_receives(); }

    Published complete_send(const Completion& completion) final { return sends_.complete(completion); }
    Published complete_receive(const Completion& completion) final { return receives_.complete(completion); }

    void flushed() override
    {
        sends_.flushed();
        receives_.flushed();
    }

    void reset() override
    {
        sends_.reset();
        receives_.reset();
    }

protected:
    DeviceQueues(const QpSpec& spec, SharedMemory memory, const QpLayout& layout, const Consumer& consumer)
        : WorkQueues(spec.owner), memory_(std::move(memory)), dialect_(Dialect::of(spec.type, consumer.poster)),
          sends_(ring_at(0, layout.send_quanta), 1, *consumer.cqs.send,
                 {.context = consumer.context, .qpn = spec.qpn, .sends = true, .datagrams = dialect_.datagrams},
                 consumer.sends),
          receives_(ring_at(layout.receive_offset, layout.receive_quanta), layout.receive_stride, *consumer.cqs.receive,
                    {.context = consumer.context, .qpn = spec.qpn, .datagrams = dialect_.datagrams}, consumer.receives)
    {
    }

    Dialect dialect() const { return dialect_; }
    const WorkQueue& sends() const { return sends_; }
    const WorkQueue& receives() const { return receives_; }

private:
    WorkRing ring_at(size_t offset, u32 quanta) const
    {
        return WorkRing{memory_.part(offset, quanta * abi::kQuantumBytes)};
    }

    static Fetched found_in(WorkQueue& queue, Fetched fetched)
    {
        if (fetched == Fetched::kNothing)
            queue.catch_up();
        return fetched;
    }

    SharedMemory memory_;
    Dialect dialect_;
    WorkQueue sends_;
    WorkQueue receives_;
};

// A kernel consumer's QP. The caps are within the format's limits, and are granted as they are.
Result<QpHalves> create_host_queues(const QpSpec& spec);

}  // namespace softhca::irdma
