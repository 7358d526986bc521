// SPDX-License-Identifier: GPL-2.0
// Fuzzes the T4 format's rings and doorbells.
#include "kunit/host/fuzz/rings.h"
#include "kunit/host/sim/t4_provider.h"

namespace sim::t4 {
namespace {

class User {
public:
    User(Host& host, Input& input)
        : input_(input), provider_(host),
          cq_(provider_.create_cq(4, input.ConsumeBool() ? abi::kShortCqeBytes : abi::kLongCqeBytes)),
          srq_(provider_.create_srq(3)), shares_(input.ConsumeBool()),
          qp_(provider_.create_qp(cq_, cq_, {.caps = {3, 3, 2, 2, 16}, .srq = shares_ ? &srq_.srq : nullptr}))
    {
    }

    Qp& qp() const { return qp_.qp; }
    Region& expose(size_t bytes) { return provider_.expose(bytes); }

    std::vector<std::span<u8>> pages() const
    {
        return {used(qp_.sends), used(shares_ ? srq_.queue : qp_.receives), cq_.arm_page.first(8),
                cq_.ring.subspan(size_t{cq_.entries} * cq_.cqe_bytes, sizeof(abi::Status))};
    }

    void post(const Request& request) { qp_.ring_sends(slots(qp_.sends.put(wqe_for(request)))); }

    void receive(const Sges& sges)
    {
        if (shares_)
            srq_.receive(sges);
        else
            qp_.ring_receives(slots(qp_.receives.put(receive_wqe(sges))));
    }

    void poll() { cq_.poll(); }

private:
    static std::span<u8> used(const MappedQueue& queue)
    {
        return queue.ring.first(size_t{queue.slots} * abi::kSlotBytes + sizeof(abi::Status));
    }

    // Now and then a doorbell lies, and often the WQE changes before it.
    u32 slots(u32 filled)
    {
        input_.disturb(pages()[input_.below(2)]);
        return input_.below(16) == 1 ? input_.below(64) : filled;
    }

    Input& input_;
    Provider provider_;
    MappedCq cq_;
    MappedSrq srq_;
    bool shares_;
    MappedQp qp_;
};

}  // namespace
}  // namespace sim::t4

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size)
{
    return sim::fuzz_rings<sim::t4::User>("t4", data, size);
}
