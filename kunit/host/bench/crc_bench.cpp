// SPDX-License-Identifier: GPL-2.0
// The fused copy and CRC, against memcpy followed by the best CRC-32 routines that Debian packages.
#include <benchmark/benchmark.h>
#include <isa-l/crc.h>
#include <libdeflate.h>

#include <cstring>

#include "core/roce/wire/crc32.h"
#include "kunit/host/bench/cpu.h"

namespace softhca {
namespace {

// As in a train, the source is aligned and the copy follows a 12-byte header. They lie half a page apart, because
// memcpy is many times slower on some CPUs when the two addresses are nearly equal modulo the page size.
constexpr size_t kCopyOffset = 2048 + 12;
alignas(4096) std::array<u8, 4096> source;
alignas(4096) std::array<u8, 4096 + kCopyOffset> packet;

template <typename Routine>
void add(const std::string& name, Routine routine)
{
    const auto measure = [routine](benchmark::State& state) {
        const auto bytes = static_cast<size_t>(state.range(0));
        while (state.KeepRunning())
            benchmark::DoNotOptimize(routine(&packet[kCopyOffset], source.data(), bytes));
        state.SetBytesProcessed(state.iterations() * state.range(0));
    };
    benchmark::RegisterBenchmark(("crc/" + name).c_str(), measure)->Arg(64)->Arg(1024)->Arg(4096);
}

[[maybe_unused]] const bool kRegistered = [] {
    for (const env_vector vector : usable_vectors())
        add("fused_" + vector_name(vector),
            [vector](u8* to, const u8* from, size_t bytes) { return copy_and_crc32(vector, ~0U, to, from, bytes); });
    // Summing the source spares the libraries a wait for the stores, though the driver could not safely do so.
    add("memcpy_isal", [](u8* to, const u8* from, size_t bytes) {
        std::memcpy(to, from, bytes);
        return crc32_gzip_refl(0, from, bytes);
    });
    add("memcpy_libdeflate", [](u8* to, const u8* from, size_t bytes) {
        std::memcpy(to, from, bytes);
        return libdeflate_crc32(0, from, bytes);
    });
    return true;
}();

}  // namespace
}  // namespace softhca
