// SPDX-License-Identifier: GPL-2.0
// Fuzzes the control path of every format. A well-behaved provider makes one QP. Its private requests are then sent
// again, changed, for objects of every type, and those that are granted are modified, scribbled on and given traffic.
#include <algorithm>

#include "kunit/host/fuzz/input.h"

namespace sim {
namespace {

constexpr u64 kDomain = 1;
constexpr hca_qp_caps kCaps = {4, 4, 2, 2, 16};
constexpr size_t kMostObjects = 6;  // Of one kind.

template <typename T>
std::span<u8> bytes_of(T& value)
{
    return {reinterpret_cast<u8*>(&value), sizeof(value)};
}

class Intruder {
public:
    explicit Intruder(Input& input)
        : input_(input), host_(world_.add_host({.format = input.below(format_count()), .batching = true, .tid = true})),
          peer_(world_.add_host({.batching = true, .tid = true})), first_(open_as_process(host_, {.caps = kCaps}, 15)),
          process_(*host_.latest_process), requests_(host_.private_requests), cqs_{&first_.send_cq, &first_.recv_cq}
    {
        world_.logging = world_.inspecting = false;
        for (const Host::PrivateRequest& request : requests_) {
            note_own_ring(request.range.address);
            for (size_t at = 0; at + sizeof(u64) <= request.bytes.size(); at += sizeof(u64))
                note_own_ring(be64toh(load_big_endian(std::span{request.bytes}.subspan(at, sizeof(u64)))));
        }
    }

    void step()
    {
        using Step = void (Intruder::*)();
        static constexpr Step kSteps[] = {&Intruder::create_qp, &Intruder::advance,    &Intruder::scribble,
                                          &Intruder::modify,    &Intruder::run,        &Intruder::send_packet,
                                          &Intruder::create_cq, &Intruder::create_srq, &Intruder::register_queue,
                                          &Intruder::resize,    &Intruder::destroy_qp, &Intruder::open};
        (this->*input_.PickValueInArray(kSteps))();
    }

private:
    // A changed request may name any part of a ring's pages.
    void note_own_ring(u64 address)
    {
        if (Memory* memory = world_.memory_at(address); memory != nullptr && memory->data() != nullptr) {
            const size_t offset = address - memory->address();
            memory->margins_are_guarded = false;
            own_rings_.emplace_back(memory->data() + offset, std::min<size_t>(memory->size() - offset, 512));
        }
    }

    template <typename T>
    T* pick(const std::vector<T*>& objects)
    {
        return objects.empty() ? nullptr : objects[input_.below(objects.size())];
    }

    template <typename T>
    static void keep(std::vector<T*>& objects, Created<T> created)
    {
        if (created.object != nullptr && objects.size() < kMostObjects)
            objects.push_back(created.object);
    }

    // Sizes stay small enough that a queue takes little memory, or are far too large.
    u32 size() { return input_.PickValueInArray({15U, 4U, 0U, 1U, 3U, 16U, 63U, 1U << 30, ~0U}); }

    Host::PrivateRequest request_for(Object::Kind kind)
    {
        const auto found = std::ranges::find(requests_, kind, &Host::PrivateRequest::kind);
        Host::PrivateRequest request = found != requests_.end() ? *found : requests_[input_.below(requests_.size())];
        if (input_.below(8) == 1 || found == requests_.end())
            request.bytes.resize(input_.below(64));
        input_.disturb(request.bytes);
        return request;
    }

    Call call_for(Object::Kind kind)
    {
        return {request_for(kind).bytes, input_.below(8) == 1 ? input_.below(64) : 256};
    }

    void open()
    {
        Call call = call_for(Object::kProcess);
        (void)host_.open(call);
    }

    void create_cq()
    {
        Call call = call_for(Object::kCq);
        keep(cqs_, host_.create_cq(size(), &process_, &call, input_.below(4)));
    }

    void create_srq()
    {
        Call call = call_for(Object::kSrq);
        keep(srqs_, host_.create_srq(first_.pd, {size(), size(), size()}, &call,
                                     input_.ConsumeBool() ? pick(cqs_) : nullptr, kDomain));
    }

    // Some providers register the memory of a queue before they ask for the queue.
    void register_queue()
    {
        Host::PrivateRequest request = requests_[input_.below(requests_.size())];
        Memory* memory = world_.memory_at(request.range.address);
        if (memory == nullptr)
            return;
        input_.disturb(request.bytes);
        Call call{request.bytes};
        (void)host_.register_range(first_.pd, *memory, request.range, &call);
    }

    void create_qp()
    {
        QpOptions options{.type = input_.PickValueInArray(
                              {HCA_QP_RC, HCA_QP_UC, HCA_QP_UD, HCA_QP_XRC_INITIATOR, HCA_QP_XRC_TARGET, HCA_QP_GSI}),
                          .caps = input_.ConsumeBool() ? hca_qp_caps{size(), size(), size(), size(), size()} : kCaps,
                          .srq = input_.ConsumeBool() ? pick(srqs_) : nullptr,
                          .xrc_domain = kDomain};
        Call call = call_for(Object::kQp);
        keep(qps_, host_.create_qp(first_.pd, *pick(cqs_), *pick(cqs_), options, &call));
    }

    void destroy_qp()
    {
        if (Qp* qp = pick(qps_)) {
            require(qp->destroy() == 0, "a QP could not be destroyed");
            std::erase(qps_, qp);
        }
    }

    void resize()
    {
        Call call = call_for(Object::kCq);
        if (Srq* srq = input_.ConsumeBool() ? pick(srqs_) : nullptr)
            (void)srq->modify({size(), size(), size()}, input_.below(5), &call);
        else
            (void)pick(cqs_)->resize(size(), &call);
    }

    // A legal change of state.
    void advance()
    {
        Qp* qp = pick(qps_);
        if (qp == nullptr)
            return;
        const hca_qp_state state = input_.PickValueInArray({HCA_RTS, HCA_ERR, HCA_INIT, HCA_RTR, HCA_SQD, HCA_RESET});
        if (qp->state() < state && state <= HCA_RTS)
            qp->connect(peer_.qp, kConnection, state);
        else
            (void)qp->move_to(state);
    }

    // One that is nearly legal. Some formats take a modify for a doorbell.
    void modify()
    {
        Qp* qp = pick(qps_);
        if (qp == nullptr)
            return;
        hca_qp_attr attr = qp->attributes_for(peer_.qp, kConnection);
        attr.state = input_.below(HCA_ERR + 2);
        u32 mask = input_.ConsumeBool() ? qp->mask_for(static_cast<hca_qp_state>(attr.state % (HCA_ERR + 1))) : 0;
        mask ^= input_.ConsumeBool() ? 1U << input_.below(21) : 0;
        if (input_.ConsumeBool())
            attr.sq_psn = attr.rq_psn = input_.below(8);
        input_.disturb(bytes_of(attr).first(offsetof(hca_qp_attr, en_sqd_async_notify)).subspan(sizeof(attr.av)));
        input_.disturb(bytes_of(attr.av.traffic_class));
        (void)qp->modify(attr, mask);
    }

    // On the rings that the device has made, and on the memory that the private requests name.
    void scribble()
    {
        std::vector<std::span<u8>> places = own_rings_;
        for (const auto& [offset, ring] : process_.rings) {
            if ((ring->flags & ENV_RING_READ_ONLY) == 0)
                places.push_back(ring->bytes.first(512));
        }
        input_.disturb(places[input_.below(places.size())]);
    }

    void send_packet()
    {
        const Qp* qp = pick(qps_);
        if (qp == nullptr || qp->state() < HCA_RTR)
            return;
        Packet packet = qp->forge(input_.PickValueInArray<u8>({kSendOnly, kSendFirst, kWriteOnlyImmediate}));
        packet.opcode |= input_.PickValueInArray<u8>({0, kUc, kUd, kXrc});
        packet.payload.resize(input_.ConsumeBool() ? kConnection.mtu : 0);
        packet.srq = input_.below(4);
        world_.inject(packet);
    }

    void run()
    {
        process_.scan();
        if (Qp* qp = pick(qps_))
            (void)hca_qp_doorbell(qp->handle);
        world_.run_for(kMillisecond);
    }

    static constexpr Connection kConnection{.mtu = 256, .retry_cnt = 1, .rnr_retry = 1};

    Input& input_;
    World world_;
    Host& host_;
    End peer_;
    const Queues first_;
    Process& process_;
    const std::vector<Host::PrivateRequest> requests_;
    std::vector<Cq*> cqs_;
    std::vector<Srq*> srqs_;
    std::vector<Qp*> qps_;
    std::vector<std::span<u8>> own_rings_;
};

}  // namespace
}  // namespace sim

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size)
{
    sim::Input input{data, size};
    sim::Intruder intruder{input};
    while (input.has_more())
        intruder.step();
    return 0;
}
