// SPDX-License-Identifier: GPL-2.0
// Instantiates each suite for the formats that can express it, and makes the simulator's complaints test failures.
#include "kunit/host/unit/suite.h"

#include <cstdlib>

namespace sim {
namespace {

std::vector<u32> formats_with(bool Traits::*trait)
{
    std::vector<u32> formats;
    for (u32 format = 0; format < format_count(); ++format) {
        if (trait == nullptr || traits_of(format).*trait)
            formats.push_back(format);
    }
    return formats;
}

std::string name_of(const testing::TestParamInfo<u32>& format)
{
    return hca_format(format.param)->name;
}

template <typename T, typename Pick>
Numbers each(const std::vector<T>& items, Pick pick)
{
    Numbers numbers;
    for (const T& item : items)
        numbers.push_back(pick(item));
    return numbers;
}

}  // namespace

// A build of only some files may have no test for a suite.
#define FOR_FORMATS_WITH(suite, trait)                                                                                 \
    INSTANTIATE_TEST_SUITE_P(, suite, testing::ValuesIn(formats_with(trait)), name_of);                                \
    GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(suite)

FOR_FORMATS_WITH(EveryFormat, nullptr);
FOR_FORMATS_WITH(WithUc, &Traits::uc);
FOR_FORMATS_WITH(WithSrq, &Traits::srq);
FOR_FORMATS_WITH(WithSrqResize, &Traits::srq_resize);
FOR_FORMATS_WITH(WithCqResize, &Traits::cq_resize);
FOR_FORMATS_WITH(WithAtomics, &Traits::atomics);
FOR_FORMATS_WITH(WithSendImmediate, &Traits::send_immediate);
FOR_FORMATS_WITH(WithReadInvalidate, &Traits::read_invalidate);
FOR_FORMATS_WITH(WithWindows1, &Traits::windows_1);
FOR_FORMATS_WITH(WithWindows2, &Traits::windows_2);
FOR_FORMATS_WITH(WithFlush, &Traits::flush);
FOR_FORMATS_WITH(WithAtomicWrite, &Traits::atomic_write);

std::vector<Packet> answers(World& world, const std::vector<Packet>& packets)
{
    world.log.clear();
    for (const Packet& packet : packets)
        world.inject(packet);
    world.run_for(kMoment);
    return std::exchange(world.log, {});
}

Packet aimed(Packet packet, Remote target, u32 length)
{
    packet.address = target.address;
    packet.rkey = target.key;
    packet.length = length;
    return packet;
}

Packet carrying(Packet packet, Bytes payload)
{
    packet.payload = std::move(payload);
    return packet;
}

testing::AssertionResult succeeded(const hca_wc& wc)
{
    if (wc.status == HCA_SUCCESS)
        return testing::AssertionSuccess();
    return testing::AssertionFailure() << "request " << wc.wr_id << " has status " << +wc.status;
}

Numbers wr_ids_of(const std::vector<hca_wc>& completions)
{
    return each(completions, [](const hca_wc& wc) { return wc.wr_id; });
}

Numbers statuses_of(const std::vector<hca_wc>& completions)
{
    return each(completions, [](const hca_wc& wc) { return wc.status; });
}

Numbers opcodes_of(const std::vector<Packet>& packets)
{
    return each(packets, [](const Packet& packet) { return packet.opcode; });
}

Numbers psns_of(const std::vector<Packet>& packets, u32 first)
{
    return each(packets, [first](const Packet& packet) { return (packet.psn - first) & kPsnMask; });
}

u64 number_from_environment(const char* name, u64 otherwise)
{
    const char* text = std::getenv(name);
    return text != nullptr ? std::strtoull(text, nullptr, 0) : otherwise;
}

}  // namespace sim

int main(int argc, char** argv)
{
    testing::InitGoogleTest(&argc, argv);
    sim::failure_handler = [](const std::string& what) {
        static int reported = 0;
        ADD_FAILURE() << what;
        if (++reported == 200)
            sim::die("too much has gone wrong");
    };
    return RUN_ALL_TESTS();
}
