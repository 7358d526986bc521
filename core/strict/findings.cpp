// SPDX-License-Identifier: GPL-2.0
// A finding is one line of NAME=VALUE fields, as a failure is.
#include "core/strict/findings.h"

#include "core/fault/vocabulary.h"

namespace softhca::strict {
namespace {

constexpr vocabulary::Word<Kind> kKinds[] = {
    {"buffer-changed", Kind::kBufferChanged},         {"unfenced", Kind::kUnfenced},
    {"stale-registration", Kind::kStaleRegistration}, {"use-after-dereg", Kind::kUseAfterDereg},
    {"queue-overflow", Kind::kQueueOverflow},         {"connection-mismatch", Kind::kConnectionMismatch},
    {"missing-receive", Kind::kMissingReceive},       {"refused-verb", Kind::kRefusedVerb},
};

void write_name(TextWriter& text, const env_process& process)
{
    for (const char& letter : process.name) {
        if (letter == '\0')
            break;
        text << (letter == '"' || letter == '\\' ? Text{"?"} : Text{&letter, 1});
    }
}

void write_time(TextWriter& text)
{
    const u64 microseconds = env_wall_clock() / 1000;
    text << "time=" << microseconds / 1'000'000 << ".";
    for (u64 unit = 100'000; unit != 0; unit /= 10)
        text << microseconds / unit % 10;
}

void write_suspect(TextWriter& text, const Suspect& suspect, const env_process& process)
{
    if (process.pid != 0)
        text << " cgroup=" << process.cgroup << " pid=" << process.pid;
    text << (process.pid != 0 ? " process=\"" : " module=\"");
    write_name(text, process);
    text << "\"";
    if (suspect.qp != nullptr)
        text << " qp=" << suspect.qpn << " type=" << vocabulary::name_of(vocabulary::kTypes, type_bit(suspect.type));
    if (suspect.peer_qpn != 0)
        text << " peer_qp=" << suspect.peer_qpn;
}

}  // namespace

std::optional<u32> parse_kinds(Text names)
{
    u32 kinds = 0;
    while (!names.empty()) {
        const Text name = take_until(names, ",\n");
        u32 bit = 0;
        for (const auto& word : kKinds)
            bit |= word.name == name ? 1U << static_cast<u32>(word.meaning) : 0;
        if (bit == 0 && !name.empty())
            return {};
        kinds |= bit;
    }
    return kinds;
}

TextWriter& operator<<(TextWriter& text, const env_process& process)
{
    if (process.pid == 0)
        return text << "the kernel";
    write_name(text, process);
    return text << "[" << process.pid << "]";
}

// That of the same mistake, or else a vacant one, or the oldest probe's, or the oldest. A probe displaces only a probe.
Findings::Entry* Findings::place_for(const Mistake& mistake, u32 pid)
{
    const auto worth = [](const Entry& entry) {
        return std::pair{entry.number != 0 && !entry.may_be_probe, entry.number};
    };
    Entry* cheapest = entries_.data();
    for (Entry& entry : entries_) {
        if (entry.number != 0 && entry.kind == mistake.kind && entry.variant == mistake.variant && entry.pid == pid)
            return &entry;
        if (worth(entry) < worth(*cheapest))
            cheapest = &entry;
    }
    if (mistake.may_be_probe && worth(*cheapest).first)
        return nullptr;
    cheapest->number = ++made_;
    cheapest->count = 0;
    cheapest->variant = mistake.variant;
    cheapest->pid = pid;
    cheapest->kind = mistake.kind;
    cheapest->may_be_probe = mistake.may_be_probe;
    return cheapest;
}

void Findings::record(const Suspect& suspect, const Mistake& mistake, const void* given, Explainer explain)
{
    if (!wants(mistake.kind))
        return;
    env_process process{};
    if (suspect.qp != nullptr || suspect.is_caller)
        env_identify(suspect.qp, &process);
    const Text kind = vocabulary::name_of(kKinds, mistake.kind);
    {
        const Guard guard{lock_};
        Entry* entry = place_for(mistake, process.pid);
        if (entry == nullptr || entry->count++ != 0)
            return;
        TextWriter text{entry->fields};
        write_time(text);
        text << " kind=" << kind << (mistake.may_be_probe ? " probe=maybe" : "");
        write_suspect(text, suspect, process);
        describe_requests(text, mistake.request, suspect.rings_have_wr_id);
        text << " message=\"";
        explain(given, text);
    }
    if (config_.mode == HCA_STRICT_OFF || mistake.may_be_probe)
        return;
    env_finding_logged(kind.data(), &process);  // The names are literals, and so terminated.
    if (config_.mode == HCA_STRICT_STOP && process.pid != 0)
        env_stop_process(suspect.qp);
}

// The message's quote is closed here, in case that has been cut short.
bool Findings::read(u32 index, std::span<char> line)
{
    const Guard guard{lock_};
    if (index >= kKept || entries_[index].number == 0)
        return false;
    const Entry& entry = entries_[index];
    TextWriter{line} << "number=" << entry.number << " count=" << entry.count << " " << entry.fields.data() << "\"";
    return true;
}

}  // namespace softhca::strict
