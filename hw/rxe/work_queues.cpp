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
        decode_receive(ring.take(), request, sges.first(min(sges.size(), kReceiveSlot.sges_in(ring.stride()))));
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

class QpRings : public WorkQueues {
public:
    QpRings(env_context* mapper, const QpSpec& spec, CqPair<CompletionSink> cqs)
        : WorkQueues(spec.owner), cqs_(cqs), poster_(mapper != nullptr ? Poster::kProcess : Poster::kKernel),
          has_receives_(spec.srq == nullptr)
    {
    }

    Errno allocate(env_context* mapper, QpSpec& spec)
    {
        const hca_qp_caps wanted = spec.caps;
        sends_ = TRY_GET(
            Ring::create(mapper, wanted.max_send_wr, kSendSlot.bytes_for(wanted.max_send_sge, wanted.max_inline)));
        spec.caps = {.max_send_wr = sends_.capacity(),
                     .max_send_sge = kSendSlot.sges_in(sends_.stride()),
                     .max_inline = kSendSlot.inline_in(sends_.stride())};
        spec.unguarded_send_slots = sends_.capacity();

        if (has_receives_) {
            receives_ = TRY_GET(Ring::create(mapper, wanted.max_recv_wr, kReceiveSlot.bytes_for(wanted.max_recv_sge)));
            spec.caps.max_recv_wr = receives_.capacity();
            spec.caps.max_recv_sge = kReceiveSlot.sges_in(receives_.stride());
        }
        return spec.call.reply(abi::CreateQpReply{receives_.mapping(), sends_.mapping()});
    }

    Fetched fetch_send(SendRequest& request, SendPayload payload) override
    {
        const Fetched found = sends_.look();
        if (found == Fetched::kRequest) {
            const u32 stride = sends_.stride();
            decode_send(sends_.take(), poster_, request,
                        {payload.sges.first(min(payload.sges.size(), kSendSlot.sges_in(stride))),
                         payload.bytes.first(min(payload.bytes.size(), kSendSlot.inline_in(stride)))});
        }
        return found;
    }

    Fetched fetch_receive(ReceiveRequest& request, std::span<Sge> sges) override
    {
        return has_receives_ ? take_receive(receives_, request, sges) : Fetched::kNothing;
    }

    u32 receives_posted() override { return receives_.untaken(); }

    // The slot goes first: an application that has seen the completion may post again at once.
    Published complete_send(const Completion& completion) override
    {
        sends_.release();
        return completion.signalled ? cqs_.send->append(completion.wc) : Published::kNothing;
    }

    Published complete_receive(const Completion& completion) override { return cqs_.receive->append(completion.wc); }

    // The provider never rewinds its index, so we catch up with it.
    void reset() override
    {
        sends_.discard();
        if (has_receives_)
            receives_.discard();
    }

    void refuse_sends() override { sends_.discard(); }

protected:
    Ring sends_;
    Ring receives_;

private:
    CqPair<CompletionSink> cqs_;
    Poster poster_;
    bool has_receives_;
};

class KernelQp final : public QpRings, public QpPoster {
public:
    using QpRings::QpRings;

    Errno post_send(const hca_send_wr& wr) override
    {
        if (!sends_.has_room())
            return Errno::kNoMemory;
        encode_send(sends_.vacant_slot(), wr);
        sends_.produce();
        return Errno::kOk;
    }

    Errno post_receive(const hca_recv_wr& wr) override { return add_receive(receives_, wr); }
};

template <typename Qp>
Result<QpHalves> create(env_context* mapper, QpSpec& spec, CqPair<CompletionSink> cqs)
{
    auto queues = TRY_GET(make<Qp>(mapper, spec, cqs));
    TRY(queues->allocate(mapper, spec));
    return queues;
}

class SrqRing : public SharedReceiveRing {
public:
    SrqRing(env_context* mapper, Ring ring) : mapper_(mapper), stride_(ring.stride()), ring_(std::move(ring)) {}

    Errno resize(u32& max_wr, Call call) override
    {
        auto request = TRY_GET(call.request<abi::ResizeSrqRequest>());
        auto fresh = TRY_GET(Ring::create(mapper_, max_wr, stride_));
        TRY(call.write(request.mapping_address, fresh.mapping()));
        const u32 granted = fresh.capacity();
        TRY(ring_.move_to(fresh, max_wr, Ring::End::kConsumer, lock()));
        max_wr = granted;
        return Errno::kOk;
    }

    Fetched fetch_receive(ReceiveRequest& request, std::span<Sge> sges) override
    {
        return take_receive(ring_, request, sges);
    }
    u32 receives_posted() override { return ring_.untaken(); }

protected:
    env_context* mapper_;
    u32 stride_;  // The ring's, for use without the lock.
    Ring ring_;
};

class KernelSrq final : public SrqRing, public ReceivePoster {
public:
    using SrqRing::SrqRing;
    Errno post_receive(const hca_recv_wr& wr) override { return add_receive(ring_, wr); }
};

}  // namespace

Result<QpHalves> create_work_queues(env_context* mapper, QpSpec& spec, CqPair<CompletionSink> cqs)
{
    if (!spec.within(kCoreLimits))
        return Errno::kInvalid;
    if (mapper == nullptr)
        return create<KernelQp>(mapper, spec, cqs);
    return spec.type != HCA_QP_GSI ? create<QpRings>(mapper, spec, cqs) : Errno::kNotSupported;
}

Result<SrqHalves> create_shared_receives(env_context* mapper, SrqSpec& spec)
{
    if (spec.attr.max_wr == 0)
        return Errno::kInvalid;
    auto ring = TRY_GET(Ring::create(mapper, spec.attr.max_wr, kReceiveSlot.bytes_for(spec.attr.max_sge)));
    TRY(spec.call.reply(abi::CreateSrqReply{ring.mapping(), spec.number, 0}));
    spec.attr.max_wr = ring.capacity();
    spec.attr.max_sge = kReceiveSlot.sges_in(ring.stride());
    if (mapper != nullptr)
        return make<SrqRing>(mapper, std::move(ring));
    return make<KernelSrq>(mapper, std::move(ring));
}

}  // namespace softhca::rxe
