// SPDX-License-Identifier: GPL-2.0
// A process's side of the irdma format. Its polling has the stock provider's history, which the device must work
// around.
#pragma once

#include "hw/irdma/wqe.h"
#include "kunit/host/sim/pair.h"

namespace sim::irdma {

namespace abi = softhca::irdma::abi;
using softhca::irdma::Position;
using softhca::irdma::Wqe;

// A buffer on the provider's heap, zeroed and registered to hold a queue.
struct Buffer {
    u64* words;
    Region& region;
};

// One work queue, and the requests in it that have not been reported.
struct OwnQueue {
    struct Posted {
        Position at;
        u64 wr_id;
    };

    // Copies a WQE in, after any padding.
    void put(Wqe wqe, u32 quanta, u64 wr_id);
    u64& header(Position at) const { return words[ring.index(at) * abi::kQuantumWords + abi::kHeaderWord]; }

    u64* words;
    softhca::irdma::WorkRing ring;
    u32 stride;  // Zero for a send queue.
    Position head = 0;
    std::deque<Posted> posted;  // Padding too.
};

class Provider;

struct OwnQp {
    // Writes a WQE and stores to the doorbell page. Nothing happens until the process is scanned.
    void post(const Request& request);
    void post(const Wqe& wqe, u32 quanta, u64 wr_id = 0);
    void receive(const Sges& sges, u64 wr_id = 0);

    Provider& provider;
    Qp& qp;
    Buffer buffer;
    abi::QpReply reply;
    OwnQueue sends, receives;
};

struct Polled {
    u64 wr_id;
    std::array<u64, 2 * abi::kQuantumWords> words;  // The entry, and any extension.

    u64 header() const { return words[abi::kHeaderWord]; }
    u32 minor() const { return abi::cqe::kMinor.of(header()); }
};

struct OwnCq {
    std::vector<Polled> poll(size_t most = ~size_t{0});
    void arm(bool solicited_only) const;
    u64& shadow(size_t offset) const { return shadow_words[offset / sizeof(u64)]; }

    Cq& cq;
    Buffer buffer;
    u64* shadow_words;
    u32 slots;
    u64 consumed = 0;
    u32 idle_entries = 0;  // Flush entries that found their queue empty. Each ended a poll early.

private:
    u64* slot(u64 count) const { return buffer.words + count % slots * abi::kQuantumWords; }
    void consume(u32 count);
};

class Provider {
public:
    explicit Provider(Host& owner);

    Created<Region> try_register(Memory& memory, const abi::MemoryRequest& request);
    Buffer register_buffer(const abi::MemoryRequest& request);
    OwnCq& create_cq(u32 entries);
    // `options` has the depths that an application would ask for.
    OwnQp& create_qp(OwnCq& send_cq, OwnCq& recv_cq, QpOptions options = {});
    Region& expose(size_t bytes);
    // Scans as the doorbell's poller does, until there is no more activity, and returns how often.
    u32 scan_until_idle();

    Host& host;
    Call opening;
    Process& process;
    Pd& pd;
    u32& doorbell;

private:
    std::deque<OwnCq> cqs_;
    std::deque<OwnQp> qps_;
    std::deque<OwnQp*> contexts_;
};

}  // namespace sim::irdma
