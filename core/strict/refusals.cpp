// SPDX-License-Identifier: GPL-2.0
// The words are libibverbs', since those are what the programmer has typed.
#include "core/strict/refusals.h"

#include "core/fault/vocabulary.h"

namespace softhca::strict {
namespace {

constexpr const char* kStates[] = {"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"};

// By their bits in enum ibv_qp_attr_mask.
constexpr const char* kAttributes[] = {
    "STATE",
    "CUR_STATE",
    "EN_SQD_ASYNC_NOTIFY",
    "ACCESS_FLAGS",
    "PKEY_INDEX",
    "PORT",
    "QKEY",
    "AV",
    "PATH_MTU",
    "TIMEOUT",
    "RETRY_CNT",
    "RNR_RETRY",
    "RQ_PSN",
    "MAX_QP_RD_ATOMIC",
    "ALT_PATH",
    "MIN_RNR_TIMER",
    "SQ_PSN",
    "MAX_DEST_RD_ATOMIC",
    "PATH_MIG_STATE",
    "CAP",
    "DEST_QPN",
};

void write_attributes(TextWriter& text, u32 mask)
{
    for (const char* separator = ""; mask != 0; mask &= mask - 1, separator = ", ") {
        const u32 bit = std::countr_zero(mask);
        text << separator << (bit < std::size(kAttributes) ? kAttributes[bit] : "an unknown attribute");
    }
}

void write_modify_error(TextWriter& text, const ModifyError& error)
{
    text << kStates[error.from] << " to " << kStates[error.to];
    switch (error.why) {
    case ModifyError::kNoSuchTransition:
        text << " is no transition. Go from RESET through INIT and RTR to RTS.";
        break;
    case ModifyError::kDraining:
        text << " comes while the send queue is draining. Wait for IBV_EVENT_SQ_DRAINED.";
        break;
    case ModifyError::kLacks:
        write_attributes(text << " lacks ", error.attributes);
        text << ". Set that, and add it to attr_mask.";
        break;
    case ModifyError::kForbids:
        write_attributes(text << " does not take ", error.attributes);
        text << " on this type of QP. Take that out of attr_mask.";
        break;
    case ModifyError::kBadValue:
        write_attributes(text << " has a bad ", error.attributes);
        if (error.attributes == HCA_ATTR_PATH_MTU)
            text << ". Give one of IBV_MTU_256 to IBV_MTU_4096, and not a number of bytes.";
        else if (error.least == error.most)
            text << ", " << error.value << ". It must be " << error.most << ".";
        else
            text << ", " << error.value << ". It must be from " << error.least << " to " << error.most << ".";
    }
}

// Literals are told apart by their addresses.
u64 variant_of(const char* literal)
{
    return reinterpret_cast<u64>(literal);
}

}  // namespace

template <typename Explain>
bool Refusal::report(u64 variant, Probe probe, const Explain& explain) const
{
    const Mistake mistake{Kind::kRefusedVerb, variant * 31 + variant_of(verb_), {}, probe == Probe::kMaybe};
    findings_.add(suspect_, mistake, [&](TextWriter& text) {
        text << verb_ << " fails with ";
        if (const Text name = vocabulary::name_of(vocabulary::kErrnos, static_cast<u32>(error_)); name[0] == 'E')
            text << name;
        else
            text << "error " << static_cast<u32>(error_);
        explain(text << ": ");
    });
    return true;
}

// Asking is how a program learns that a feature is missing.
bool Refusal::say(const char* sentences) const
{
    return report(variant_of(sentences), Probe{error_ == Errno::kNotSupported},
                  [&](TextWriter& text) { text << sentences; });
}

bool Refusal::exceeds(const char* field, u64 value, const char* limit, u64 most, Probe probe) const
{
    return value > most && report(variant_of(field), probe, [&](TextWriter& text) {
               text << field << " is " << value << ", but the device's " << limit << " is " << most
                    << ". Ask for no more than that.";
           });
}

void Refusal::of_modify(const ModifyError& error) const
{
    report(u64{error.attributes} << 12 | error.why << 8 | error.from << 4 | error.to, Probe::kNo,
           [&](TextWriter& text) { write_modify_error(text, error); });
}

void Refusal::of_post(hca_qp_state state) const
{
    report(state, Probe::kNo,
           [&](TextWriter& text) { text << "the QP is in " << kStates[state] << ". Move it to RTS first."; });
}

void Refusal::of_address() const
{
    say(error_ == Errno::kInvalid
            ? "the GID at sgid_index and dgid are not both IPv4 or both IPv6. Choose a source of dgid's family."
            : "this process cannot send from the GID at sgid_index to dgid. Choose an address of its own network.");
}

void Refusal::of_count(const char* limit, u32 most, u32 in_use) const
{
    if (error_ == Errno::kNotSupported) {
        say("this device does not have that, or not with these flags. Do without, or use another format.");
    } else if (in_use >= most) {
        report(variant_of(limit), Probe::kNo, [&](TextWriter& text) {
            text << "the device's " << limit << " is " << most << ", and all are in use. Destroy some first.";
        });
    } else if (error_ == Errno::kNoMemory) {
        say("there is no memory for it. Check ulimit -l, and the cgroup's limit.");
    } else {
        say("the device cannot make that. Check the arguments against ibv_query_device.");
    }
}

// No query gives the limit on inline data, so libraries find it by trial.
void Refusal::of_qp(const hca_limits& limits, const hca_qp_spec& spec, u32 in_use) const
{
    const hca_qp_caps& caps = spec.caps;
    if (error_ == Errno::kNotSupported ||
        !(exceeds("max_send_wr", caps.max_send_wr, "max_qp_wr", limits.max_qp_wr) ||
          exceeds("max_recv_wr", caps.max_recv_wr, "max_qp_wr", limits.max_qp_wr) ||
          exceeds("max_send_sge", caps.max_send_sge, "max_sge", limits.max_send_sge) ||
          exceeds("max_recv_sge", caps.max_recv_sge, "limit", limits.max_recv_sge) ||
          exceeds("max_inline_data", caps.max_inline, "limit", limits.max_inline, Probe::kMaybe)))
        of_count("max_qp", limits.max_qp, in_use);
}

void Refusal::of_cq(const hca_limits& limits, u32 entries, u32 in_use) const
{
    if (entries == 0)
        say("cqe is 0. Ask for at least 1.");
    else if (!exceeds("cqe", entries, "max_cqe", limits.max_cqe))
        of_count("max_cq", limits.max_cq, in_use);
}

void Refusal::of_srq(const hca_limits& limits, const hca_srq_attr& attr, u32 in_use) const
{
    if (error_ == Errno::kInvalid && attr.max_wr == 0)
        say("max_wr is 0. Ask for at least 1.");
    else if (error_ == Errno::kNotSupported || !(exceeds("max_wr", attr.max_wr, "max_srq_wr", limits.max_srq_wr) ||
                                                 exceeds("max_sge", attr.max_sge, "max_srq_sge", limits.max_srq_sge)))
        of_count("max_srq", limits.max_srq, in_use);
}

void Refusal::of_srq_change(const hca_limits& limits, const hca_srq_attr& attr) const
{
    if (error_ != Errno::kInvalid)
        of_count("max_srq", limits.max_srq, 0);
    else if (!exceeds("max_wr", attr.max_wr, "max_srq_wr", limits.max_srq_wr))
        say("max_wr would be 0, or less than srq_limit or the receives that are posted. Keep it above those.");
}

void Refusal::of_region(const hca_limits& limits, const hca_mr_spec& spec, u32 in_use) const
{
    if (error_ == Errno::kBadAddress) {
        report(0, Probe::kNo, [&](TextWriter& text) {
            text << "the " << spec.length << " bytes at " << Hex{spec.address} << " are not all mapped"
                 << ((spec.access & HCA_LOCAL_WRITE) != 0 ? " and writable" : "") << ". Check the address and length.";
        });
    } else if (error_ == Errno::kBusy) {
        of_deregistration();
    } else if (check_access(spec.access & ~HCA_ON_DEMAND) == Errno::kInvalid) {
        say("remote writes and atomics need IBV_ACCESS_LOCAL_WRITE. Add that flag.");
    } else if (error_ == Errno::kNotPermitted || (error_ == Errno::kNoMemory && in_use < limits.max_mr)) {
        report(1, Probe::kNo, [&](TextWriter& text) {
            text << spec.length << " more bytes cannot be pinned. Raise RLIMIT_MEMLOCK with ulimit -l, or pin less.";
        });
    } else if (error_ != Errno::kInvalid || !exceeds("length", spec.length, "max_mr_size", limits.max_mr_bytes)) {
        of_count("max_mr", limits.max_mr, in_use);
    }
}

void Refusal::of_deregistration() const
{
    say("a memory window is bound to the region. Invalidate or deallocate the window first.");
}

}  // namespace softhca::strict
