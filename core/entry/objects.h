// SPDX-License-Identifier: GPL-2.0
// What the handles of api.h point to. Members are declared in the order in which they are acquired.
#pragma once

#include "core/api.h"
#include "core/entry/quota.h"
#include "core/memory/registration.h"
#include "core/placement/poller_trial.h"
#include "core/qp/address_table.h"
#include "core/qp/qp.h"
#include "core/strict/refusals.h"
#include "core/strict/witness.h"

namespace softhca {

// What all the QPs of one device share, whatever their transport.
struct Device : Immovable {
    Device(const Format& queue_format, bool strict)
        : format(queue_format), limits(format.info.limits), keys(limits, format.key_index_end, strict)
    {
    }

    const Format& format;
    const hca_limits& limits;
    Injector faults;
    KeyTable keys;
    XrcTable xrc_srqs;
    AddressTable addresses;
};

}  // namespace softhca

struct hca_device : softhca::Allocated {
    hca_device(const softhca::Format& format, const hca_device_config& config)
        : shared(format, config.strict.mode != HCA_STRICT_OFF), sanitizer(config.strict, shared.keys)
    {
    }

    softhca::Device shared;
    softhca::strict::Sanitizer sanitizer;
    softhca::Owned<softhca::Fabric> fabric;
    softhca::Quota pds, ahs, cqs, srqs, qps;
    softhca::NumberPool gsi_qps, dms;
    std::atomic<softhca::u32> dm_bytes = 0;
    std::atomic<softhca::u64> qp_serials = 0;
};

struct hca_context : softhca::Allocated {
    softhca::Owned<softhca::Context> format;
    softhca::PollerTrial trial;
    bool may_try_poller = true;
};

namespace softhca {

// What every object of a device starts with.
struct Numbered : Allocated {
    Numbered(hca_device& parent, Number taken) : device(parent), number(std::move(taken)) {}

    hca_device& device;
    Number number;
};

inline Context* format_of(hca_context* context)
{
    return context != nullptr ? context->format.get() : nullptr;
}

inline QueueFactory& factory_for(hca_device& device, Context* context)
{
    return context != nullptr ? *context : device.shared.format.kernel_queues;
}

inline int to_c(Errno error)
{
    return -static_cast<int>(error);
}

// Ends a create call.
template <typename T>
int hand_over(Result<Owned<T>> made, T** handle)
{
    if (made)
        *handle = made->release();
    return to_c(made.error());
}

// Tells the sanitizer of a verb's error, unless a fault rule may have caused that. Returns the error.
template <typename Explain>
int explained(int error, hca_device& device, bool for_process, const char* verb, Explain explain)
{
    if (error != 0 && from_env(error) != Errno::kInterrupted && !device.shared.faults.fails_verbs_with(from_env(error)))
        explain(strict::Refusal{device.sanitizer, {.is_caller = for_process}, verb, from_env(error)});
    return error;
}

// Ends a post call. Consumers tell success by `bad` too, so it is written only on failure.
template <typename Wr>
int finish_post(Errno error, const Wr* stopped_at, const Wr** bad)
{
    if (error != Errno::kOk)
        *bad = stopped_at;
    return to_c(error);
}

template <typename T, Sleep kSleep = Sleep::kAllowed, typename... Arguments>
Result<Owned<T>> make_numbered(hca_device& device, Result<Number> taken, Arguments&&... arguments)
{
    auto number = TRY_GET(std::move(taken));
    return make<T, kSleep>(device, std::move(number), std::forward<Arguments>(arguments)...);
}

}  // namespace softhca

struct hca_pd : softhca::Numbered {
    using Numbered::Numbered;

    softhca::PdNumber id() const { return softhca::PdNumber{number.value()}; }
    env_context* owner() const { return context != nullptr ? context->owner() : nullptr; }

    softhca::Context* context = nullptr;
    std::atomic<softhca::u32> qps_made = 0;
};

struct hca_ah : softhca::Numbered {
    using Numbered::Numbered;
    ~hca_ah() { device.shared.addresses.withdraw(number.value()); }

    softhca::Address address{};
};

struct hca_mr : softhca::Allocated {
    hca_mr(hca_device& parent, bool kernels)
        : device(parent), for_kernel(kernels), registration(parent.shared.keys, kernels)
    {
    }

    hca_device& device;
    const bool for_kernel;
    softhca::Owned<softhca::QueueMemory> queue_memory;
    softhca::Registration registration;
};

struct hca_dm : softhca::Numbered {
    using Numbered::Numbered;
    ~hca_dm();

    env_ring ring{};
    softhca::u32 bytes = 0;
    softhca::u32 charged = 0;
};

struct hca_cq : softhca::Numbered {
    using Numbered::Numbered;

    softhca::CqHalves queue;
};

struct hca_srq : softhca::Numbered {
    hca_srq(hca_device& parent, softhca::Number taken, env_srq* owner, softhca::PdNumber pd)
        : Numbered(parent, std::move(taken)), queue(owner, pd, parent.shared.limits)
    {
    }

    ~hca_srq()
    {
        if (xrc.published())
            device.shared.xrc_srqs.withdraw(number.value(), xrc);
    }

    softhca::SharedReceiveQueue queue;
    softhca::XrcSrq xrc;
};

struct hca_qp : softhca::Numbered {
    hca_qp(hca_device& parent, softhca::Number taken, const softhca::Qp::Surroundings& around,
           const softhca::QpSpec& spec, softhca::QpHalves queues, softhca::u32 ordinal)
        : Numbered(parent, std::move(taken)), witness(parent.sanitizer,
                                                      {.qp = spec.owner,
                                                       .type = spec.type,
                                                       .qpn = spec.qpn,
                                                       .rings_have_wr_id = around.format.rings_have_wr_id},
                                                      ordinal),
          qp(around, spec, std::move(queues), witness)
    {
    }

    softhca::strict::Witness witness;
    softhca::Qp qp;
};
