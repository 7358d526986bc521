// SPDX-License-Identifier: GPL-2.0
// The ICRC and the parser, against frames that hardware and other software made. They are kept outside the project.
#include <fstream>

#include "core/roce/wire/train_reader.h"
#include "kunit/host/unit/suite.h"

namespace sim {
namespace {

TEST(RealFrames, PassTheIcrcCheckUntilABitChanges)
{
    std::ifstream file{SOFTHCA_ROOT "/../shared/roce-frames.txt"};
    if (!file)
        GTEST_SKIP() << "there is no ../shared/roce-frames.txt";
    const World world;
    u32 checked = 0;
    for (std::string line; std::getline(file, line);) {
        if (line.empty() || line[0] == '#')
            continue;
        SCOPED_TRACE(line);
        Bytes bytes;
        for (size_t at = line.find(' ') + 1; at + 1 < line.size(); at += 2)
            bytes.push_back(std::stoi(line.substr(at, 2), nullptr, 16));
        Frame frame = parse_ethernet(bytes).value();
        const Bytes header = frame.ip.ip_header(frame.bytes.size());
        const Packet expected = Packet::parse(frame).value();

        for (const bool damaged : {false, true}) {
            frame.bytes[kBthBytes - 1] ^= damaged ? 1 : 0;
            env_buffer buffer{.pieces = {frame.bytes}, .ends = {static_cast<u32>(frame.bytes.size())}};
            const hca_arrival arrival{
                &buffer, header.data(), 0, buffer.ends[0], static_cast<u16>(buffer.ends[0]), frame.ip.source_port};
            std::array<u64, HCA_COUNTERS> counters{};
            softhca::TrainReader::Bounce bounce;
            softhca::VectorUnit vector;
            softhca::IcrcSeeds seeds;
            softhca::TrainReader reader{arrival, seeds, bounce, vector, {nullptr, counters.data()}};
            softhca::Packet packet;
            ASSERT_EQ(reader.next(packet), !damaged);
            EXPECT_EQ(counters[hca_rx_icrc_errors], damaged ? 1U : 0U);
            if (damaged)
                continue;
            EXPECT_EQ((Numbers{packet.opcode, packet.qpn, packet.psn, packet.remote.key}),
                      (Numbers{expected.opcode, expected.qpn, expected.psn, expected.rkey}));
            EXPECT_EQ(Bytes(packet.payload.begin(), packet.payload.end()), expected.payload);
        }
        ++checked;
    }
    EXPECT_GE(checked, 7U);
}

}  // namespace
}  // namespace sim
