// SPDX-License-Identifier: GPL-2.0
// The Local ACK Timeout, and the retries that the oldest request has left. Ordinary RC and TID RDMA use the same ones.
#pragma once

#include "core/roce/path/path.h"

namespace softhca::roce {

class Retries : Immovable {
public:
    Retries(const QpParts& qp, Path& path)
        : attr_(qp.state.attr()), sends_(qp.sends), monitor_(qp.monitor), timer_(qp.timers, path)
    {
    }

    // It is 4.096 us * 2^timeout, and zero means none. Software cannot answer as soon as hardware does, so short ones
    // are stretched to 4.2 ms.
    Nanoseconds timeout() const
    {
        return attr_.timeout == 0 ? kForever : Nanoseconds{4096} << max<u8>(attr_.timeout, 10);
    }
    // A QP with no retries has asked to fail at its first loss.
    bool allowed() const { return attr_.retry_cnt != 0; }

    // Any progress earns all the retries again.
    void refill()
    {
        left_ = attr_.retry_cnt;
        rnr_left_ = attr_.rnr_retry;
        timer_.renew();
    }

    // `delay` is how long it will be until anything is sent.
    void restart_timer(Nanoseconds delay = 0) { timer_.start(timeout(), delay); }
    // New work does not put off the timeout of what is already waiting.
    void start_timer()
    {
        if (!timer_.running())
            restart_timer();
    }
    void stop_timer() { timer_.stop(); }
    [[nodiscard]] bool timed_out() { return timer_.expire(); }

    // Takes one retry. If there is none, the oldest request fails and this returns false.
    [[nodiscard]] bool spend();
    // Likewise for an RNR NAK. That shows that the peer is alive, so it also refills the other retries.
    [[nodiscard]] bool spend_rnr();
    // The peer has refused the oldest request for good.
    void give_up(u8 nak_syndrome);

    void report(struct hca_qp_report& report) const
    {
        report.retries_left = left_;
        report.rnr_retries_left = rnr_left_;
    }

private:
    void fail(hca_counter counter, hca_status status);

    const hca_qp_attr& attr_;
    Sends& sends_;
    const Monitor& monitor_;

    SilenceTimer timer_;
    u8 left_ = 0;
    u8 rnr_left_ = 0;
};

}  // namespace softhca::roce
