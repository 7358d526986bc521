// SPDX-License-Identifier: GPL-2.0
// The environment's side of each verbs object. A Host makes and owns them, and they outlast their `handle`.
#pragma once

#include <cstring>
#include <deque>
#include <map>
#include <memory>

#include "kunit/host/sim/memory.h"
#include "kunit/host/sim/packet.h"
#include "kunit/host/sim/request.h"

// What a provider sends with one verb, and what it gets back.
struct env_call {
    sim::Bytes request;
    size_t reply_room = 256;
    sim::Bytes reply;

    template <typename T>
    static env_call with(const T& value)
    {
        const auto* bytes = reinterpret_cast<const sim::u8*>(&value);
        return {.request = {bytes, bytes + sizeof(T)}};
    }

    template <typename T>
    T replied() const
    {
        T value{};
        sim::require(!reply.empty(), "the verb made no reply");
        if (!reply.empty())
            std::memcpy(&value, reply.data(), std::min(sizeof(T), reply.size()));
        return value;
    }
};

// A received train's UDP payload, in pieces that are allocations of their own.
struct env_buffer {
    sim::Bytes ip_header;
    std::vector<sim::Bytes> pieces;
    std::vector<sim::u32> ends;
};

struct env_context {};
struct env_cq {};
struct env_srq {};
struct env_qp {};

namespace sim {

class Host;
using Call = env_call;
using Events = std::vector<hca_event>;

class Object : Pinned {
public:
    // In the order in which a host destroys what is left.
    enum Kind { kQp, kAh, kWindow, kRegion, kSrq, kCq, kPd, kProcess, kKinds };

    explicit Object(Host& owner) : host(owner) {}
    virtual ~Object() = default;

    // Zero or a negative errno.
    int destroy();
    bool alive() const { return alive_; }

    Host& host;

private:
    virtual int release() = 0;
    bool alive_ = true;
};

// What a create verb gave. Using the object of one that failed ends the test.
template <typename T>
struct Created {
    T* object;
    int error;

    T& operator*() const { return *operator->(); }
    T* operator->() const
    {
        if (object == nullptr)
            die("a create verb failed with " + std::to_string(error));
        return object;
    }
};

struct Ring {
    Ring(size_t size, u32 ring_flags);
    ~Ring();
    Ring(const Ring&) = delete;

    std::span<u8> bytes;  // Whole pages.
    u32 flags;
};

// An open device.
struct Process : Object, env_context {
    using Object::Object;

    // Empty if no ring has that offset. The mapping lasts as long as the world does.
    std::span<u8> map(u64 offset);
    // What a store to a trap page leads to. True if it found work.
    bool scan();

    hca_context* handle = nullptr;
    std::map<u64, std::shared_ptr<Ring>> rings;  // Those that can be mapped now, by offset.

private:
    int release() override;
    std::vector<std::shared_ptr<Ring>> mapped_;
};

struct Pd : Object {
    using Object::Object;
    hca_pd* handle = nullptr;

private:
    int release() override;
};

struct Ah : Object {
    using Object::Object;
    u32 number() const { return hca_ah_number(handle); }
    hca_ah* handle = nullptr;

private:
    int release() override;
};

// A region or a window. Offsets count from its first byte.
struct Region : Object {
    using Object::Object;

    hca_sge sge(size_t offset = 0, size_t length = kToEnd) const;
    Remote at(size_t offset = 0) const { return {iova + offset, key}; }
    Bytes bytes(size_t offset = 0, size_t length = kToEnd) const { return memory->bytes(offset, length); }
    u64 word(size_t offset = 0) const { return memory->word(offset); }
    // Stages all of `pages` for a fast region, and returns the request that registers them under the next key.
    Request stage(Memory& pages, u32 access, u8 page_shift = kPageShift);

    hca_mr* handle = nullptr;
    Memory* memory = nullptr;
    u64 iova = 0;
    u32 key = 0;

private:
    int release() override;
};

struct Qp;

// Does a provider library's work for one QP of a process, so that a test can use it as it would a kernel consumer's.
class Library : Pinned {
public:
    virtual ~Library() = default;
    virtual void post(const Request& request) = 0;
    virtual void receive(const Sges& sges, u64 wr_id) = 0;
    // Moves all that the rings have to the CQs' `polled`.
    virtual void poll() = 0;
    // Another QP with the same PD and CQs, to which nothing can be posted.
    virtual Qp& another_qp() = 0;
};

struct Cq : Object, env_cq {
    using Object::Object;

    std::vector<hca_wc> poll(u32 most = ~0U);
    // Runs the world until there is a completion. If none comes, that is a failure and the status is kNoCompletion.
    hca_wc await();
    bool arm(bool solicited_only = false);
    int resize(u32 wanted, Call* call = nullptr);

    static constexpr u8 kNoCompletion = 0xff;
    hca_cq* handle = nullptr;
    u32 entries = 0;
    u32 notifications = 0;
    Library* library = nullptr;
    std::deque<hca_wc> polled;  // By the library.
    Events events;

private:
    int release() override;
};

struct Srq : Object, env_srq {
    using Object::Object;

    int try_receive(const Sges& sges, u64 wr_id = 0);
    void receive(const Sges& sges, u64 wr_id = 0);
    int modify(hca_srq_attr wanted, u32 mask, Call* call = nullptr);
    hca_srq_attr query() const;

    hca_srq* handle = nullptr;
    hca_srq_attr granted{};
    Events events;

private:
    int release() override;
};

constexpr u32 kRemoteAccess = HCA_REMOTE_WRITE | HCA_REMOTE_READ | HCA_REMOTE_ATOMIC | HCA_FLUSH_GLOBAL;
constexpr u32 kAllAccess = HCA_LOCAL_WRITE | kRemoteAccess;
constexpr u32 kQkey = 0x1122'3344;

// The attributes that take a QP to RTS.
struct Connection {
    bool ipv6 = false;
    u32 mtu = 1024;
    u32 access = kRemoteAccess;
    u8 timeout = 12;  // 16.8 ms
    u8 retry_cnt = 7, rnr_retry = 7;
    u8 min_rnr_timer = 1;  // 10 us
    u8 max_rd_atomic = 16, max_dest_rd_atomic = 16;
    u32 qkey = kQkey;
    u8 traffic_class = 0, hop_limit = 64;
    u32 flow_label = 0;
};

struct Qp : Object, env_qp {
    using Object::Object;

    int modify(const hca_qp_attr& attr, u32 mask);
    // A change of state with no other attribute.
    int move_to(hca_qp_state state);
    // What the step from the state before `state` must carry, for this type of QP. INIT, RTR or RTS.
    u32 mask_for(hca_qp_state state) const;
    hca_qp_attr attributes_for(const Qp& peer, const Connection& connection) const;
    // From RESET, INIT or RTR up to `state`.
    void connect(const Qp& peer, const Connection& connection = {}, hca_qp_state state = HCA_RTS);

    hca_qp_attr query() const;
    hca_qp_state state() const { return static_cast<hca_qp_state>(query().state); }
    struct hca_qp_report report() const;
    u64 counter(hca_counter which) const;
    std::array<u64, HCA_COUNTERS> counters{};

    // For a kernel consumer, or with a library. Without `try_`, a refusal is a failure. Nothing is sent until the world
    // runs.
    int try_post(const Request& request) { return try_post_chain({&request, 1}); }
    int try_post_chain(std::span<const Request> chain, size_t* accepted = nullptr);
    void post(const Request& request);
    int try_receive(const Sges& sges, u64 wr_id = 0);
    void receive(const Sges& sges, u64 wr_id = 0);
    // A process's system call after posting. The QP runs within it.
    void doorbell();

    // A packet to this QP from the peer that it was connected to, `psn_offset` past the first PSN of its kind.
    Packet forge(u8 opcode, int psn_offset = 0) const;

    hca_qp* handle = nullptr;
    u32 number = 0;
    hca_qp_type type = HCA_QP_RC;
    hca_qp_caps caps{};
    u32 first_psn = 0;  // Of what it sends. Random, unless it is set before either end connects.
    Events events;
    u64 runs = 0;
    env_process creator{};
    std::unique_ptr<Library> library;

    // ---- The gate, for the simulator's own use ----

    struct Arrival {
        std::shared_ptr<env_buffer> buffer;
        hca_arrival view;
    };

    void wake(Time after = 0);
    void run();

    std::deque<Arrival> inbox;
    std::optional<Arrival> being_read;
    std::deque<std::pair<Time, u32>> departures;  // Of packets in a local queue, with their sizes.

private:
    int release() override;
    void cancel_run();

    Packet from_peer_;
    u32 peer_first_psn_ = 0;
    std::optional<std::pair<Time, u64>> next_run_;
};

}  // namespace sim
