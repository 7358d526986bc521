// SPDX-License-Identifier: GPL-2.0
// WRITEs from post to completion through the whole core with no network, against their bare copies and CRCs.
#include <benchmark/benchmark.h>

#include <cstring>

#include "core/roce/wire/crc32.h"
#include "kunit/host/bench/bare_env.h"

namespace softhca {
namespace {

constexpr u32 kMtu = 4096;
constexpr u32 kLongest = 64 * 1024;
constexpr u32 kMostChained = 64;

struct Memory {
    alignas(4096) std::array<u8, kLongest> source, target;
} memory;

void must(int error)
{
    if (error != 0)
        std::abort();
}

// Two QPs of one device. It lasts as long as the program.
class Loop {
public:
    Loop()
    {
        const hca_device_config config{.batching = true};
        hca_device* device = nullptr;
        hca_pd* pd = nullptr;
        hca_mr* region = nullptr;
        u32 entries = kMostChained;
        const hca_mr_spec all{address_of(memory.source), sizeof(memory), address_of(memory.source),
                              HCA_LOCAL_WRITE | HCA_REMOTE_WRITE};
        must(hca_device_create(&config, &device));
        must(hca_pd_create(device, nullptr, nullptr, &pd));
        must(hca_cq_create(device, nullptr, nullptr, &entries, 0, nullptr, &cq_));
        must(hca_mr_register(pd, &all, nullptr, &region));
        key_ = hca_mr_key(region);
        for (env_qp& qp : qps_) {
            hca_qp_spec spec{pd, cq_, cq_, nullptr, {kMostChained, 1, 1, 1}, HCA_QP_RC};
            must(hca_qp_create(&qp, &spec, nullptr, &qp.core));
        }
        connect(qps_[0], qps_[1]);
        connect(qps_[1], qps_[0]);
    }

    void write(u32 bytes, u32 count)
    {
        const Sge sge{address_of(memory.source), bytes, key_};
        for (u32 i = 0; i < count; ++i) {
            const hca_work work{.remote_address = address_of(memory.target), .rkey = key_, .flags = HCA_SIGNALLED};
            chain_[i] = {{work, &sge, 1}, i + 1 < count ? &chain_[i + 1] : nullptr};
        }
        const env_send_wr* bad = nullptr;
        must(hca_qp_post_send(qps_[0].core, chain_.data(), &bad));
        for (const int end : {0, 1, 0}) {
            hca_run run{1, ~0U, ~0U, counters_.data(), scratch_.data()};
            hca_qp_run(qps_[end].core, &run);
        }
        must(hca_cq_poll(cq_, completions_.data(), count) == count ? completions_[count - 1].status : 1);
    }

private:
    static u64 address_of(const auto& bytes) { return reinterpret_cast<u64>(bytes.data()); }

    static void connect(env_qp& qp, env_qp& peer)
    {
        qp.peer = &peer;
        hca_qp_attr attr{
            .access = HCA_REMOTE_WRITE, .dest_qp_num = hca_qp_number(peer.core), .path_mtu = kMtu, .port = 1};
        store_unaligned(attr.av.source, Gid::from_ipv4(1));
        store_unaligned(attr.av.destination, Gid::from_ipv4(1));
        for (const u32 mask : {HCA_ATTR_ACCESS | HCA_ATTR_PKEY_INDEX | HCA_ATTR_PORT,
                               HCA_ATTR_AV | HCA_ATTR_PATH_MTU | HCA_ATTR_DEST_QPN | HCA_ATTR_RQ_PSN |
                                   HCA_ATTR_MAX_DEST_RD_ATOMIC | HCA_ATTR_MIN_RNR_TIMER,
                               HCA_ATTR_SQ_PSN | HCA_ATTR_TIMEOUT | HCA_ATTR_RETRY_CNT | HCA_ATTR_RNR_RETRY |
                                   HCA_ATTR_MAX_QP_RD_ATOMIC}) {
            ++attr.state;
            must(hca_qp_modify(qp.core, &attr, mask | HCA_ATTR_STATE));
        }
    }

    alignas(64) std::array<u8, HCA_SCRATCH_BYTES> scratch_{};
    std::array<env_qp, 2> qps_;
    hca_cq* cq_ = nullptr;
    u32 key_ = 0;
    std::array<u64, HCA_COUNTERS> counters_{};
    std::array<env_send_wr, kMostChained> chain_{};
    std::array<hca_wc, kMostChained> completions_{};
};

void core_write(benchmark::State& state)
{
    static Loop loop;
    const auto bytes = static_cast<u32>(state.range(0));
    const auto count = static_cast<u32>(state.range(1));
    while (state.KeepRunningBatch(count))
        loop.write(bytes, count);
    state.SetBytesProcessed(state.iterations() * bytes);
}
BENCHMARK(core_write)->ArgNames({"bytes", "chained"})->Args({kLongest, 1})->Args({64, 1})->Args({64, kMostChained});

// The sender's fused copy and CRC into packets, and then the receiver's CRC and copy.
void bare_copies_and_crcs(benchmark::State& state)
{
    constexpr u32 kHeaderBytes = 12;
    constexpr u32 kPacketBytes = kHeaderBytes + kMtu + 4;
    std::vector<u8> packets(size_t{kLongest} / kMtu * kPacketBytes);
    const env_vector vector = env_vector_begin();
    while (state.KeepRunning()) {
        for (size_t i = 0; i < kLongest / kMtu; ++i) {
            u8* payload = &packets[i * kPacketBytes + kHeaderBytes];
            benchmark::DoNotOptimize(copy_and_crc32(vector, ~0U, payload, &memory.source[i * kMtu], kMtu));
        }
        for (size_t i = 0; i < kLongest / kMtu; ++i) {
            const u8* payload = &packets[i * kPacketBytes + kHeaderBytes];
            benchmark::DoNotOptimize(crc32(vector, ~0U, payload, kMtu));
            vector_copy(vector, &memory.target[i * kMtu], payload, kMtu);
        }
    }
    state.SetBytesProcessed(state.iterations() * kLongest);
}
BENCHMARK(bare_copies_and_crcs);

}  // namespace
}  // namespace softhca
