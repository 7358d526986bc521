// SPDX-License-Identifier: GPL-2.0
// Creates a host's objects, and hands its arrivals to their QPs.
#include "kunit/host/sim/kernel.h"
#include "kunit/host/sim/world.h"

namespace sim {
namespace {

hca_context* handle_of(const Process* process)
{
    return process != nullptr ? process->handle : nullptr;
}

}  // namespace

u32 format_count()
{
    u32 count = 0;
    while (hca_format(count) != nullptr)
        ++count;
    return count;
}

u32 format_named(const std::string& name)
{
    for (u32 index = 0; index < format_count(); ++index) {
        if (name == hca_format(index)->name)
            return index;
    }
    die("there is no format named " + name);
}

Host::Host(World& owner, u8 number, const hca_device_config& device_config)
    : world(owner), config(device_config), link(owner, *this), number_(number)
{
    if (const int error = hca_device_create(&config, &device))
        die("a device could not be created: " + std::to_string(error));
    hca_device_set_mtu(device, 4096);
    if (on_creation)
        on_creation(*this);
}

Host::~Host()
{
    for (auto& of_one_kind : objects_) {
        for (auto& object : of_one_kind)
            require(!object->alive() || object->destroy() == 0, "an object could not be destroyed");
    }
    const hca_census left = census();
    const hca_census none{};
    require(std::memcmp(&left, &none, sizeof(none)) == 0, "the census counts objects or flows after all have gone");
    hca_device_destroy(device);
}

Address Host::address(bool ipv6) const
{
    return ipv6 ? Address{0x20, 0x01, 0x0d, 0xb8, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, number_} : ipv4(192, 0, 2, number_);
}

hca_av Host::av_to(const Address& destination) const
{
    hca_av av{.interface = 2, .hop_limit = 64};
    std::memcpy(av.source, address(!is_ipv4(destination)).data(), sizeof(av.source));
    std::memcpy(av.destination, destination.data(), sizeof(av.destination));
    return av;
}

bool Host::accepts(const Address& destination) const
{
    return destination == address(!is_ipv4(destination)) || destination == alias || groups_.contains(destination);
}

hca_census Host::census() const
{
    const AtomicContext atomic;
    hca_census result{};
    hca_device_census(device, &result);
    return result;
}

template <typename T>
Created<T> Host::adopt(std::unique_ptr<T> object, Object::Kind kind, int error)
{
    kernel().check_nothing_held("after creating an object");
    require(error <= 0, "a create verb gave a positive errno");
    if (error != 0)
        return {nullptr, error};
    T* adopted = object.get();
    objects_[kind].push_back(std::move(object));
    return {adopted, 0};
}

Created<Region> Host::adopt_region(std::unique_ptr<Region> region, Object::Kind kind, int error)
{
    if (error == 0)
        region->key = hca_mr_key(region->handle);
    return adopt(std::move(region), kind, error);
}

void Host::overhear(Object::Kind kind, const Call* call, const hca_mr_spec& range)
{
    if (call != nullptr)
        private_requests.push_back({kind, call->request, range});
}

Created<Process> Host::open(Call& call)
{
    auto process = std::make_unique<Process>(*this);
    const int error = hca_context_create(device, process.get(), &call, &process->handle);
    overhear(Object::kProcess, &call);
    latest_process = error == 0 ? process.get() : latest_process;
    return adopt(std::move(process), Object::kProcess, error);
}

Created<Pd> Host::create_pd(Process* process, Call* call)
{
    auto pd = std::make_unique<Pd>(*this);
    const int error = hca_pd_create(device, handle_of(process), call, &pd->handle);
    return adopt(std::move(pd), Object::kPd, error);
}

Created<Ah> Host::create_ah(Pd& pd, const hca_av& av, Call* call)
{
    auto ah = std::make_unique<Ah>(*this);
    std::optional<AtomicContext> atomic;
    if (call == nullptr)
        atomic.emplace();
    const int error = hca_ah_create(pd.handle, &av, !atomic, call, &ah->handle);
    return adopt(std::move(ah), Object::kAh, error);
}

Created<Cq> Host::create_cq(u32 entries, Process* process, Call* call, u32 flags)
{
    auto cq = std::make_unique<Cq>(*this);
    overhear(Object::kCq, call);
    cq->entries = entries;
    const int error = hca_cq_create(device, handle_of(process), cq.get(), &cq->entries, flags, call, &cq->handle);
    return adopt(std::move(cq), Object::kCq, error);
}

Created<Srq> Host::create_srq(Pd& pd, hca_srq_attr attr, Call* call, Cq* xrc_cq, u64 xrc_domain)
{
    auto srq = std::make_unique<Srq>(*this);
    srq->granted = attr;
    const int error = xrc_cq == nullptr ? hca_srq_create(pd.handle, srq.get(), &srq->granted, call, &srq->handle)
                                        : hca_srq_create_xrc(pd.handle, srq.get(), &srq->granted, xrc_domain,
                                                             xrc_cq->handle, call, &srq->handle);
    return adopt(std::move(srq), Object::kSrq, error);
}

Created<Qp> Host::create_qp(Pd& pd, Cq& send_cq, Cq& recv_cq, const QpOptions& options, Call* call)
{
    auto qp = std::make_unique<Qp>(*this);
    overhear(Object::kQp, call);
    qp->creator = call != nullptr ? kernel().caller : env_process{.name = "consumer"};
    hca_qp_spec spec{
        .pd = pd.handle,
        .send_cq = send_cq.handle,
        .recv_cq = recv_cq.handle,
        .srq = options.srq != nullptr ? options.srq->handle : nullptr,
        .caps = options.caps,
        .type = options.type,
        .signal_all = options.signal_all,
        .device = device,
        .xrc_domain = options.xrc_domain,
    };
    const int error = hca_qp_create(qp.get(), &spec, call, &qp->handle);
    if (error == 0) {
        qp->number = hca_qp_number(qp->handle);
        hca_qp_count_into(qp->handle, qp->counters.data());
        qp->type = options.type;
        qp->caps = spec.caps;
        qp->first_psn = world.random.below(kPsnMask + 1);
        require(qps_.emplace(qp->number, qp.get()).second, "two QPs have one number");
    }
    return adopt(std::move(qp), Object::kQp, error);
}

Created<Region> Host::register_memory(Pd& pd, Memory& memory, u32 access, Call* call, std::optional<u64> iova)
{
    return register_range(pd, memory, {memory.address(), memory.size(), iova.value_or(memory.address()), access}, call);
}

Created<Region> Host::register_dmabuf(Pd& pd, Memory& memory, const hca_mr_spec& spec)
{
    auto region = std::make_unique<Region>(*this);
    region->memory = &memory;
    region->iova = spec.iova - spec.address;
    kernel().dmabufs.push_back(&memory);
    const int error = hca_mr_register_dmabuf(pd.handle, &spec, kernel().dmabufs.size() - 1, &region->handle);
    return adopt_region(std::move(region), Object::kRegion, error);
}

Created<Region> Host::register_range(Pd& pd, Memory& memory, const hca_mr_spec& spec, Call* call)
{
    auto region = std::make_unique<Region>(*this);
    region->memory = &memory;
    region->iova = spec.iova + (memory.address() - spec.address);
    overhear(Object::kRegion, call, spec);
    const int error = hca_mr_register(pd.handle, &spec, call, &region->handle);
    return adopt_region(std::move(region), Object::kRegion, error);
}

Created<Region> Host::create_dma_region(Pd& pd, u32 access)
{
    auto region = std::make_unique<Region>(*this);
    const int error = hca_mr_create_dma(pd.handle, access, &region->handle);
    return adopt_region(std::move(region), Object::kRegion, error);
}

Created<Region> Host::create_fast_region(Pd& pd, u32 max_pages)
{
    auto region = std::make_unique<Region>(*this);
    const int error = hca_mr_create_fast(pd.handle, max_pages, &region->handle);
    return adopt_region(std::move(region), Object::kRegion, error);
}

Created<Region> Host::create_window(Pd& pd, u32 type)
{
    auto window = std::make_unique<Region>(*this);
    const int error = hca_mw_create(pd.handle, type, &window->handle);
    if (error == 0)
        window_types[hca_mr_key(window->handle) >> 8] = type;
    return adopt_region(std::move(window), Object::kWindow, error);
}

void Host::forget(const Qp& qp)
{
    qps_.erase(qp.number);
    std::erase_if(groups_, [&](const auto& member) { return member.second == &qp; });
}

std::shared_ptr<env_buffer> Host::make_buffer(std::span<const Frame> train)
{
    Bytes whole;
    whole.reserve((train.size() - 1) * train.front().bytes.size() + train.back().bytes.size());
    for (const Frame& frame : train)
        whole.insert(whole.end(), frame.bytes.begin(), frame.bytes.end());

    auto buffer = std::make_shared<env_buffer>();
    buffer->ip_header = train.front().ip.ip_header(whole.size());
    const u32 size = whole.size();
    if (conditions.piece_bytes == 0) {
        buffer->pieces.push_back(std::move(whole));
        buffer->ends.push_back(size);
        return buffer;
    }
    for (u32 at = 0; at < size; at = buffer->ends.back()) {
        buffer->ends.push_back(std::min(size, at + world.random.between(1, conditions.piece_bytes)));
        buffer->pieces.emplace_back(whole.data() + at, whole.data() + buffer->ends.back());
    }
    return buffer;
}

void Host::receive(std::span<const Frame> train)
{
    const Frame& first = train.front();
    if (first.bytes.empty()) {
        ++counters[hca_rx_drop_malformed];
        return;
    }
    Qp::Arrival arrival{.buffer = make_buffer(train)};
    const u32 end = arrival.buffer->ends.back();
    arrival.view = {
        .buffer = arrival.buffer.get(),
        .ip_header = arrival.buffer->ip_header.data(),
        .packet_bytes = static_cast<u16>(first.bytes.size()),
        .source_port = first.ip.source_port,
        .vlan = first.ip.vlan,
    };

    const AtomicContext atomic;
    for (hca_arrival& view = arrival.view; view.begin < end; view.begin = view.end) {
        u32 qpn = HCA_NO_QPN;
        view.end = end;
        view.end = hca_steer(device, &view, &qpn);
        if (view.end <= view.begin || view.end > end)
            die("steering went outside the arrival");
        steer(arrival, qpn, first.ip.destination);
    }
}

void Host::steer(const Qp::Arrival& arrival, u32 qpn, const Address& destination)
{
    if (qpn == HCA_MULTICAST_QPN && groups_.contains(destination)) {
        for (auto [member, end] = groups_.equal_range(destination); member != end; ++member)
            enqueue(*member->second, arrival);
    } else if (const auto found = qps_.find(qpn); found != qps_.end()) {
        enqueue(*found->second, arrival);
    } else {
        ++counters[qpn == HCA_NO_QPN ? hca_rx_drop_malformed : hca_rx_drop_no_qp];
    }
}

void Host::enqueue(Qp& qp, const Qp::Arrival& arrival)
{
    if (qp.inbox.size() >= conditions.inbox_trains) {
        ++counters[hca_rx_drop_queue_full];
        return;
    }
    qp.inbox.push_back(arrival);
    qp.wake();
}

}  // namespace sim
