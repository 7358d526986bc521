// SPDX-License-Identifier: GPL-2.0
// Moves checked data over RC, in ways that every format and in-tree rxe can express.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "support/cases.h"

using namespace support;

namespace {

constexpr uint32_t kMiB = 1 << 20;
constexpr unsigned kAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
// A host that pauses the guest for longer than the timeout has a whole window sent again. A test that counts repeats
// sets PATIENT.
const QpOptions kOptions{.access = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
                         .timeout = static_cast<uint8_t>(std::getenv("PATIENT") != nullptr ? 20 : 15)};

// A WRITE, a READ of what it wrote, and a SEND of the same. Nothing but RC's ordering keeps them apart.
void round_trip(const Devices& devices, const Link& link, uint32_t bytes, uint32_t skew)
{
    const uint32_t room = bytes + skew + 1;
    const Buffer source{devices.client, room, kAccess}, copy{devices.client, room, kAccess};
    const Buffer target{devices.server, room, kAccess}, inbox{devices.server, room, kAccess};
    fill(source.bytes(1, bytes), bytes);

    link.server.receive(inbox.sge());
    link.client.post(write(source.sge(1, bytes), target.remote(skew)).id(1));
    link.client.post(read(copy.sge(0, bytes), target.remote(skew)).id(2));
    link.client.post(send(source.sge(1, std::min(bytes, 100'000U))).id(3));

    CHECK_EQ(link.server.recv_cq().expect().byte_len, std::min(bytes, 100'000U));
    CHECK(holds(target.bytes(skew, bytes), bytes));
    for (const uint64_t id : {1, 2, 3})
        CHECK_EQ(link.client.send_cq().expect().wr_id, id);
    CHECK(holds(copy.bytes(0, bytes), bytes));
    CHECK(holds(inbox.bytes(0, std::min(bytes, 100'000U)), bytes));
    CHECK(is_zero(target.bytes(0, skew)) && is_zero(target.bytes(skew + bytes, 1)));
}

// Negotiation delays no traffic, so a test that wants TID has to let it finish.
void let_negotiation_finish()
{
    std::this_thread::sleep_for(Duration{300});
}

void stream_until_failure(const Devices& devices, Work (*every_other)(ibv_sge, Remote))
{
    const Link link{devices, {.access = kOptions.access, .timeout = 17}};
    const Buffer source{devices.client, kMiB, kAccess}, target{devices.server, kMiB, kAccess};
    ibv_wc wc{};
    for (uint32_t round = 0; wc.status == IBV_WC_SUCCESS; ++round) {
        const ibv_sge sge = source.sge(0, round % 4 < 2 ? 20'000 : kMiB / 2);
        link.client.post(round % 2 ? every_other(sge, target.remote()) : write(sge, target.remote()));
        wc = link.client.send_cq().next();
        if (round % 8 == 0)
            std::printf("round %u\n", round);
    }
    std::printf("status %d\n", wc.status);
}

}  // namespace

CASE(small_and_medium)
{
    const Link link{devices, kOptions};
    for (const uint32_t bytes : {1, 3, 255, 1024, 1025, 4097, 70'001})
        round_trip(devices, link, bytes, bytes % 61);
}

CASE(large)
{
    const Link link{devices, kOptions};
    let_negotiation_finish();
    for (const uint32_t bytes : {kMiB / 4, kMiB + 5, 3 * kMiB - 1})
        round_trip(devices, link, bytes, bytes % 4093);
}

CASE(overlapping_writes_land_in_order)
{
    const Link link{devices, kOptions};
    let_negotiation_finish();
    const Buffer target{devices.server, kMiB, kAccess};
    std::vector<Buffer> sources;
    for (uint32_t i = 0; i < 4; ++i) {
        sources.emplace_back(devices.client, kMiB, kAccess).fill(i);
        link.client.post(write(sources.back().sge(), target.remote()));
    }
    for (uint32_t i = 0; i < 4; ++i)
        link.client.send_cq().expect();
    CHECK(target.holds(3));
}

CASE(last_byte_is_written_last)
{
    const Link link{devices, kOptions};
    let_negotiation_finish();
    const Buffer source{devices.client, kMiB, kAccess}, target{devices.server, kMiB, kAccess};
    source.fill(9);
    link.client.post(write(source.sge(), target.remote()));
    const volatile uint8_t& last = target.bytes().back();
    CHECK(eventually([&] { return last != 0; }));
    CHECK(target.holds(9));
    link.client.send_cq().expect();
}

// Streams until something fails, and says what. Tests break the link or the device under it.
CASE(until_failure)
{
    stream_until_failure(devices, read);
}

// All the long packets are then the client's.
CASE(writes_until_failure)
{
    stream_until_failure(devices, write);
}

int main(int argc, char** argv)
{
    return run_cases(argc, argv);
}
