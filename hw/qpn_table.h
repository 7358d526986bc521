// SPDX-License-Identifier: GPL-2.0
// Finds queues by QPN. They carry the links, so adding one allocates nothing.
#pragma once

#include "core/base/types.h"

namespace softhca {

class QpnEntry : Immovable {
public:
    explicit QpnEntry(u32 qpn) : qpn_(qpn) {}
    u32 qpn() const { return qpn_; }

private:
    template <typename, u32>
    friend class QpnTable;

    u32 qpn_;
    QpnEntry* next_in_bucket_ = nullptr;
};

template <typename T, u32 kBuckets>
class QpnTable {
public:
    void add(T& entry) { entry.next_in_bucket_ = std::exchange(buckets_[entry.qpn() % kBuckets], &entry); }
    void remove(T& entry) { link_to(entry.qpn()) = entry.next_in_bucket_; }
    T* find(u32 qpn) { return static_cast<T*>(link_to(qpn)); }

private:
    QpnEntry*& link_to(u32 qpn)
    {
        QpnEntry** link = &buckets_[qpn % kBuckets];
        while (*link != nullptr && (*link)->qpn() != qpn)
            link = &(*link)->next_in_bucket_;
        return *link;
    }

    std::array<QpnEntry*, kBuckets> buckets_{};
};

}  // namespace softhca
