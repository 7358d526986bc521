// SPDX-License-Identifier: GPL-2.0
// Decodes WQEs, which an application may have written itself. Each byte is read from the ring once.
#pragma once

#include "core/queue/work_request.h"
#include "hw/mlx5/record.h"

namespace softhca::mlx5 {

// The segments of one send WQE that follow its Control. They can wrap at the ring's end.
class Segments {
public:
    Segments(SharedView ring, size_t offset, u32 bytes) : ring_(ring), offset_(offset), left_(bytes) {}

    u32 left() const { return left_; }

    // Each is false if the WQE has too little left.
    [[nodiscard]] bool read(void* to, u32 bytes);
    [[nodiscard]] bool skip(u32 bytes);
    template <typename T>
    [[nodiscard]] bool read(T& segment)
    {
        const size_t at = offset_ & (ring_.size() - 1);
        if (sizeof(T) > left_ || at + sizeof(T) > ring_.size()) [[unlikely]]
            return read(&segment, sizeof(T));
        segment = ring_.snapshot<T>(at);
        return skip(sizeof(T));
    }

private:
    SharedView ring_;
    size_t offset_;
    u32 left_;
};

// False if it is malformed.
[[nodiscard]] bool decode_send(const abi::Control& control, Segments segments, hca_qp_type type, SendRequest& request,
                               SendPayload payload);
// `wqe` is a list of Data, for which `sges` has room.
void decode_receive(SharedView wqe, ReceiveRequest& request, std::span<Sge> sges);

}  // namespace softhca::mlx5
