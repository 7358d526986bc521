// SPDX-License-Identifier: GPL-2.0
// The table of transitions in the InfiniBand specification's Modify Queue Pair verb, less alternate paths.
#include "core/qp/qp.h"

namespace softhca {
namespace {

constexpr u32 k24Bits = 0xff'ffff;  // Of a QPN or a PSN.

struct Masks {
    u32 required;
    u32 optional;
};

// Whatever any type of QP could need. Each takes only its own part.
std::optional<Masks> masks_for(hca_qp_state from, hca_qp_state to)
{
    constexpr u32 kInit = HCA_ATTR_PKEY_INDEX | HCA_ATTR_PORT | HCA_ATTR_ACCESS | HCA_ATTR_QKEY;
    constexpr u32 kRunning =
        HCA_ATTR_CURRENT_STATE | HCA_ATTR_ACCESS | HCA_ATTR_QKEY | HCA_ATTR_MIN_RNR_TIMER | HCA_ATTR_MIGRATION_STATE;
    if (to == HCA_RESET || (to == HCA_ERR && from != HCA_RESET))
        return Masks{};
    if (to == HCA_INIT && from <= HCA_INIT)
        return from == HCA_RESET ? Masks{kInit, 0} : Masks{0, kInit};
    if (to == HCA_RTR && from == HCA_INIT)
        return Masks{HCA_ATTR_AV | HCA_ATTR_PATH_MTU | HCA_ATTR_DEST_QPN | HCA_ATTR_RQ_PSN |
                         HCA_ATTR_MAX_DEST_RD_ATOMIC | HCA_ATTR_MIN_RNR_TIMER,
                     kInit & ~HCA_ATTR_PORT};
    if (to == HCA_RTS && from >= HCA_RTR && from != HCA_ERR)
        return Masks{from == HCA_RTR ? HCA_ATTR_SQ_PSN | kRequesterAttributes : 0, kRunning};
    if (to == HCA_SQD && from == HCA_RTS)
        return Masks{0, HCA_ATTR_EN_SQD_ASYNC_NOTIFY};
    if (to == HCA_SQD && from == HCA_SQD)
        return Masks{0, kInit | kRunning | kRequesterAttributes | HCA_ATTR_AV | HCA_ATTR_MAX_DEST_RD_ATOMIC};
    return {};
}

std::optional<ModifyError> check_values(const QpState& qp, u32 depth, hca_qp_state next, const hca_qp_attr& attr,
                                        u32 mask)
{
    const u32 state = qp.state();
    const struct {
        u32 attribute, value, least, most;
    } ranges[] = {
        {HCA_ATTR_CURRENT_STATE, attr.current_state, state, state},
        {HCA_ATTR_PORT, attr.port, 1, 1},
        {HCA_ATTR_PKEY_INDEX, attr.pkey_index, 0, 0},
        {HCA_ATTR_DEST_QPN, attr.dest_qp_num, 0, k24Bits},
        {HCA_ATTR_PATH_MTU, is_power_of_two(attr.path_mtu) ? attr.path_mtu : 0, kMinMtu, kMaxMtu},
        {HCA_ATTR_TIMEOUT, attr.timeout, 0, 31},
        {HCA_ATTR_MIN_RNR_TIMER, attr.min_rnr_timer, 0, 31},
        {HCA_ATTR_RETRY_CNT, attr.retry_cnt, 0, 7},
        {HCA_ATTR_RNR_RETRY, attr.rnr_retry, 0, 7},
        {HCA_ATTR_MAX_QP_RD_ATOMIC, attr.max_rd_atomic, 0, depth},
        {HCA_ATTR_MAX_DEST_RD_ATOMIC, attr.max_dest_rd_atomic, 0, depth},
    };
    for (const auto& [attribute, value, least, most] : ranges) {
        if ((mask & attribute) != 0 && (value < least || value > most))
            return ModifyError{ModifyError::kBadValue, qp.state(), next, attribute, value, least, most};
    }
    return {};
}

}  // namespace

std::optional<ModifyError> check_modify(const QpState& qp, const hca_limits& limits, hca_qp_state next,
                                        const hca_qp_attr& attr, u32 mask)
{
    const std::optional<Masks> masks = masks_for(qp.state(), next);
    if (!masks)
        return ModifyError{ModifyError::kNoSuchTransition, qp.state(), next};
    if (qp.attr().sq_draining && next != HCA_RESET && next != HCA_ERR)
        return ModifyError{ModifyError::kDraining, qp.state(), next};
    const u32 required = masks->required & qp.type().attributes;
    const u32 allowed = required | (masks->optional & qp.type().attributes) | HCA_ATTR_STATE;
    if ((required & ~mask) != 0)
        return ModifyError{ModifyError::kLacks, qp.state(), next, required & ~mask};
    if ((mask & ~allowed) != 0)
        return ModifyError{ModifyError::kForbids, qp.state(), next, mask & ~allowed};
    return check_values(qp, limits.max_qp_rd_atom, next, attr, mask);
}

void copy_attributes(hca_qp_attr& to, const hca_qp_attr& from, u32 mask)
{
    const auto copy = [&](u32 bit, auto field) {
        if ((mask & bit) != 0)
            to.*field = from.*field;
    };
    copy(HCA_ATTR_ACCESS, &hca_qp_attr::access);
    copy(HCA_ATTR_PORT, &hca_qp_attr::port);
    copy(HCA_ATTR_QKEY, &hca_qp_attr::qkey);
    copy(HCA_ATTR_AV, &hca_qp_attr::av);
    copy(HCA_ATTR_PATH_MTU, &hca_qp_attr::path_mtu);
    copy(HCA_ATTR_TIMEOUT, &hca_qp_attr::timeout);
    copy(HCA_ATTR_RETRY_CNT, &hca_qp_attr::retry_cnt);
    copy(HCA_ATTR_RNR_RETRY, &hca_qp_attr::rnr_retry);
    copy(HCA_ATTR_RQ_PSN, &hca_qp_attr::rq_psn);
    copy(HCA_ATTR_MAX_QP_RD_ATOMIC, &hca_qp_attr::max_rd_atomic);
    copy(HCA_ATTR_MIN_RNR_TIMER, &hca_qp_attr::min_rnr_timer);
    copy(HCA_ATTR_SQ_PSN, &hca_qp_attr::sq_psn);
    copy(HCA_ATTR_MAX_DEST_RD_ATOMIC, &hca_qp_attr::max_dest_rd_atomic);
    copy(HCA_ATTR_DEST_QPN, &hca_qp_attr::dest_qp_num);
    to.rq_psn &= k24Bits;
    to.sq_psn &= k24Bits;
}

}  // namespace softhca
