// SPDX-License-Identifier: GPL-2.0
// Which acknowledgement a responder sends, for each thing that it may owe in each situation.
#include "core/roce/rc/owed.h"

#include <gtest/gtest.h>

namespace softhca::roce::rc {
namespace {

using enum Owed::Kind;

TEST(Owed, EachSituationHasItsAcknowledgement)
{
    constexpr Instant kNow{kMillisecond}, kLater{2 * kMillisecond};
    const struct {
        const char* name;
        Situation situation;
        Instant due;
        std::array<Owed::Kind, 5> sent;  // If it owes nothing, an ACK, a SACK, a NAK or a fatal NAK.
    } rows[] = {
        {"all is calm", {kNow}, kNow, {kNothing, kAck, kSack, kNak, kFatalNak}},
        {"an ACK may wait for a reply", {kNow}, kLater, {kNothing, kNothing, kSack, kNak, kFatalNak}},
        {"packets are held", {.now = kNow, .holds_packets = true}, kLater, {kNothing, kSack, kSack, kNak, kFatalNak}},
        {"responses go first", {.now = kNow, .owes_responses = true}, kNow, {kNothing, kNothing, kSack}},
        {"a SACK passes responses",
         {.now = kNow, .holds_packets = true, .owes_responses = true},
         kNow,
         {kNothing, kSack, kSack}},
        {"a SACK follows repeats",
         {.now = kNow, .holds_packets = true, .owes_repeats = true},
         kNow,
         {kNothing, kNothing, kNothing, kNak, kFatalNak}},
        {"nothing overtakes", {.now = kNow, .holds_packets = true, .would_overtake = true}, kNow, {}},
    };
    for (const auto& row : rows) {
        for (const Owed::Kind owed : {kNothing, kAck, kSack, kNak, kFatalNak})
            EXPECT_EQ(to_send({.kind = owed, .due = row.due}, row.situation), row.sent[owed]) << row.name << +owed;
    }
}

}  // namespace
}  // namespace softhca::roce::rc
