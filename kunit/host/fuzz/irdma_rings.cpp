// SPDX-License-Identifier: GPL-2.0
// Fuzzes the irdma format's rings, shadow area and doorbell page.
#include "kunit/host/fuzz/rings.h"
#include "kunit/host/sim/irdma_provider.h"

namespace sim::irdma {
namespace {

class User {
public:
    User(Host& host, Input& input)
        : input_(input), provider_(host), cq_(provider_.create_cq(8)),
          qp_(provider_.create_qp(cq_, cq_,
                                  {.type = input.PickValueInArray({HCA_QP_RC, HCA_QP_UD}), .caps = {3, 3, 2, 2, 16}}))
    {
    }

    Qp& qp() const { return qp_.qp; }
    Region& expose(size_t bytes) { return provider_.expose(bytes); }

    std::vector<std::span<u8>> pages() const
    {
        const auto bytes = [](void* start, size_t count) { return std::span{static_cast<u8*>(start), count}; };
        return {bytes(qp_.sends.words, 512), bytes(qp_.receives.words, 256), bytes(cq_.buffer.words, 256),
                bytes(cq_.shadow_words, abi::kShadowBytes), bytes(&provider_.doorbell, sizeof(u32))};
    }

    void post(const Request& request)
    {
        if (qp_.qp.type == HCA_QP_RC || request.work.operation == HCA_SEND)
            qp_.post(request);
        input_.disturb(pages()[0]);
        provider_.process.scan();
    }

    void receive(const Sges& sges) const { qp_.receive(sges); }

    // The provider's own polling would follow the pointers in what was scribbled.
    void poll() const { cq_.shadow(0) = input_.below(cq_.slots); }

private:
    Input& input_;
    Provider provider_;
    OwnCq& cq_;
    OwnQp& qp_;
};

}  // namespace
}  // namespace sim::irdma

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size)
{
    return sim::fuzz_rings<sim::irdma::User>("irdma", data, size);
}
