// SPDX-License-Identifier: GPL-2.0
// Each rule of T4's host half, with CQEs of 32 bytes and of 64.
#include "hw/t4/wqe.h"
#include "kunit/support/t4_bench.h"

namespace softhca::t4 {
namespace {

class Rules : public Bench {
public:
    using Bench::Bench;

    void requests_are_encoded()
    {
        const Sge sge{0x1122'3344'5566'7788, 9, 0x0a0b'0c0d};
        Wqe wqe{};
        EXPECT(encode_send({{.operation = HCA_SEND, .flags = HCA_SIGNALLED | HCA_SOLICITED}, &sge, 1}, wqe) ==
               Errno::kOk);
        EXPECT(wqe.bytes[0] == 0x15 && wqe.bytes[1] == 0x05 && wqe.bytes[32] == 0x83);
        EXPECT(wqe.get<Be32>(40) == sge.key && wqe.get<Be32>(44) == 9 && wqe.get<Be64>(48) == sge.address);
        encode_receive({&sge, 1}, wqe = {});
        EXPECT(wqe.bytes[0] == 0x17 && wqe.bytes[8] == 0x83 && wqe.get<Be32>(16) == sge.key);
        EXPECT(encode_send({{.operation = HCA_FETCH_ADD}}, wqe) == Errno::kInvalid);
    }

    void registration_and_invalidation_reach_the_device()
    {
        hca_work work{.remote_address = 0x5000, .rkey = 0x1234, .operation = HCA_FAST_REG};
        work.fast_reg = {70'000, HCA_LOCAL_WRITE | HCA_REMOTE_READ, 16};
        Wqe wqe{};
        SendRequest request{};
        EXPECT(encode_send({work}, wqe) == Errno::kOk);
        decode_send(wqe, Poster::kKernel, request, {});
        const auto& decoded = request.work.fast_reg;
        EXPECT(request.work.rkey == 0x1234 && request.work.remote_address == 0x5000 && decoded.length == 70'000 &&
               decoded.access == work.fast_reg.access && decoded.page_shift == 16);

        work = {.invalidate_key = 0x1234, .operation = HCA_LOCAL_INV};
        EXPECT(encode_send({work}, wqe = {}) == Errno::kOk);
        decode_send(wqe, Poster::kKernel, request = {}, {});
        EXPECT(request.work.operation == HCA_LOCAL_INV && request.work.invalidate_key == 0x1234);
    }

    void the_software_cq_is_polled_first()
    {
        post(qp, 1);
        write(qp.sent(0));
        cq.finished().push({.wr_id = 2});
        EXPECT(yields({2, 1}));
    }

    void early_completions_wait_their_turn()
    {
        for (const u64 wr_id : {1, 2, 3})
            post(qp, wr_id);
        write(qp.sent(2));
        write(qp.sent(1));
        EXPECT(yields({}));
        write(qp.sent(0));
        EXPECT(yields({1, 2, 3}));
    }

    void a_signalled_completion_retires_unsignalled_work()
    {
        for (u32 lap = 0; lap < 10; ++lap) {
            for (u32 i = 1; i <= kDepth; ++i)
                post(qp, i, HCA_WRITE, i == kDepth);
            EXPECT(qp.post(9, HCA_WRITE, true) == Errno::kNoMemory);
            write(qp.sent((lap * kDepth + kDepth - 1) % (kDepth + 1)));
            EXPECT(yields({kDepth}));
        }
    }

    void a_response_completes_the_oldest_read()
    {
        post(qp, 1, HCA_READ, true, 100);
        post(qp, 2);
        post(qp, 3, HCA_READ, true, 300);
        write(qp.sent(1));
        write(qp.responded());
        EXPECT(yields({1, 2}) && wcs[0].opcode == HCA_WC_READ && wcs[0].length == 100);
        write(qp.responded());
        EXPECT(yields({3}) && wcs[0].length == 300);
    }

    void an_unsignalled_read_is_silent()
    {
        post(qp, 1, HCA_READ, false, 100);
        post(qp, 2, HCA_READ, true, 200);
        write(qp.responded());
        EXPECT(yields({}));
        write(qp.responded());
        EXPECT(yields({2}) && wcs[0].length == 200);
    }

    void strays_are_silent()
    {
        post(qp, 1, HCA_READ);
        write({.qpn = qp.sends.qpn(), .opcode = abi::kReadResponse, .key = abi::kUnsolicitedKey});
        write({.qpn = qp.sends.qpn(), .opcode = abi::kTerminate});
        write({.qpn = 999, .from_send_queue = true});
        write({.qpn = 999, .opcode = abi::kSend, .msn = 1});
        EXPECT(yields({}) && !qp.failed);
    }

    void an_egress_error_is_silent_and_fails_the_qp()
    {
        post(qp, 1, HCA_READ);
        write(
            {.qpn = qp.sends.qpn(), .from_send_queue = true, .opcode = abi::kReadResponse, .outcome = {abi::kBadKey}});
        EXPECT(yields({}) && qp.failed);
    }

    void a_gap_in_the_msns_fails_the_qp()
    {
        receive(qp, 1);
        receive(qp, 2);
        write(qp.received(1));
        EXPECT(yields({1}) && wcs[0].length == 10 && !qp.failed);
        write(qp.received(3));
        EXPECT(yields({2}) && wcs[0].status != HCA_SUCCESS && wcs[0].vendor_error == abi::kBadMsn && qp.failed);
    }

    void every_status_has_a_verbs_status()
    {
        for (u32 error = 0; error <= abi::kErrorMask; ++error) {
            post(qp, error);
            write(qp.sent(error % (kDepth + 1), static_cast<abi::Error>(error)));
            EXPECT(yields({error}) && wcs[0].vendor_error == error && (wcs[0].status == HCA_SUCCESS) == (error == 0));
            EXPECT((wcs[0].status == HCA_FLUSHED) == (error == abi::kFlushed));
            EXPECT((wcs[0].status == HCA_LOCAL_LENGTH_ERROR) == (error == abi::kOutOfBounds));
        }
    }

    void a_flush_adds_one_entry_for_each_that_remains()
    {
        for (const u64 wr_id : {1, 2, 3}) {
            post(qp, wr_id);
            receive(qp, 10 + wr_id);
        }
        post(other, 21);
        write(qp.received(1));
        write(other.sent(0));
        write(qp.sent(0));

        SoftwareCq& out = cq.absorb();
        qp.receives.flush(3, 0, out);
        qp.sends.flush(3, 2, out);
        EXPECT(yields({11, 21, 1, 12, 13, 2, 3}));
        for (u32 i = 0; i < 7; ++i)
            EXPECT(wcs[i].status == (i < 3 ? HCA_SUCCESS : HCA_FLUSHED));
    }

    void a_flushed_qp_ignores_cqes_and_drains_later_posts()
    {
        post(qp, 1);
        qp.sends.flush(1, 1, cq.absorb());
        qp.receives.flush(0, 0, cq.absorb());
        write(qp.sent(0));
        write(qp.received(1));
        EXPECT(yields({1}) && !qp.failed);

        post(qp, 2, HCA_WRITE, false);
        qp.sends.flush(2, 1, cq.absorb());
        EXPECT(yields({2}) && wcs[0].status == HCA_FLUSHED);
    }

    void srq_posts_wait_for_their_entry()
    {
        for (u64 wr_id = 1; wr_id <= kDepth; ++wr_id)
            EXPECT(srq.post({wr_id}) == Errno::kOk);
        EXPECT(srq.post({9}) == Errno::kNoMemory);
        write(other_sharer.received(1, kFirstSrqEntry + 1));
        write(other_sharer.received(2, kFirstSrqEntry + 2));
        EXPECT(yields({2, 3}));

        EXPECT(srq.post({5}) == Errno::kOk && srq.backlog() == 0);
        EXPECT(srq.post({6}) == Errno::kOk && srq.backlog() == 1);
        write(sharer.received(1, kFirstSrqEntry));
        EXPECT(yields({1}) && srq.backlog() == 0);
        write(sharer.received(2, kFirstSrqEntry));
        EXPECT(yields({6}));
    }

    void a_failed_qp_flushes_only_the_srq_entry_that_it_held()
    {
        EXPECT(srq.post({1}) == Errno::kOk && srq.post({2}) == Errno::kOk);
        sharer.receives.flush(0, kFirstSrqEntry, cq.absorb());
        write(other_sharer.received(1, kFirstSrqEntry + 1));
        EXPECT(yields({1, 2}) && wcs[0].status == HCA_FLUSHED && wcs[1].status == HCA_SUCCESS);
    }
};

template <void (Rules::*kRule)()>
void run(void* test, unsigned cqe_bytes)
{
    const Owned<Rules> rules = make<Rules>(test).take();
    if (EXPECT(rules && rules->set_up(cqe_bytes) == Errno::kOk))
        (*rules.*kRule)();
}

}  // namespace

#define SIZED(rule, bytes) (softhca_case{#rule "_" #bytes, run<&Rules::rule>, bytes})
#define BOTH_SIZES(rule) SIZED(rule, 32), SIZED(rule, 64)

extern "C" constinit const softhca_case softhca_t4_host_cases[] = {
    BOTH_SIZES(requests_are_encoded),
    BOTH_SIZES(registration_and_invalidation_reach_the_device),
    BOTH_SIZES(the_software_cq_is_polled_first),
    BOTH_SIZES(early_completions_wait_their_turn),
    BOTH_SIZES(a_signalled_completion_retires_unsignalled_work),
    BOTH_SIZES(a_response_completes_the_oldest_read),
    BOTH_SIZES(an_unsignalled_read_is_silent),
    BOTH_SIZES(strays_are_silent),
    BOTH_SIZES(an_egress_error_is_silent_and_fails_the_qp),
    BOTH_SIZES(a_gap_in_the_msns_fails_the_qp),
    BOTH_SIZES(every_status_has_a_verbs_status),
    BOTH_SIZES(a_flush_adds_one_entry_for_each_that_remains),
    BOTH_SIZES(a_flushed_qp_ignores_cqes_and_drains_later_posts),
    BOTH_SIZES(srq_posts_wait_for_their_entry),
    BOTH_SIZES(a_failed_qp_flushes_only_the_srq_entry_that_it_held),
    {},
};

}  // namespace softhca::t4
