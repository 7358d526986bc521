// SPDX-License-Identifier: GPL-2.0
// Both halves of rxe's request queues: the provider or the host half produces, and the device consumes.
#include "hw/rxe/work_queues.h"

#include "hw/rxe/ring.h"
#include "hw/rxe/slots.h"

namespace softhca::rxe {
namespace {

// A receive gives up its slot at once, since those of an SRQ complete in no particular order.
Fetched take_receive(Ring& ring, ReceiveRequest& request, std::span<Sge> sges)
{
    const Fetched found = ring.look();
    if (found == Fetched::kRequest) {
        decode_receive(ring.take(), request, sges.first(min(sges.size(), receive_slot_sges(ring.stride()))));
        ring.release();
    }
    return found;
}

Errno add_receive(Ring& ring, const hca_recv_wr& wr)
{
    if (!ring.has_room())
        return Errno::kNoMemory;
    encode_receive(ring.vacant_slot(), wr);
    ring.produce();
    return Errno::kOk;
}

class QpRings final : public WorkQueues {
public:
    explicit QpRings(const QpSpec& spec)
        : WorkQueues(spec), send_cq_(spec.send_cq), recv_cq_(spec.recv_cq), for_process_(spec.context != nullptr),
          has_receives_(spec.srq == nullptr)
    {
    }

    Errno allocate(QpSpec& spec)
    {
        const hca_qp_caps wanted = spec.caps;
        env_context* mapper = ring_owner(spec.context);
        auto sends = Ring::create(mapper, wanted.max_send_wr, send_slot_bytes(wanted.max_send_sge, wanted.max_inline));
        TRY(sends.error());
        sends_ = sends.take();
        spec.caps = {.max_send_wr = sends_.capacity(),
                     .max_send_sge = send_slot_sges(sends_.stride()),
                     .max_inline = send_slot_inline(sends_.stride())};

        if (has_receives_) {
            auto receives = Ring::create(mapper, wanted.max_recv_wr, receive_slot_bytes(wanted.max_recv_sge));
            TRY(receives.error());
            receives_ = receives.take();
            spec.caps.max_recv_wr = receives_.capacity();
            spec.caps.max_recv_sge = receive_slot_sges(receives_.stride());
        }
        return spec.call.reply(abi::CreateQpReply{receives_.mapping(), sends_.mapping()});
    }

    bool receives_are_silent() const override { return for_process_ && has_receives_; }

    Fetched fetch_send(SendRequest& request, SendPayload payload) override
    {
        const Fetched found = sends_.look();
        if (found == Fetched::kRequest) {
            const u32 stride = sends_.stride();
            decode_send(sends_.take(), for_process_, request,
                        {payload.sges.first(min(payload.sges.size(), send_slot_sges(stride))),
                         payload.bytes.first(min(payload.bytes.size(), send_slot_inline(stride)))});
        }
        return found;
    }

    Fetched fetch_receive(ReceiveRequest& request, std::span<Sge> sges) override
    {
        return has_receives_ ? take_receive(receives_, request, sges) : Fetched::kNothing;
    }

    // The slot goes first: an application that has seen the completion may post again at once.
    Published complete_send(const Completion& completion) override
    {
        sends_.release();
        return completion.signalled ? send_cq_.append(completion.wc) : Published::kNothing;
    }

    Published complete_receive(const Completion& completion) override { return recv_cq_.append(completion.wc); }

    void refuse_sends() override { sends_.discard(); }

    // The provider never rewinds its index, so we catch up with it.
    void reset() override
    {
        sends_.discard();
        if (has_receives_)
            receives_.discard();
    }

    Errno post_send(const hca_send_wr& wr) override
    {
        if (!sends_.has_room())
            return Errno::kNoMemory;
        TRY(encode_send(sends_.vacant_slot(), wr));
        sends_.produce();
        return Errno::kOk;
    }

    Errno post_receive(const hca_recv_wr& wr) override
    {
        return has_receives_ ? add_receive(receives_, wr) : Errno::kInvalid;
    }

private:
    Ring sends_;
    Ring receives_;
    CompletionQueue& send_cq_;
    CompletionQueue& recv_cq_;
    bool for_process_;
    bool has_receives_;
};

class SrqRing final : public SharedReceiveRing {
public:
    SrqRing(env_context* mapper, Ring ring) : mapper_(mapper), stride_(ring.stride()), ring_(std::move(ring)) {}

    Errno resize(u32& max_wr, Call call) override
    {
        auto request = call.request<abi::ResizeSrqRequest>();
        TRY(request.error());
        auto fresh = Ring::create(mapper_, max_wr, stride_);
        TRY(fresh.error());
        TRY(call.write(request->mapping_address, fresh->mapping()));
        const u32 granted = fresh->capacity();
        TRY(ring_.move_to(*fresh, max_wr, Ring::End::kConsumer, lock()));
        max_wr = granted;
        return Errno::kOk;
    }

    Fetched fetch(ReceiveRequest& request, std::span<Sge> sges) override { return take_receive(ring_, request, sges); }
    u32 available() override { return ring_.untaken(); }
    Errno post(const hca_recv_wr& wr) override { return add_receive(ring_, wr); }

private:
    env_context* mapper_;
    u32 stride_;  // The ring's, for use without the lock.
    Ring ring_;
};

}  // namespace

Result<Owned<WorkQueues>> create_work_queues(QpSpec& spec)
{
    if (spec.srq != nullptr)
        spec.caps.max_recv_wr = spec.caps.max_recv_sge = 0;
    if (!spec.within(kCoreLimits))
        return Errno::kInvalid;
    if (spec.type == HCA_QP_GSI && spec.context != nullptr)
        return Errno::kNotSupported;

    auto queues = make<QpRings>(spec);
    if (!queues)
        return Errno::kNoMemory;
    TRY(queues->allocate(spec));
    return queues;
}

Result<Owned<SharedReceiveRing>> create_shared_receives(SrqSpec& spec)
{
    env_context* mapper = ring_owner(spec.context);
    auto ring = Ring::create(mapper, spec.attr.max_wr, receive_slot_bytes(spec.attr.max_sge));
    TRY(ring.error());
    TRY(spec.call.reply(abi::CreateSrqReply{ring->mapping(), spec.number, 0}));
    spec.attr.max_wr = ring->capacity();
    spec.attr.max_sge = receive_slot_sges(ring->stride());

    auto queue = make<SrqRing>(mapper, ring.take());
    if (!queue)
        return Errno::kNoMemory;
    return queue;
}

}  // namespace softhca::rxe
