// SPDX-License-Identifier: GPL-2.0
// The verbs of every object but the QP, and the notifications that the core sends them.
#include <algorithm>
#include <cstdlib>

#include "kunit/host/sim/kernel.h"
#include "kunit/host/sim/world.h"

namespace sim {

int Object::destroy()
{
    if (!alive_)
        die("a test destroyed an object twice");
    const int error = release();
    alive_ = error != 0;
    kernel().check_nothing_held("after destroying an object");
    return error;
}

Ring::Ring(size_t size, u32 ring_flags) : flags(ring_flags)
{
    size = (size + kPageBytes - 1) / kPageBytes * kPageBytes;
    bytes = {static_cast<u8*>(std::aligned_alloc(kPageBytes, size)), size};
    std::memset(bytes.data(), 0, size);
}

Ring::~Ring()
{
    std::free(bytes.data());
}

std::span<u8> Process::map(u64 offset)
{
    const auto found = rings.find(offset);
    return found == rings.end() ? std::span<u8>{} : mapped_.emplace_back(found->second)->bytes;
}

bool Process::scan()
{
    return hca_context_scan(handle);
}

int Process::release()
{
    hca_context_destroy(handle);
    require(rings.empty(), "a ring outlived its context");
    return 0;
}

int Pd::release()
{
    hca_pd_destroy(handle);
    return 0;
}

int Ah::release()
{
    const AtomicContext atomic;
    hca_ah_destroy(handle);
    return 0;
}

hca_sge Region::sge(size_t offset, size_t length) const
{
    return {iova + offset, static_cast<u32>(length == kToEnd ? memory->size() - offset : length), key};
}

Request Region::stage(Memory& pages, u32 access, u8 page_shift)
{
    const AtomicContext atomic;
    const u64 page_bytes = u64{1} << page_shift;
    u32 index = 0;
    for (u64 at = pages.address() & -page_bytes; at < pages.address() + pages.size(); at += page_bytes) {
        const u64 page = pages.data() != nullptr ? at : reinterpret_cast<u64>(pages.page_at(at));
        require(hca_mr_stage_page(handle, index++, page) == 0, "a page could not be staged");
    }
    memory = &pages;
    iova = pages.address();
    key = next_key(key);
    return fast_register(key, iova, pages.size(), access, page_shift);
}

int Region::release()
{
    return hca_mr_destroy(handle);
}

std::vector<hca_wc> Cq::poll(u32 most)
{
    std::vector<hca_wc> all;
    if (library != nullptr) {
        for (library->poll(); all.size() < most && !polled.empty(); polled.pop_front())
            all.push_back(polled.front());
        return all;
    }
    const AtomicContext atomic;
    while (all.size() < most) {
        hca_wc batch[16];
        const u32 count = hca_cq_poll(handle, batch, std::min<size_t>(std::size(batch), most - all.size()));
        if (count == 0)
            break;
        all.insert(all.end(), batch, batch + count);
    }
    return all;
}

hca_wc Cq::await()
{
    std::vector<hca_wc> found;
    if (host.world.run_until([&] { return !(found = poll(1)).empty(); }))
        return found[0];
    fail("a completion never came");
    return {.status = kNoCompletion};
}

bool Cq::arm(bool solicited_only)
{
    const AtomicContext atomic;
    return hca_cq_arm(handle, solicited_only);
}

int Cq::resize(u32 wanted, Call* call)
{
    const int error = hca_cq_resize(handle, &wanted, call);
    if (error == 0)
        entries = wanted;
    return error;
}

int Cq::release()
{
    hca_cq_destroy(handle);
    return 0;
}

int Srq::try_receive(const Sges& sges, u64 wr_id)
{
    const AtomicContext atomic;
    const env_recv_wr wr{.wr = {wr_id, sges.data(), static_cast<u32>(sges.size())}};
    const env_recv_wr untouched{};
    const env_recv_wr* bad = &untouched;
    const int error = hca_srq_post(handle, &wr, &bad);
    require(bad == (error == 0 ? &untouched : &wr), "bad_wr is written on failure, and only then");
    return error;
}

void Srq::receive(const Sges& sges, u64 wr_id)
{
    if (const int error = try_receive(sges, wr_id))
        fail("an SRQ refused a receive with " + std::to_string(error));
}

int Srq::modify(hca_srq_attr wanted, u32 mask, Call* call)
{
    return hca_srq_modify(handle, &wanted, mask, call);
}

hca_srq_attr Srq::query() const
{
    hca_srq_attr attr{};
    hca_srq_query(handle, &attr);
    return attr;
}

int Srq::release()
{
    hca_srq_destroy(handle);
    return 0;
}

namespace {

template <typename T, typename Handle>
T& living(Handle* handle)
{
    T& object = *static_cast<T*>(handle);
    require(object.alive(), "the core notified an object that was destroyed");
    return object;
}

}  // namespace
}  // namespace sim

void env_cq_notify(env_cq* cq)
{
    ++sim::living<sim::Cq>(cq).notifications;
}

void env_cq_event(env_cq* cq, hca_event event)
{
    sim::living<sim::Cq>(cq).events.push_back(event);
}

void env_srq_event(env_srq* srq, hca_event event)
{
    sim::living<sim::Srq>(srq).events.push_back(event);
}

void env_qp_event(env_qp* qp, hca_event event)
{
    sim::living<sim::Qp>(qp).events.push_back(event);
}
