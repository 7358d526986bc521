// SPDX-License-Identifier: GPL-2.0
// Fuzzes the rxe format's rings.
#include "kunit/host/fuzz/rings.h"
#include "kunit/host/sim/rxe_provider.h"

namespace sim::rxe {
namespace {

class User {
public:
    User(Host& host, Input& input)
        : end_(host, {.type = input.PickValueInArray({HCA_QP_RC, HCA_QP_UC, HCA_QP_UD}), .caps = {3, 3, 2, 2, 16}}, 7,
               input.ConsumeBool() ? 3 : 0)
    {
    }

    Qp& qp() const { return *end_.qp; }
    Region& expose(size_t bytes) { return end_.expose(bytes); }

    std::vector<std::span<u8>> pages() const
    {
        return {end_.sends.bytes.first(1408), end_.receives.bytes.first(896), end_.send_cq.ring.bytes.first(384),
                end_.recv_cq.ring.bytes.first(384)};
    }

    void post(const Request& request) const
    {
        rxe_send_wqe& wqe = end_.post(request.work.operation, request.sges, 0, request.work.flags);
        wqe.wr.wr.rdma.remote_addr = request.work.remote_address;
        wqe.wr.wr.rdma.rkey = request.work.rkey;
        end_.qp->wake();
    }

    void receive(const Sges& sges) const { end_.receive(sges); }
    void poll() const { end_.send_cq.poll(8), end_.recv_cq.poll(8); }

private:
    UserEnd end_;
};

}  // namespace
}  // namespace sim::rxe

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size)
{
    return sim::fuzz_rings<sim::rxe::User>("rxe", data, size);
}
