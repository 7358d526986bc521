// SPDX-License-Identifier: GPL-2.0
// A failure is one line of NAME=VALUE fields. A value that may have a blank in it is quoted.
#include "core/endpoint/failure.h"

#include "core/endpoint/endpoint.h"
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

// Like the hardware's, most rings do not have the wr_id. Their provider keeps it.
void describe_request(TextWriter& line, const Endpoint& ep, Text name, u64 wr_id, u32 bytes)
{
    line << " request="sv << name;
    if (ep.device.format.rings_have_wr_id)
        line << " wr_id="sv << Hex{wr_id};
    line << " bytes="sv << u64{bytes};
}

void describe_send(TextWriter& line, const Endpoint& ep, const SendEntry& entry)
{
    const hca_work& work = entry.work();
    describe_request(line, ep, look_up(kOperations, work.operation, "unknown"sv), work.wr_id, entry.request.length);
    if (entry.is(kWrites | kAnsweredOperations))
        line << " remote_address="sv << Hex{work.remote_address} << " rkey="sv << Hex{work.rkey};
    line << " status="sv << vocabulary::name_of(vocabulary::kStatuses, u32{entry.request.status});
    if (entry.injected)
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

void log_failure(const Endpoint& ep, const char* cause, const Culprit& culprit)
{
    std::array<char, ENV_FAILURE_BYTES> text;
    TextWriter line{text};
    line << "type="sv << vocabulary::name_of(vocabulary::kTypes, type_bit(ep.traits.type)) << " cause=\""sv << cause
         << "\""sv;
    if (culprit.send != nullptr)
        describe_send(line, ep, *culprit.send);
    if (culprit.peers_operation)
        line << " peers_request="sv << look_up(kOperations, *culprit.peers_operation, "unknown"sv);
    if (culprit.took_receive)
        describe_request(line, ep, "receive"sv, ep.receive.request().wr_id, ep.receive.length());
    if (culprit.by_key)
        describe_refusal(line, ep.key_refusal);
    const bool has_peer = ep.traits.connected() && ep.attr.dest_qp_num != 0;
    env_qp_failed(ep.owner, has_peer ? &ep.attr.av : nullptr, ep.attr.dest_qp_num, text.data());
}

}  // namespace softhca
