// SPDX-License-Identifier: GPL-2.0
// The WQEs that irdma's host half writes, by the bit positions of the hardware. verbs.c has the rules for its queues.
#include "hw/irdma/wqe.h"
#include "kunit/support/cases.h"

namespace softhca::irdma {
namespace {

constexpr Sge kSge{0x1122'3344'5566'7788, 9, 0x0a0b'0c0d};

struct Encoded {
    explicit Encoded(const hca_send_wr& wr, hca_qp_type type = HCA_QP_RC)
        : error(encode_send(wr, Dialect::of(type), wqe).error())
    {
    }
    explicit Encoded(const hca_work& work, hca_qp_type type = HCA_QP_RC) : Encoded({work, &kSge, 1}, type) {}

    u32 opcode() const { return wqe[3] >> 32 & 0x3f; }
    u32 key() const { return static_cast<u32>(wqe[3]); }
    bool bit(u32 position) const { return (wqe[3] >> position & 1) != 0; }
    bool has_fragment_at(u32 word) const
    {
        return wqe[word] == kSge.address && wqe[word + 1] << 1 == (u64{kSge.length} << 32 | kSge.key) << 1;
    }

    Wqe wqe{};
    Errno error;
};

void each_send_has_its_opcode(void* test, unsigned /*variant*/)
{
    const Encoded plain{hca_work{.operation = HCA_SEND}};
    EXPECT(plain.opcode() == 3 && plain.has_fragment_at(0));
    EXPECT(Encoded{hca_work{.operation = HCA_SEND, .flags = HCA_SOLICITED}}.opcode() == 5);
    const Encoded invalidating{hca_work{.invalidate_key = 77, .operation = HCA_SEND_INV}};
    EXPECT(invalidating.opcode() == 4 && invalidating.key() == 77);
    EXPECT(Encoded{hca_work{.operation = HCA_SEND_INV, .flags = HCA_SOLICITED}}.opcode() == 6);
}

void writes_and_reads_name_their_target(void* test, unsigned /*variant*/)
{
    const Encoded write{hca_work{.remote_address = 0x5000, .rkey = 7, .operation = HCA_WRITE}};
    EXPECT(write.opcode() == 0 && write.key() == 7 && write.wqe[2] == 0x5000);
    EXPECT(Encoded{hca_work{.operation = HCA_WRITE_IMM, .flags = HCA_SOLICITED}}.opcode() == 0xd);
    EXPECT(Encoded{hca_work{.operation = HCA_READ}}.opcode() == 1);
    EXPECT(Encoded{hca_work{.operation = HCA_READ_INV}}.opcode() == 0xb);
}

void an_immediate_takes_the_first_fragments_place(void* test, unsigned /*variant*/)
{
    for (const u8 operation : {HCA_SEND_IMM, HCA_WRITE_IMM}) {
        const Encoded encoded{hca_work{.immediate = reorder<std::endian::big>(0x1234U), .operation = operation}};
        EXPECT(encoded.bit(47) && encoded.wqe[0] == 0x1234 && encoded.has_fragment_at(4));
    }
}

void an_immediate_needs_the_qps_capability(void* test, unsigned /*variant*/)
{
    EXPECT(Encoded{hca_work{.operation = HCA_SEND_IMM}, HCA_QP_UD}.error == Errno::kOk);
    EXPECT(Encoded{hca_work{.operation = HCA_SEND_IMM}, HCA_QP_GSI}.error == Errno::kInvalid);
    EXPECT(Encoded{hca_work{.operation = HCA_WRITE_IMM}, HCA_QP_UD}.error == Errno::kInvalid);
}

void inline_data_steps_around_the_valid_bits(void* test, unsigned /*variant*/)
{
    std::array<u8, abi::kMaxInline + 1> data;
    for (u32 i = 0; i < data.size(); ++i)
        data[i] = i + 1;
    Sge sge{reinterpret_cast<u64>(data.data()), 40};
    for (const u8 operation : {HCA_SEND, HCA_WRITE}) {
        const Encoded encoded{hca_send_wr{{.operation = operation, .flags = HCA_INLINE}, &sge, 1}};
        const auto* bytes = reinterpret_cast<const u8*>(encoded.wqe.data());
        EXPECT(encoded.bit(57) && (encoded.wqe[3] >> 48 & 0xff) == 40);
        EXPECT(bytes[8] == 1 && bytes[15] == 8 && bytes[32] == 9 && bytes[62] == 39 && bytes[64] == 40);
    }
    sge.length = data.size();
    EXPECT(Encoded{hca_send_wr{{.operation = HCA_SEND, .flags = HCA_INLINE}, &sge, 1}}.error == Errno::kInvalid);
}

void signalling_and_the_read_fence_are_flags(void* test, unsigned /*variant*/)
{
    const Encoded signalled{hca_work{.operation = HCA_WRITE, .flags = HCA_SIGNALLED}};
    const Encoded fenced{hca_work{.operation = HCA_WRITE, .flags = HCA_FENCE}};
    EXPECT(signalled.bit(62) && !signalled.bit(60) && fenced.bit(60) && !fenced.bit(62));
}

void a_read_has_a_limit_on_sges(void* test, unsigned /*variant*/)
{
    const std::array<Sge, abi::kMaxReadFragments + 1> sges{};
    EXPECT(Encoded{hca_send_wr{{.operation = HCA_READ}, sges.data(), abi::kMaxReadFragments}}.error == Errno::kOk);
    EXPECT(Encoded{hca_send_wr{{.operation = HCA_READ}, sges.data(), sges.size()}}.error == Errno::kInvalid);
}

void registration_carries_page_size_key_rights_and_fence(void* test, unsigned /*variant*/)
{
    hca_work work{.remote_address = 0x5000, .rkey = 0x1234, .operation = HCA_FAST_REG};
    work.fast_reg = {70'000, HCA_LOCAL_WRITE | HCA_REMOTE_READ, 21};
    const Encoded encoded{work};
    SendRequest request{};
    EXPECT(encoded.opcode() == 9 && encoded.key() == 0x1234 && encoded.bit(61));
    EXPECT(decode_send(encoded.wqe, Dialect::of(HCA_QP_RC), request, {}) && request.work.fast_reg.page_shift == 21 &&
           request.work.fast_reg.access == work.fast_reg.access && request.work.fast_reg.length == 70'000);
    work.fast_reg.page_shift = 13;
    EXPECT(Encoded{work}.error == Errno::kInvalid);

    const Encoded invalidation{hca_work{.invalidate_key = 0x1234, .operation = HCA_LOCAL_INV, .flags = HCA_FENCE}};
    EXPECT(invalidation.opcode() == 0xa && invalidation.wqe[1] == 0x1234 && invalidation.bit(61));
}

void a_datagram_names_its_handle_qkey_and_qp(void* test, unsigned /*variant*/)
{
    hca_work work{.operation = HCA_SEND};
    work.datagram = {.ah = 5, .qpn = 0x12'3456, .qkey = 0x8001'0000};
    const Encoded encoded{work, HCA_QP_GSI};
    EXPECT(encoded.key() == 5 && encoded.wqe[2] == 0x0012'3456'8001'0000);
}

}  // namespace

#define CASE(body) (softhca_case{#body, body})

extern "C" constinit const softhca_case softhca_irdma_host_cases[] = {
    CASE(each_send_has_its_opcode),
    CASE(writes_and_reads_name_their_target),
    CASE(an_immediate_takes_the_first_fragments_place),
    CASE(an_immediate_needs_the_qps_capability),
    CASE(inline_data_steps_around_the_valid_bits),
    CASE(signalling_and_the_read_fence_are_flags),
    CASE(a_read_has_a_limit_on_sges),
    CASE(registration_carries_page_size_key_rights_and_fence),
    CASE(a_datagram_names_its_handle_qkey_and_qp),
    {},
};

}  // namespace softhca::irdma
