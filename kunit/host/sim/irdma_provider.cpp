// SPDX-License-Identifier: GPL-2.0
// Creates queues as the irdma provider does, posts to them and polls them.
#include "kunit/host/sim/irdma_provider.h"

namespace sim::irdma {

using namespace softhca::irdma;

namespace {

u16 pages_for(size_t quanta)
{
    return softhca::divide_up(quanta * abi::kQuantumBytes, abi::kPageBytes);
}

OwnQueue queue_at(u64* words, u32 quanta, u32 stride)
{
    return {words, WorkRing{softhca::SharedView{words, quanta * abi::kQuantumBytes}}, stride};
}

// A replay asks the ring, and not its own records, which requests are padding.
u64 take_oldest(OwnQueue& queue)
{
    while (queue.stride == 0 && abi::wqe::kOpcode.of(queue.header(queue.posted.front().at)) == abi::kNop) {
        queue.posted.pop_front();
        if (queue.posted.empty())
            die("a replay ran past the newest request");
    }
    const u64 wr_id = queue.posted.front().wr_id;
    queue.posted.pop_front();
    return wr_id;
}

u64 take_through(OwnQueue& queue, u32 index)
{
    while (!queue.posted.empty()) {
        const OwnQueue::Posted oldest = queue.posted.front();
        queue.posted.pop_front();
        if (queue.ring.index(oldest.at) == index)
            return oldest.wr_id;
    }
    die("a CQE names no outstanding request");
}

// Leaves a flush entry that has more to yield as the provider does.
void note_progress(u64& header, const OwnQueue& queue)
{
    const u32 tail = queue.ring.index(queue.posted.front().at) / std::max(queue.stride, 1U);
    header &= ~(abi::cqe::kMinor.mask() | abi::cqe::kWqeIndex.mask());
    header |= abi::cqe::kMinor(abi::kFlushed) | abi::cqe::kWqeIndex(tail);
}

// Only a process can bind, so the host half has no encoder for this.
Wqe bind_wqe(const hca_work& work)
{
    namespace field = abi::wqe;
    const auto right = [&](u32 access, abi::Right granted) {
        return (work.bind.access & access) != 0 ? field::kRights(granted) : 0;
    };
    Wqe wqe{};
    wqe[0] = work.remote_address;
    wqe[1] = abi::kParentKey(work.bind.region_key) | abi::kWindowKey(work.rkey);
    wqe[abi::kTargetWord] = work.bind.length;
    wqe[abi::kHeaderWord] = field::kOpcode(abi::kBind) | field::kWindowType1(1) | field::kVirtualAddressing(1) |
                            field::kSignalled((work.flags & HCA_SIGNALLED) != 0) |
                            right(HCA_REMOTE_READ, abi::kRemoteRead) | right(HCA_REMOTE_WRITE, abi::kRemoteWrite);
    return wqe;
}

}  // namespace

void OwnQueue::put(Wqe wqe, u32 quanta, u64 wr_id)
{
    while (stride == 0 && quanta > quanta_left_in_chunk(head)) {
        ring.fill_with_nops(head, head + 1);
        posted.push_back({head++, 0});
    }
    ring.post(head, quanta, wqe);
    posted.push_back({head, wr_id});
    head += stride == 0 ? quanta : stride;
}

void OwnQp::post(const Wqe& wqe, u32 quanta, u64 wr_id)
{
    sends.put(wqe, quanta, wr_id);
    provider.doorbell = qp.number;
}

void OwnQp::post(const Request& request)
{
    if (request.work.operation == HCA_BIND)
        return post(bind_wqe(request.work), 1, request.work.wr_id);
    Wqe wqe{};
    const hca_send_wr wr{request.work, request.sges.data(), static_cast<u32>(request.sges.size())};
    auto quanta = encode_send(wr, Dialect::of(qp.type), wqe);
    require(static_cast<bool>(quanta), "the request has no WQE");
    post(wqe, *quanta, request.work.wr_id);
}

void OwnQp::receive(const Sges& sges, u64 wr_id)
{
    Wqe wqe{};
    auto quanta = encode_receive({wr_id, sges.data(), static_cast<u32>(sges.size())}, wqe);
    require(static_cast<bool>(quanta), "the receive has no WQE");
    receives.put(wqe, *quanta, wr_id);
}

void OwnCq::consume(u32 count)
{
    consumed += count;
    shadow(abi::kConsumerOffset) = consumed % slots;
}

std::vector<Polled> OwnCq::poll(size_t most)
{
    const auto valid = [&](u64 count) { return abi::kValid.of(slot(count)[abi::kHeaderWord]) != count / slots % 2; };
    std::vector<Polled> found;
    while (found.size() < most && valid(consumed)) {
        u64& header = slot(consumed)[abi::kHeaderWord];
        const u32 size = abi::cqe::kExtended.set_in(header) ? 2 : 1;
        require(valid(consumed + size - 1), "an entry was valid before its extension");
        Polled polled{};
        for (u32 part = 0; part < size; ++part)
            std::copy_n(slot(consumed + part), abi::kQuantumWords, &polled.words[part * abi::kQuantumWords]);

        if (polled.words[1] == 0) {
            consume(size);
            continue;
        }
        OwnQp& qp = **reinterpret_cast<OwnQp**>(polled.words[1]);
        OwnQueue& queue = abi::cqe::kSendQueue.set_in(header) ? qp.sends : qp.receives;
        const bool failed = abi::cqe::kError.set_in(header);
        if (failed && queue.posted.empty()) {
            ++idle_entries;
            consume(size);
            break;
        }
        polled.wr_id = failed ? take_oldest(queue) : take_through(queue, abi::cqe::kWqeIndex.of(header));
        found.push_back(polled);
        if (failed && abi::cqe::kMajor.of(header) == abi::kFlushMajor && !queue.posted.empty())
            note_progress(header, queue);
        else
            consume(size);
    }
    return found;
}

void OwnCq::arm(bool solicited_only) const
{
    shadow(abi::kArmOffset) |= abi::kArmed(1) | abi::kArmedForAny(!solicited_only);
}

Provider::Provider(Host& owner)
    : host(owner), process(*host.open(opening)), pd(*host.create_pd(&process)),
      doorbell(*reinterpret_cast<u32*>(process.map(opening.replied<abi::ContextReply>().doorbell_offset).data()))
{
}

Created<Region> Provider::try_register(Memory& memory, const abi::MemoryRequest& request)
{
    Call call = Call::with(request);
    return host.register_memory(pd, memory, HCA_LOCAL_WRITE, &call);
}

Buffer Provider::register_buffer(const abi::MemoryRequest& request)
{
    const size_t pages = request.cq_pages + request.send_pages + request.receive_pages;
    Memory& memory = host.world.allocate(pages * abi::kPageBytes + abi::kShadowBytes, Layout::kContiguous);
    std::fill_n(memory.data(), memory.size(), 0);
    return {reinterpret_cast<u64*>(memory.data()), *try_register(memory, request)};
}

OwnCq& Provider::create_cq(u32 entries)
{
    const u32 slots = 2 * (entries + 1);
    const Buffer buffer = register_buffer({.use = abi::kCqRing, .cq_pages = pages_for(slots)});
    u64* shadow = buffer.words + pages_for(slots) * abi::kPageBytes / sizeof(u64);
    Call call = Call::with(abi::CqRequest{reinterpret_cast<u64>(buffer.words), reinterpret_cast<u64>(shadow)});
    return cqs_.emplace_back(OwnCq{*host.create_cq(slots, &process, &call), buffer, shadow, slots});
}

OwnQp& Provider::create_qp(OwnCq& send_cq, OwnCq& recv_cq, QpOptions options)
{
    hca_qp_caps& caps = options.caps;
    const u32 stride = receive_stride(caps);
    const u32 send_quanta = std::bit_ceil(caps.max_send_wr * send_stride(caps) + abi::kSpareSendQuanta);
    const u32 receive_quanta = std::max(std::bit_ceil(caps.max_recv_wr * stride + 1), 8 * stride);
    caps.max_send_wr = send_quanta / send_stride(caps);
    caps.max_recv_wr = receive_quanta / stride;
    const Buffer buffer = register_buffer(
        {.use = abi::kQpRings, .receive_pages = pages_for(receive_quanta), .send_pages = pages_for(send_quanta)});

    // A QP's context is needed before the QP exists, so it points to where the QP's address will be.
    OwnQp*& context = contexts_.emplace_back();
    Call call = Call::with(abi::QpRequest{reinterpret_cast<u64>(buffer.words), reinterpret_cast<u64>(&context)});
    Qp& qp = *host.create_qp(pd, send_cq.cq, recv_cq.cq, options, &call);
    context = &qps_.emplace_back(
        OwnQp{*this, qp, buffer, call.replied<abi::QpReply>(), queue_at(buffer.words, send_quanta, 0),
              queue_at(buffer.words + send_quanta * abi::kQuantumWords, receive_quanta, stride)});
    return *context;
}

Region& Provider::expose(size_t bytes)
{
    Call call = Call::with(abi::MemoryRequest{.use = abi::kData, .cq_pages = 0xdead});
    return *host.register_memory(pd, host.world.allocate(bytes), kAllAccess, &call);
}

u32 Provider::scan_until_idle()
{
    u32 scans = 1;
    for (; process.scan(); ++scans) {
        if (scans == 10'000)
            die("scans never find the process idle");
    }
    return scans;
}

}  // namespace sim::irdma
