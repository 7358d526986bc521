// SPDX-License-Identifier: GPL-2.0
// What each type of QP can be asked to do, and which service does it.
#include "core/qp/qp.h"

#include "core/rc/service.h"

namespace softhca {
namespace {

constexpr Operations kDatagramSends{HCA_SEND, HCA_SEND_IMM, HCA_NOP};

constexpr u32 kCommon = HCA_ATTR_CURRENT_STATE | HCA_ATTR_EN_SQD_ASYNC_NOTIFY | HCA_ATTR_PKEY_INDEX | HCA_ATTR_SQ_PSN;
constexpr u32 kConnected = kCommon | HCA_ATTR_PORT | HCA_ATTR_ACCESS | HCA_ATTR_AV | HCA_ATTR_PATH_MTU |
                           HCA_ATTR_DEST_QPN | HCA_ATTR_RQ_PSN | HCA_ATTR_MIGRATION_STATE;
constexpr u32 kResponding = HCA_ATTR_MAX_DEST_RD_ATOMIC | HCA_ATTR_MIN_RNR_TIMER;

constexpr ServiceTraits kServices[] = {
    {HCA_QP_RC, kReliable, kAllOperations | kNop, kConnected | kRequesterAttributes | kResponding, HCA_ERR},
    {HCA_QP_XRC_INITIATOR, kReliable, kAllOperations | kNop, kConnected | kRequesterAttributes, HCA_ERR},
    {HCA_QP_XRC_TARGET, kReliable, Operations{}, kConnected | HCA_ATTR_TIMEOUT | kResponding, HCA_ERR},
    {HCA_QP_UC, kUnreliable, kDatagramSends | kWrites | kLocalOperations, kConnected, HCA_SQE},
    {HCA_QP_UD, kDatagram, kDatagramSends, kCommon | HCA_ATTR_PORT | HCA_ATTR_QKEY, HCA_SQE},
    {HCA_QP_GSI, kDatagram, kDatagramSends, kCommon | HCA_ATTR_QKEY, HCA_SQE},
};

}  // namespace

const ServiceTraits* find_service(u32 type)
{
    for (const ServiceTraits& traits : kServices) {
        if (traits.type == type)
            return &traits;
    }
    return nullptr;
}

Result<Owned<Service>> make_service(const ServiceTraits& traits)
{
    if (traits.reliable())
        return make<rc::Service>();
    return traits.connected() ? uc::make_service() : ud::make_service();
}

}  // namespace softhca
