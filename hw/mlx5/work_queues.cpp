// SPDX-License-Identifier: GPL-2.0
// A QP's buffer has its receives, and then its send blocks. Only its record says what has been posted.
#include "hw/mlx5/work_queues.h"

#include "hw/formats.h"
#include "hw/mlx5/completion_ring.h"
#include "hw/mlx5/wqe.h"

namespace softhca::mlx5 {
namespace {

size_t receive_bytes(const abi::QpRequest& shape)
{
    return shape.receives != 0 ? size_t{shape.receives} << shape.receive_shift : 0;
}

size_t send_bytes(const abi::QpRequest& shape)
{
    return size_t{shape.send_blocks} * abi::kBlockBytes;
}

class Rings final : public WorkQueues, SendWatch {
public:
    struct Parts {
        abi::QpRequest shape;
        SharedMemory memory;
        Record record;
        CqPair<CompletionRing> cqs;
    };

    Rings(const QpSpec& spec, Doorbell& doorbell, Parts parts)
        : WorkQueues(spec.owner), SendWatch(spec.qpn, spec.owner), doorbell_(doorbell), type_(spec.type),
          shape_(parts.shape), memory_(std::move(parts.memory)), record_(std::move(parts.record)), cqs_(parts.cqs),
          sends_(memory_.part(receive_bytes(shape_), send_bytes(shape_)))
    {
        doorbell_.add(*this);
    }

    ~Rings() override { doorbell_.remove(*this); }

    Fetched fetch_send(SendRequest& request, SendPayload payload) override
    {
        u32 posted = 0;
        fetch_or_watch(next_send_, [&] { return (posted = record_.ahead_of(next_send_, abi::kSendsRecord)) != 0; });
        if (posted == 0)
            return Fetched::kNothing;
        if (posted > shape_.send_blocks)
            return Fetched::kCorrupt;

        const auto control = sends_.snapshot<abi::Control>(offset_of(next_send_));
        const u32 bytes = (control.qpn_and_units & abi::kMaxUnits) * abi::kUnitBytes;
        const u32 blocks = max(divide_up(bytes, abi::kBlockBytes), 1);
        if (blocks > posted)
            return Fetched::kCorrupt;
        const Segments segments{sends_, offset_of(next_send_) + sizeof(control), bytes - u32{sizeof(control)}};
        if (bytes == 0 || control.counter != next_send_ || control.qpn_and_units >> 8 != qpn() ||
            !decode_send(control, segments, type_, request, payload))
            request = {.work = {.operation = HCA_SEND}, .status = HCA_LOCAL_OPERATION_ERROR};
        request.cookie = u32{control.opcode} << 16 | next_send_;
        next_send_ += blocks;
        return Fetched::kRequest;
    }

    Fetched fetch_receive(ReceiveRequest& request, std::span<Sge> sges) override
    {
        const u32 posted = shape_.receives != 0 ? record_.ahead_of(next_receive_, abi::kReceivesRecord) : 0;
        if (posted == 0 || posted > shape_.receives)
            return posted == 0 ? Fetched::kNothing : Fetched::kCorrupt;
        const size_t stride = size_t{1} << shape_.receive_shift;
        decode_receive(memory_.part((next_receive_ & (shape_.receives - 1)) * stride, stride), request, sges);
        request.cookie = next_receive_++;
        return Fetched::kRequest;
    }

    u32 receives_posted() override
    {
        return min<u32>(record_.ahead_of(next_receive_, abi::kReceivesRecord), shape_.receives);
    }

    Published complete_send(const Completion& completion) override
    {
        return cqs_.send->publish_send(completion, shape_.user_index);
    }

    Published complete_receive(const Completion& completion) override
    {
        return cqs_.receive->publish_receive(completion, shape_.user_index);
    }

    // The provider clears the record when this has returned.
    void reset() override { next_send_ = next_receive_ = 0; }

private:
    bool is_posted(u32 position) const override { return record_.ahead_of(position, abi::kSendsRecord) != 0; }
    size_t offset_of(u16 block) const { return size_t{block & (shape_.send_blocks - 1)} * abi::kBlockBytes; }

    Doorbell& doorbell_;
    const hca_qp_type type_;
    const abi::QpRequest shape_;
    const SharedMemory memory_;
    const Record record_;
    const CqPair<CompletionRing> cqs_;
    const SharedView sends_;
    u16 next_send_ = 0;
    u16 next_receive_ = 0;
};

bool is_ring(u32 entries)
{
    return entries == 0 || (is_power_of_two(entries) && entries <= abi::kMaxRingEntries);
}

bool is_sound(const abi::QpRequest& shape)
{
    const bool has_stride = shape.receive_shift < 32 && 1U << shape.receive_shift >= abi::kUnitBytes &&
                            1U << shape.receive_shift <= abi::kMaxReceiveWqeBytes;
    return is_ring(shape.send_blocks) && is_ring(shape.receives) && (shape.receives == 0 || has_stride) &&
           shape.user_index <= abi::kCountMask;
}

}  // namespace

Result<QpHalves> create_work_queues(QpSpec& spec, env_context* process, Doorbell& doorbell)
{
    const auto shape = TRY_GET(spec.call.request<abi::QpRequest>());
    if (spec.type == HCA_QP_GSI || (shape.flags & ~abi::kHarmlessQpFlags) != 0)
        return Errno::kNotSupported;
    // The provider asks for all the inline data that its WQEs have room for.
    hca_limits allowed = kMlx5Format.info.limits;
    allowed.max_inline = abi::kMaxUnits * abi::kUnitBytes;
    if (!spec.within(allowed) || !is_sound(shape))
        return Errno::kInvalid;

    Rings::Parts parts{.shape = shape};
    parts.cqs = TRY_GET(spec.cqs_as<CompletionRing>());
    parts.memory = TRY_GET(pin_ring(process, shape.rings, receive_bytes(shape) + send_bytes(shape)));
    parts.record = TRY_GET(Record::pin(process, shape.record));
    spec.caps.max_recv_wr = shape.receives;
    spec.caps.max_recv_sge = shape.receives != 0 ? (1U << shape.receive_shift) / abi::kUnitBytes : 0;
    // Programs that write their own WQEs fill up to four blocks, without regard to the caps.
    spec.least_payload_bytes = 4 * abi::kBlockBytes;
    return make<Rings>(spec, doorbell, std::move(parts));
}

}  // namespace softhca::mlx5
