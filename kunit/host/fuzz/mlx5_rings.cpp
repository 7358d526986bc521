// SPDX-License-Identifier: GPL-2.0
// Fuzzes the mlx5 format's rings, records and doorbell.
#include "kunit/host/fuzz/rings.h"
#include "kunit/host/sim/mlx5_provider.h"

namespace sim::mlx5 {
namespace {

class User {
public:
    User(Host& host, Input& input)
        : provider_(host), cq_(provider_, {.slots = 16}), srq_(provider_), shares_(input.ConsumeBool()),
          qp_(provider_, cq_, cq_,
              {.type = input.PickValueInArray({HCA_QP_RC, HCA_QP_UC, HCA_QP_UD}),
               .caps = {2, 2, 2, 2, 16},
               .srq = shares_ ? srq_.srq : nullptr})
    {
        provider_.mapped = input.ConsumeBool();
    }

    Qp& qp() const { return *qp_.qp; }
    Region& expose(size_t bytes) { return provider_.expose(bytes); }

    std::vector<std::span<u8>> pages() const
    {
        const auto record = [](const Buffer& buffer) {
            return std::span{buffer.bytes.data() + buffer.bytes.size(), 8};
        };
        return {qp_.buffer.bytes,
                srq_.buffer.bytes.first(256),
                record(qp_.buffer),
                record(cq_.buffer),
                record(srq_.buffer),
                provider_.uar.subspan(0x800, 8),
                provider_.uar.subspan(0x20, 8)};
    }

    void post(Request request)
    {
        if (qp().type == HCA_QP_UD)
            request.to(2, 16, kQkey);
        qp_.post(request, Bytes(request.sges.size() == 2 ? 20 : 0));
        provider_.process.scan();
    }

    void receive(const Sges& sges) { shares_ ? void(srq_.receive(sges)) : qp_.receive(sges); }
    void poll() { cq_.poll(), cq_.arm(); }

private:
    Provider provider_;
    OwnCq cq_;
    OwnSrq srq_;
    bool shares_;
    OwnQp qp_;
};

}  // namespace
}  // namespace sim::mlx5

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size)
{
    return sim::fuzz_rings<sim::mlx5::User>("mlx5", data, size);
}
