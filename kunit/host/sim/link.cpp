// SPDX-License-Identifier: GPL-2.0
// Decides each packet's fate and time of arrival, and makes trains of what arrives together.
#include "kunit/host/sim/kernel.h"
#include "kunit/host/sim/world.h"

namespace sim {
namespace {

constexpr size_t kFramingBytes = 14 + 20 + kUdpBytes;
constexpr size_t kMostTrainBytes = 65535 - 20 - kUdpBytes;
constexpr u16 kFixedId = 0x1d1d;
constexpr u8 kEcnBits = 3;

void flip_covered_bit(Bytes& bytes, Random& random)
{
    constexpr u32 kUncoveredByte = 4;
    const u32 at = random.below(bytes.size() - 1);
    bytes[at < kUncoveredByte ? at : at + 1] ^= 1 << random.below(8);
}

}  // namespace

Fate Link::judge(Frame& frame)
{
    Fate fate;
    if (filter) {
        if (auto packet = Packet::parse(frame)) {
            fate = filter(*packet);
            frame = packet->frame();
        }
    }

    bool matched = false;
    for (auto rule = rules_.begin(); rule != rules_.end();) {
        // Rules count their skips side by side, but those that are due take one packet each.
        if (rule->opcode != frame.bytes[0] || (rule->skip == 0 && matched)) {
            ++rule;
        } else if (rule->skip > 0) {
            --rule++->skip;
        } else {
            fate = rule->fate;
            matched = true;
            rule = rules_.erase(rule);
        }
    }

    Random& random = world_.random;
    fate.drop |= down || random.chance(faults.loss);
    fate.duplicate |= random.chance(faults.duplication);
    fate.corrupt |= random.chance(faults.corruption);
    if (random.chance(faults.reordering))
        fate.delay += 1 + random.below(faults.reorder_delay);
    return fate;
}

// When the packet's last bit leaves, unless the queue has no room for it.
std::optional<Time> Link::serialise(Frame& frame)
{
    const size_t bytes = frame.bytes.size();
    const Time now = world_.now();
    if (bytes_per_second == 0)
        return now;
    busy_until_ = std::max(busy_until_, now);
    const u64 waiting = (busy_until_ - now) * bytes_per_second / kSecond;
    if (waiting + bytes > queue_bytes)
        return {};
    if (marking_bytes != 0 && waiting >= marking_bytes && (frame.ip.traffic_class & kEcnBits) != 0)
        frame.ip.traffic_class |= kEcnBits;
    busy_until_ += (bytes + kFramingBytes) * kSecond / bytes_per_second;
    if (queue_is_local && kernel().running != nullptr)
        kernel().running->departures.emplace_back(busy_until_, bytes);
    return busy_until_;
}

void Link::carry(Frame frame, Time held_back)
{
    ++offered;
    if (fixed_ids) {
        frame.ip.id = kFixedId;
        frame.repair_icrc();
    }
    const Fate fate = judge(frame);
    const std::optional<Time> departure = fate.drop ? std::nullopt : serialise(frame);
    if (!departure) {
        ++dropped;
        return;
    }
    const Time arrival = *departure + held_back + delay;
    if (fate.duplicate)
        launch(frame, arrival);
    if (fate.corrupt)
        flip_covered_bit(frame.bytes, world_.random);
    launch(std::move(frame), arrival + fate.delay);
}

void Link::inject(Frame frame)
{
    launch(std::move(frame), world_.now() + delay);
}

void Link::launch(Frame frame, Time arrival)
{
    if (coalescing != 0)
        arrival += coalescing - arrival % coalescing;
    std::vector<Frame>& frames = in_flight_[arrival];
    if (frames.empty())
        world_.after(arrival - world_.now(), [this] { deliver(); });
    frames.push_back(std::move(frame));
}

// GRO's rules: one flow, equal sizes but for a shorter last, and IPv4 IDs that all count up or are all the same.
bool Link::joins(const std::vector<Frame>& train, const Frame& next)
{
    const Frame& first = train.front();
    const size_t size = first.bytes.size();
    if (train.back().bytes.size() != size || next.bytes.size() > size || next.bytes.empty() ||
        train.size() * size + next.bytes.size() > kMostTrainBytes)
        return false;

    Envelope expected = first.ip;
    if (!is_ipv4(expected.source))
        expected.id = next.ip.id;
    else if (!fixed_ids)
        expected.id += train.size();
    return next.ip == expected && !world_.random.chance(splitting);
}

void Link::deliver()
{
    std::vector<Frame> frames = std::move(in_flight_.extract(world_.now()).mapped());
    std::vector<Frame> train;
    for (Frame& frame : frames) {
        if (!train.empty() && !joins(train, frame)) {
            host_.receive(train);
            train.clear();
        }
        train.push_back(std::move(frame));
    }
    host_.receive(train);
}

}  // namespace sim
