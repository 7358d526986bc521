// SPDX-License-Identifier: GPL-2.0
// A device's log of findings. It has a fixed size, and a mistake that a process repeats takes one place in it.
#pragma once

#include "core/base/lock.h"
#include "core/fault/text.h"
#include "core/qp/failure.h"
#include "core/strict/api.h"

namespace softhca::strict {

enum class Kind : u8 {
    kBufferChanged,
    kUnfenced,
    kStaleRegistration,
    kUseAfterDereg,
    kQueueOverflow,
    kConnectionMismatch,
    kMissingReceive,
    kRefusedVerb,
};

// A bit for each of the kinds that are named, with commas between them.
std::optional<u32> parse_kinds(Text names);

// Whose mistake it is. With no QP, it is the calling process's, or else a kernel consumer's.
struct Suspect {
    env_qp* qp = nullptr;
    bool is_caller = false;
    hca_qp_type type{};
    u32 qpn = 0;
    u32 peer_qpn = 0;
    bool rings_have_wr_id = false;
};

struct Mistake {
    Kind kind;
    u64 variant = 0;  // Tells it from other mistakes of its kind.
    Culprit request{};
    // A correct program may make this call to learn what the device can do.
    bool may_be_probe = false;
};

// A process chooses its own name, so that is made safe to put between quotes.
TextWriter& operator<<(TextWriter& text, const env_process& process);

// Any context, but not under a lock of class ENV_LOCK_TABLE.
class Findings : Immovable {
public:
    static constexpr u32 kKept = 64;

    explicit Findings(const hca_strict_config& config) : config_(config) {}

    bool wants(Kind kind) const { return (config_.suppressed >> static_cast<u32>(kind) & 1) == 0; }

    // `explain` writes what is wrong and what to do about it, with no double quote.
    template <typename Explain>
    void add(const Suspect& suspect, const Mistake& mistake, const Explain& explain)
    {
        record(suspect, mistake, &explain,
               [](const void* given, TextWriter& text) { (*static_cast<const Explain*>(given))(text); });
    }

    // False past the last. They are in no order.
    bool read(u32 index, std::span<char> line);

private:
    struct Entry {
        u64 number;  // Zero for a vacant one.
        u64 count;
        u64 variant;
        u32 pid;
        Kind kind;
        bool may_be_probe;
        std::array<char, HCA_FINDING_BYTES - 64> fields;
    };
    using Explainer = void (*)(const void* given, TextWriter& text);

    void record(const Suspect& suspect, const Mistake& mistake, const void* given, Explainer explain);
    Entry* place_for(const Mistake& mistake, u32 pid);

    const hca_strict_config config_;
    SpinLock lock_{ENV_LOCK_TABLE};
    u64 made_ = 0;
    std::array<Entry, kKept> entries_{};
};

}  // namespace softhca::strict
