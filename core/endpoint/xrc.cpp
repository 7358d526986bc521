// SPDX-License-Identifier: GPL-2.0
// Holds one SRQ at a time, and only within a run.
#include "core/endpoint/xrc.h"

namespace softhca {
namespace {

bool hold(Endpoint& ep, u32 number)
{
    XrcSrq* srq = ep.device.xrc_srqs.hold(number, ep.xrc.domain);
    if (srq == nullptr)
        return false;
    ep.xrc = {ep.xrc.domain, srq, srq->serial, number};
    ep.srq = srq->queue;
    ep.pd = srq->queue->pd();
    ep.cqs.receive = srq->cq;
    return true;
}

}  // namespace

Verdict select_srq(Run& run, u32 number)
{
    Endpoint& ep = run.ep;
    if (ep.xrc.held != nullptr && ep.xrc.number == number) [[likely]]
        return {};
    if (ep.receive.holding())
        return Verdict::invalid("the peer named another SRQ in mid-message");
    release_srq(run);
    return hold(ep, number) ? Verdict{} : Verdict::invalid("the peer named no SRQ of this XRC domain");
}

void resume_srq(Run& run)
{
    Endpoint& ep = run.ep;
    const u64 serial = ep.xrc.serial;
    if (ep.receive.holding() && !(hold(ep, ep.xrc.number) && ep.xrc.serial == serial))
        ep.receive.release();
}

void release_srq(Run& run)
{
    Endpoint& ep = run.ep;
    if (ep.xrc.held == nullptr)
        return;
    run.completions.publish();
    ep.srq = nullptr;
    ep.cqs.receive = nullptr;
    --std::exchange(ep.xrc.held, nullptr)->holds;
}

}  // namespace softhca
