// SPDX-License-Identifier: GPL-2.0
// One machine with one device: its addresses, its objects, its counters and how generous its kernel is.
#pragma once

#include <unordered_map>

#include "kunit/host/sim/link.h"
#include "kunit/host/sim/objects.h"

namespace sim {

// The index that hca_format() knows a format by.
u32 format_named(const std::string& name);
u32 format_count();

// Each host has two GIDs.
constexpr u32 kIpv6GidIndex = 0, kIpv4GidIndex = 1;

// How the kernel treats the core. It can change at any time.
struct Conditions {
    u32 send_budget = 256 * kKiB, receive_budget = 256 * kKiB;
    bool would_overtake = false;
    u32 room = 64 * kKiB;     // The most that a reservation gets beyond its least.
    double busy = 0;          // The chance that a reservation fails.
    double local_drop = 0;    // The chance that the stack drops a train, and says so.
    bool no_route = false;    // Every train is refused.
    u32 netdev_mtu = 9000;    // A longer IP packet is refused.
    u32 piece_bytes = 0;      // Unless it is zero, arrivals are cut into pieces of 1 to this many bytes.
    u32 inbox_trains = 4096;  // A QP with this many waiting loses the next.
    Time wake_jitter = 0;     // A QP that is woken runs up to this much later.
    bool cheap_vectors = true;
    bool scalar = false;  // No vector instructions.
    bool tracing = true;
};

struct QpOptions {
    hca_qp_type type = HCA_QP_RC;
    hca_qp_caps caps = {.max_send_wr = 64, .max_recv_wr = 64, .max_send_sge = 4, .max_recv_sge = 4, .max_inline = 64};
    bool signal_all = false;
    Srq* srq = nullptr;
    u64 xrc_domain = 0;
};

class Host : Pinned {
public:
    Host(World& owner, u8 number, const hca_device_config& device_config);
    // Destroys what is left, and checks that the census is then empty.
    ~Host();
    // If it is set, it hears of each new host before that has any object.
    static inline std::function<void(Host&)> on_creation;

    Address address(bool ipv6 = false) const;
    hca_av av_to(const Address& destination) const;
    const hca_limits& limits() const { return hca_format(config.format)->limits; }
    hca_census census() const;
    u64 counter(hca_counter which) const { return counters[which]; }

    // A `process` and a `call` make the object a process's. Without them it is a kernel consumer's.
    Created<Process> open(Call& call);
    Created<Pd> create_pd(Process* process = nullptr, Call* call = nullptr);
    Created<Ah> create_ah(Pd& pd, const hca_av& av, Call* call = nullptr);
    Created<Cq> create_cq(u32 entries, Process* process = nullptr, Call* call = nullptr, u32 flags = 0);
    Created<Srq> create_srq(Pd& pd, hca_srq_attr attr, Call* call = nullptr, Cq* xrc_cq = nullptr, u64 xrc_domain = 0);
    Created<Qp> create_qp(Pd& pd, Cq& send_cq, Cq& recv_cq, const QpOptions& options = {}, Call* call = nullptr);
    // The iova is the memory's address, unless one is given.
    Created<Region> register_memory(Pd& pd, Memory& memory, u32 access = kAllAccess, Call* call = nullptr,
                                    std::optional<u64> iova = {});
    // `memory` is where the region's offsets lead, for a test.
    Created<Region> register_range(Pd& pd, Memory& memory, const hca_mr_spec& spec, Call* call = nullptr);
    Created<Region> register_dmabuf(Pd& pd, Memory& memory, const hca_mr_spec& spec);
    Created<Region> create_dma_region(Pd& pd, u32 access);
    Created<Region> create_fast_region(Pd& pd, u32 max_pages);
    Created<Region> create_window(Pd& pd, u32 type);

    void join(const Address& group, Qp& qp) { groups_.emplace(group, &qp); }
    bool accepts(const Address& destination) const;

    World& world;
    const hca_device_config config;
    hca_device* device = nullptr;
    Link link;  // Into this host.
    Conditions conditions;
    std::optional<Address> alias;  // One more address that it answers to.
    bool is_remote = false;        // Whether it is on a machine of its own, where the others' sanitizer cannot look.
    std::array<u64, HCA_COUNTERS> counters{};
    std::map<u32, u8> window_types;         // By the index of the key.
    std::vector<std::string> failures;      // Of its QPs, as the core describes them.
    std::vector<std::string> retry_causes;  // From the tracepoint, while the world is logging.

    // What processes have sent with their create verbs, for a test that sends it again in another form.
    struct PrivateRequest {
        Object::Kind kind;
        Bytes bytes;
        hca_mr_spec range;  // Of a region.
    };
    std::vector<PrivateRequest> private_requests;
    Process* latest_process = nullptr;

    // ---- For the simulator's own use ----

    void receive(std::span<const Frame> train);
    void forget(const Qp& qp);

private:
    template <typename T>
    Created<T> adopt(std::unique_ptr<T> object, Object::Kind kind, int error);
    void overhear(Object::Kind kind, const Call* call, const hca_mr_spec& range = {});
    Created<Region> adopt_region(std::unique_ptr<Region> region, Object::Kind kind, int error);
    std::shared_ptr<env_buffer> make_buffer(std::span<const Frame> train);
    void steer(const Qp::Arrival& arrival, u32 qpn, const Address& destination);
    void enqueue(Qp& qp, const Qp::Arrival& arrival);

    u8 number_;
    std::array<std::vector<std::unique_ptr<Object>>, Object::kKinds> objects_;
    std::unordered_map<u32, Qp*> qps_;
    std::multimap<Address, Qp*> groups_;
};

}  // namespace sim
