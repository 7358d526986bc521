// SPDX-License-Identifier: GPL-2.0
// A transport with no packets and no PSNs, which shows that core/qp/ needs neither. It hands one whole message at a
// time to the peer, and waits for the answer. With SOFTHCA_SIM_TOY set, every host's QPs use it in place of RoCE.
#include "core/entry/objects.h"
#include "kunit/host/unit/suite.h"

namespace softhca {
namespace {

struct Message {
    hca_work work;
    sim::Bytes data;  // A READ's is as long as what it asks for.
    bool is_answer;
    u8 status;
};

class Toy;
using Name = std::pair<sim::Address, u32>;
std::map<Name, Toy*> toys;
std::map<sim::Address, sim::Host*> hosts;
u32 toys_made;

class Toy final : public Transport {
public:
    Toy(const QpParts& qp, sim::Host& host) : qp_(qp), host_(host) { toys[name()] = this; }
    ~Toy() override { toys.erase(name()); }

    void modified(hca_qp_state /*previous*/) override {}
    void reset() override { renew(*this, qp_, host_); }

    void run(const hca_run& /*conditions*/, Scratch& /*scratch*/) override
    {
        for (Message& message : std::exchange(inbox_, {})) {
            if (message.is_answer)
                answer_ = std::move(message);
            else if (qp_.state.may_transmit())
                respond(message);
        }
        if (qp_.state.may_transmit())
            qp_.sends.send_each([](SendEntry&) {}, [&](SendEntry& entry) { return advance(entry); });
    }

    void report(struct hca_qp_report& report) const override
    {
        if (qp_.sends.has_started())
            report.waiting_for = peer_was_not_ready_ ? "the peer to post a receive" : "an answer";
    }

private:
    static constexpr u8 kNotReady = HCA_RNR_RETRY_EXCEEDED;

    Name name() const { return {host_.address(), qp_.state.number()}; }

    void transmit(const Message& message) const
    {
        const hca_qp_attr& attr = qp_.state.attr();
        const Name peer{std::to_array(attr.av.destination), attr.dest_qp_num};
        const sim::Link& link = hosts.at(peer.first)->link;
        host_.world.after(link.delay, [peer, message, lost = link.down] {
            if (const auto found = toys.find(peer); found != toys.end() && !lost) {
                found->second->inbox_.push_back(message);
                env_qp_wake(found->second->qp_.state.owner());
            }
        });
    }

    bool gather(const Buffer& buffer, u32 bytes, sim::Bytes& to) const
    {
        const auto append = [&](std::span<u8> piece) { to.insert(to.end(), piece.begin(), piece.end()); };
        return qp_.memory.for_each_piece(buffer, 0, bytes, append) == Reached::kYes;
    }

    bool place(const Buffer& buffer, const sim::Bytes& data) const
    {
        return qp_.memory.write(buffer, 0, data, Ending::kYes) == Placed::kYes;
    }

    // True when the request has succeeded.
    bool advance(SendEntry& entry)
    {
        const Buffer buffer = qp_.sends.buffer_of(entry);
        if (const std::optional<Message> answer = std::exchange(answer_, {})) {
            timeout_.stop();
            peer_was_not_ready_ = answer->status == kNotReady;
            if (peer_was_not_ready_)
                pause_.start(100 * kMicrosecond);
            else if (answer->status != HCA_SUCCESS)
                entry.fail(static_cast<hca_status>(answer->status));
            else if (entry.is(kReads) && !place(buffer, answer->data))
                entry.fail(HCA_LOCAL_PROTECTION_ERROR);
            else
                return true;
        } else if (timeout_.expire()) {
            entry.fail(HCA_RETRY_EXCEEDED);
        } else if (!timeout_.running() && (!pause_.running() || pause_.expire())) {
            ask(entry);
        }
        return false;
    }

    void ask(SendEntry& entry)
    {
        const Payload payload = qp_.sends.payload_of(entry, 0, entry.length());
        Message message{entry.work(), {payload.bytes.begin(), payload.bytes.end()}};
        if (!gather(payload.buffer, payload.length, message.data))
            return entry.fail(HCA_LOCAL_PROTECTION_ERROR);
        transmit(message);
        timeout_.start(100 * kMillisecond);
    }

    void respond(Message& message)
    {
        qp_.state.note_established();
        message.status = kSends.has(message.work.operation) ? receive(message) : reach_memory(message);
        message.is_answer = true;
        qp_.receives.publish();
        transmit(message);
        if (message.status != HCA_SUCCESS && message.status != kNotReady)
            qp_.state.fail("the peer's request was refused", HCA_EVENT_QP_ACCESS_ERROR);
    }

    u8 reach_memory(Message& message) const
    {
        const bool reading = kReads.has(message.work.operation);
        const Sge target{message.work.remote_address, static_cast<u32>(message.data.size()), message.work.rkey};
        const Buffer buffer{{&target, 1}, qp_.receives.pd(), reading ? HCA_REMOTE_READ : HCA_REMOTE_WRITE};
        const sim::Bytes data = std::exchange(message.data, {});
        const bool done = reading ? gather(buffer, target.length, message.data) : place(buffer, data);
        return done ? HCA_SUCCESS : HCA_REMOTE_ACCESS_ERROR;
    }

    u8 receive(const Message& message) const
    {
        Receives& receives = qp_.receives;
        if (!receives.take())
            return kNotReady;
        Completion completion{
            .wc = {.length = static_cast<u32>(message.data.size()), .vlan = HCA_NO_VLAN, .opcode = HCA_WC_RECEIVE},
            .operation = message.work.operation,
            .solicited = (message.work.flags & HCA_SOLICITED) != 0};
        bool good = place(receives.buffer(), message.data);
        if (good && message.work.operation == HCA_SEND_INV) {
            hca_work invalidation{.operation = HCA_LOCAL_INV};
            completion.wc.invalidated_key = invalidation.invalidate_key = message.work.invalidate_key;
            completion.wc.flags = HCA_WC_INVALIDATED;
            good = qp_.memory.change_key(receives.pd(), invalidation) != KeyChange::kRefused;
        }
        good ? receives.complete(completion) : receives.fail(HCA_LOCAL_PROTECTION_ERROR);
        return good ? HCA_SUCCESS : HCA_REMOTE_ACCESS_ERROR;
    }

    const QpParts& qp_;
    sim::Host& host_;
    std::vector<Message> inbox_;
    std::optional<Message> answer_;
    Timer timeout_{qp_.timers}, pause_{qp_.timers};
    bool peer_was_not_ready_ = false;
};

// Its QPs take the same attributes as RoCE's.
struct ToyFabric final : Fabric {
    explicit ToyFabric(sim::Host& owner) : host(owner), roce(std::move(owner.device->fabric)) {}
    const QpType* find(u32 type) const override { return roce->find(type); }
    Result<Owned<Transport>> make_transport(const QpParts& qp) override
    {
        ++toys_made;
        return make<Toy>(qp, host);
    }

    sim::Host& host;
    Owned<Fabric> roce;
};

class ToyEnvironment : public testing::Environment {
    void SetUp() override
    {
        sim::Host::on_creation = [](sim::Host& host) {
            hosts[host.address()] = &host;
            host.device->fabric = make<ToyFabric>(host).take();
        };
    }
    void TearDown() override { EXPECT_NE(toys_made, 0U); }
};

const auto* const kEnvironment =
    std::getenv("SOFTHCA_SIM_TOY") != nullptr ? testing::AddGlobalTestEnvironment(new ToyEnvironment) : nullptr;

}  // namespace
}  // namespace softhca
