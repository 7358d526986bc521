// SPDX-License-Identifier: GPL-2.0
// A failure is one line of NAME=VALUE fields. A value that may have a blank in it is quoted.
#include "core/qp/failure.h"

#include "core/fault/vocabulary.h"

namespace softhca {
namespace {

using namespace std::string_view_literals;

constexpr std::pair<hca_operation, Text> kOperations[] = {
    {HCA_WRITE, "write"},
    {HCA_WRITE_IMM, "write-with-immediate"},
    {HCA_SEND, "send"},
    {HCA_SEND_IMM, "send-with-immediate"},
    {HCA_SEND_INV, "send-with-invalidate"},
    {HCA_READ, "read"},
    {HCA_READ_INV, "read-with-invalidate"},
    {HCA_COMPARE_SWAP, "compare-and-swap"},
    {HCA_FETCH_ADD, "fetch-and-add"},
    {HCA_ATOMIC_WRITE, "atomic-write"},
    {HCA_FLUSH, "flush"},
    {HCA_LOCAL_INV, "local-invalidate"},
    {HCA_BIND, "bind"},
    {HCA_FAST_REG, "fast-register"},
    {HCA_NOP, "no-operation"},
};

void describe_request(TextWriter& line, bool has_wr_id, Text name, u64 wr_id, u32 bytes)
{
    line << " request="sv << name;
    if (has_wr_id)
        line << " wr_id="sv << Hex{wr_id};
    line << " bytes="sv << u64{bytes};
}

void describe_send(TextWriter& line, bool has_wr_id, const SendEntry& entry)
{
    const hca_work& work = entry.work();
    describe_request(line, has_wr_id, look_up(kOperations, work.operation, "unknown"sv), work.wr_id, entry.length());
    if (entry.is(kWrites | kAnsweredOperations))
        line << " remote_address="sv << Hex{work.remote_address} << " rkey="sv << Hex{work.rkey};
    if (entry.failed())
        line << " status="sv << vocabulary::name_of(vocabulary::kStatuses, u32{entry.status()});
    if (entry.is_injected())
        line << " injected=yes"sv;
}

void describe_refusal(TextWriter& line, const KeyRefusal& refusal)
{
    line << " key="sv << Hex{refusal.wanted.key};
    if (refusal.wanted.length != 0)
        line << " key_address="sv << Hex{refusal.wanted.address} << " key_bytes="sv << u64{refusal.wanted.length};
    if (refusal.region_bytes != 0)
        line << " region_address="sv << Hex{refusal.region_address} << " region_bytes="sv << refusal.region_bytes;
    line << " check=\""sv << refusal.check << "\""sv;
}

}  // namespace

void describe_requests(TextWriter& line, const Culprit& culprit, bool has_wr_id)
{
    if (culprit.send != nullptr)
        describe_send(line, has_wr_id, *culprit.send);
    if (culprit.peers_operation)
        line << " peers_request="sv << look_up(kOperations, *culprit.peers_operation, "unknown"sv);
    if (culprit.receive)
        describe_request(line, has_wr_id, "receive"sv, culprit.receive->wr_id, culprit.receive->bytes);
}

void describe_failure(std::span<char> text, hca_qp_type type, const char* cause, const Culprit& culprit, bool has_wr_id)
{
    TextWriter line{text};
    line << "type="sv << vocabulary::name_of(vocabulary::kTypes, type_bit(type)) << " cause=\""sv << cause << "\""sv;
    describe_requests(line, culprit, has_wr_id);
    if (culprit.key != nullptr)
        describe_refusal(line, *culprit.key);
}

}  // namespace softhca
