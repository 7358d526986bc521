/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The vocabulary that the C shim and the C++ core share. Numbered constants have the values of their namesakes in the
 * Linux verbs ABI, so the shim passes them on untranslated. C files bring their own fixed-width types and bool.
 */
#pragma once

#ifdef __cplusplus
#include <cstddef>
#include <cstdint>
#endif

enum hca_qp_type {
    HCA_QP_GSI = 1,
    HCA_QP_RC = 2,
    HCA_QP_UC = 3,
    HCA_QP_UD = 4,
    HCA_QP_XRC_INITIATOR = 9,
    HCA_QP_XRC_TARGET = 10,
};

enum hca_qp_state { HCA_RESET, HCA_INIT, HCA_RTR, HCA_RTS, HCA_SQD, HCA_SQE, HCA_ERR };

enum hca_operation {
    HCA_WRITE = 0,
    HCA_WRITE_IMM = 1,
    HCA_SEND = 2,
    HCA_SEND_IMM = 3,
    HCA_READ = 4,
    HCA_COMPARE_SWAP = 5,
    HCA_FETCH_ADD = 6,
    HCA_LOCAL_INV = 7,
    HCA_BIND = 8,
    HCA_SEND_INV = 9,
    HCA_READ_INV = 11,
    HCA_FLUSH = 14,
    HCA_ATOMIC_WRITE = 15,
    HCA_FAST_REG = 32,
    HCA_NOP = 63, /* Outside the ABI. It only completes, in its turn. */
};

enum hca_send_flag { HCA_FENCE = 1, HCA_SIGNALLED = 2, HCA_SOLICITED = 4, HCA_INLINE = 8 };

enum hca_access {
    HCA_LOCAL_WRITE = 1 << 0,
    HCA_REMOTE_WRITE = 1 << 1,
    HCA_REMOTE_READ = 1 << 2,
    HCA_REMOTE_ATOMIC = 1 << 3,
    HCA_MAY_BIND = 1 << 4,
    HCA_ZERO_BASED = 1 << 5,
    HCA_ON_DEMAND = 1 << 6,
    HCA_HUGE_PAGES = 1 << 7,
    HCA_FLUSH_GLOBAL = 1 << 8,
    HCA_ACCESS_HINTS = 0x3ff << 20, /* Optional by definition, and ignored. */
};

enum hca_status {
    HCA_SUCCESS = 0,
    HCA_LOCAL_LENGTH_ERROR = 1,
    HCA_LOCAL_OPERATION_ERROR = 2,
    HCA_LOCAL_PROTECTION_ERROR = 4,
    HCA_FLUSHED = 5,
    HCA_BIND_ERROR = 6,
    HCA_BAD_RESPONSE = 7,
    HCA_LOCAL_ACCESS_ERROR = 8,
    HCA_REMOTE_INVALID_REQUEST = 9,
    HCA_REMOTE_ACCESS_ERROR = 10,
    HCA_REMOTE_OPERATION_ERROR = 11,
    HCA_RETRY_EXCEEDED = 12,
    HCA_RNR_RETRY_EXCEEDED = 13,
    HCA_FATAL_ERROR = 19,
    HCA_GENERAL_ERROR = 21,
};

enum hca_wc_opcode {
    HCA_WC_SEND = 0,
    HCA_WC_WRITE = 1,
    HCA_WC_READ = 2,
    HCA_WC_COMPARE_SWAP = 3,
    HCA_WC_FETCH_ADD = 4,
    HCA_WC_BIND = 5,
    HCA_WC_LOCAL_INV = 6,
    HCA_WC_FLUSH = 8,
    HCA_WC_ATOMIC_WRITE = 9,
    HCA_WC_FAST_REG = 32, /* Outside the ABI: its number differs between kernels. */
    HCA_WC_RECEIVE = 128,
    HCA_WC_RECEIVE_WRITE_IMM = 129,
};

enum hca_wc_flag { HCA_WC_GRH = 1, HCA_WC_IMMEDIATE = 2, HCA_WC_INVALIDATED = 8 };

enum hca_event {
    HCA_EVENT_CQ_ERROR = 0,
    HCA_EVENT_QP_FATAL = 1,
    HCA_EVENT_QP_REQUEST_ERROR = 2,
    HCA_EVENT_QP_ACCESS_ERROR = 3,
    HCA_EVENT_ESTABLISHED = 4,
    HCA_EVENT_SQ_DRAINED = 5,
    HCA_EVENT_SRQ_ERROR = 14,
    HCA_EVENT_SRQ_LIMIT = 15,
    HCA_EVENT_LAST_WQE = 16,
};

enum hca_qp_attr_bit {
    HCA_ATTR_STATE = 1 << 0,
    HCA_ATTR_CURRENT_STATE = 1 << 1,
    HCA_ATTR_EN_SQD_ASYNC_NOTIFY = 1 << 2,
    HCA_ATTR_ACCESS = 1 << 3,
    HCA_ATTR_PKEY_INDEX = 1 << 4,
    HCA_ATTR_PORT = 1 << 5,
    HCA_ATTR_QKEY = 1 << 6,
    HCA_ATTR_AV = 1 << 7,
    HCA_ATTR_PATH_MTU = 1 << 8,
    HCA_ATTR_TIMEOUT = 1 << 9,
    HCA_ATTR_RETRY_CNT = 1 << 10,
    HCA_ATTR_RNR_RETRY = 1 << 11,
    HCA_ATTR_RQ_PSN = 1 << 12,
    HCA_ATTR_MAX_QP_RD_ATOMIC = 1 << 13,
    HCA_ATTR_MIN_RNR_TIMER = 1 << 15,
    HCA_ATTR_SQ_PSN = 1 << 16,
    HCA_ATTR_MAX_DEST_RD_ATOMIC = 1 << 17,
    HCA_ATTR_MIGRATION_STATE = 1 << 18,
    HCA_ATTR_DEST_QPN = 1 << 20,
};

enum hca_cq_flag { HCA_CQ_TIMESTAMPS = 1, HCA_CQ_IGNORE_OVERRUN = 2 };

enum hca_srq_attr_bit { HCA_SRQ_MAX_WR = 1, HCA_SRQ_LIMIT = 2 };

enum hca_reregister_bit { HCA_NEW_PAGES = 1, HCA_NEW_PD = 2, HCA_NEW_ACCESS = 4 };

enum hca_advice { HCA_PREFETCH, HCA_PREFETCH_WRITE, HCA_PREFETCH_NO_FAULT };

enum hca_feature {
    HCA_HAS_ATOMICS = 1 << 0,
    HCA_HAS_WINDOWS_1 = 1 << 1,
    HCA_HAS_WINDOWS_2 = 1 << 2,
    HCA_HAS_SRQ_RESIZE = 1 << 3,
    HCA_HAS_FLUSH = 1 << 4,
    HCA_HAS_ATOMIC_WRITE = 1 << 5,
    HCA_HAS_UC = 1 << 6,
    HCA_HAS_XRC = 1 << 7,
};

/* What a device advertises. Each limit is enforced exactly. */
struct hca_limits {
    uint32_t features;
    uint32_t cq_flags;
    uint32_t max_pd, max_qp, max_cq, max_srq, max_mr, max_mw, max_ah;
    uint32_t max_qp_wr, max_send_sge, max_recv_sge, max_sge_rd, max_inline;
    uint32_t max_cqe, max_srq_wr, max_srq_sge;
    uint32_t max_qp_rd_atom;
    uint32_t max_fast_reg_pages;
    uint32_t max_multicast_groups, max_group_members;
    uint32_t max_dm_bytes; /* Of device memory, in all. */
    uint64_t max_mr_bytes;
    uint64_t page_sizes; /* One bit for each size that fast registration takes. */
    uint64_t max_message_bytes;
};

/* A queue format, as the RDMA core and the provider that drives it must see it. */
struct hca_format_info {
    const char* name;
    const char* link_type;
    uint32_t driver_id;
    uint32_t abi_version;
    uint32_t vendor_id, part_id;
    /* The adapter that a device may be told to pass for, or zeroes. Its PCI device id is its part's. */
    struct {
        uint32_t vendor_id, part_id, pci_vendor_id;
    } disguise;
    struct hca_limits limits;
};

struct hca_sge {
    uint64_t address;
    uint32_t length;
    uint32_t key;
};

/* A send-queue request, less its data. */
struct hca_work {
    uint64_t wr_id;          /* Comes back in the completion. */
    uint64_t remote_address; /* For a bind or a fast registration, where the new range starts. */
    uint32_t rkey;           /* For a bind or a fast registration, the new key. */
    union {
        uint32_t immediate; /* In wire order, as verbs keep it. */
        uint32_t invalidate_key;
    };
    uint8_t operation; /* enum hca_operation */
    uint8_t flags;     /* enum hca_send_flag */
    uint32_t srq;      /* For XRC, the number of the peer's. */
    union {
        struct {
            uint64_t compare_add, swap;
        } atomic;
        struct {
            uint32_t ah, qpn, qkey;
        } datagram;
        struct {
            uint64_t length;
            uint32_t region_key;
            uint16_t access;
            uint8_t type; /* 1 or 2 where the ring says which kind of window it expects, otherwise 0. */
        } bind;           /* The window is the one that `rkey` indexes. */
        struct {
            uint64_t length;
            uint32_t access;
            uint8_t page_shift;
        } fast_reg; /* The region is the one that `rkey` indexes. */
        struct {
            uint32_t length;
            uint8_t placement, selectivity;
        } flush;
    };
};

/* Requests of kernel consumers. Inline data is read from the SGEs' addresses during the post. */
struct hca_send_wr {
    struct hca_work work;
    const struct hca_sge* sges;
    uint32_t sge_count;
};

struct hca_recv_wr {
    uint64_t wr_id;
    const struct hca_sge* sges;
    uint32_t sge_count;
};

enum { HCA_NO_VLAN = 0xffff };

struct hca_wc {
    uint64_t wr_id;
    uint32_t qpn;
    uint32_t length;
    union {
        uint32_t immediate; /* In wire order. */
        uint32_t invalidated_key;
    };
    uint32_t source_qpn; /* This, `vlan` and `ip_version` come with HCA_WC_GRH. */
    uint32_t vendor_error;
    uint16_t vlan;
    uint8_t ip_version;
    uint8_t status; /* enum hca_status */
    uint8_t opcode; /* enum hca_wc_opcode */
    uint8_t flags;  /* enum hca_wc_flag */
};

/* An address vector. IPv4 addresses are IPv4-mapped GIDs. */
struct hca_av {
    uint8_t source[16];
    uint8_t destination[16];
    uint64_t network;   /* The cookie of the source address's network namespace. */
    uint32_t vrf;       /* The index of its VRF, or zero. */
    uint32_t interface; /* The index of the netdev that had it when the vector was made. */
    uint32_t flow_label;
    uint8_t hop_limit;
    uint8_t traffic_class;
};

struct hca_qp_caps {
    uint32_t max_send_wr, max_recv_wr, max_send_sge, max_recv_sge, max_inline;
};

struct hca_qp_attr {
    struct hca_av av;
    uint32_t state, current_state; /* enum hca_qp_state */
    uint32_t access, qkey, dest_qp_num, rq_psn, sq_psn;
    uint32_t path_mtu; /* In bytes. */
    uint16_t pkey_index;
    uint8_t port, timeout, retry_cnt, rnr_retry, min_rnr_timer, max_rd_atomic, max_dest_rd_atomic;
    bool en_sqd_async_notify;
    bool sq_draining; /* Reported by a query. */
};

struct hca_srq_attr {
    uint32_t max_wr, max_sge, limit;
};

/*
 * An outgoing train: RoCE packets, BTH to ICRC, back to back. All are `packet_bytes` long but the last, which may be
 * shorter. Their ICRCs assume headers without options, DF set, and IPv4 IDs that count up from `first_id`.
 */
struct hca_train {
    const struct hca_av* av;
    uint32_t bytes;
    uint32_t delay_us; /* Zero, unless a fault rule holds the train back. */
    uint16_t packet_bytes;
    uint16_t packets;
    uint16_t first_id;
    uint16_t source_port;
    bool only_acks; /* No harm comes if a later train overtakes it. */
};

/* An incoming train, or the part of it that is for one QP. Offsets count from the start of the UDP payload. */
struct hca_arrival {
    struct env_buffer* buffer; /* For env_buffer_read(). */
    const uint8_t* ip_header;  /* 20 bytes of IPv4 or 40 of IPv6, as the version field says. */
    uint32_t begin, end;
    uint16_t packet_bytes; /* Never zero. A lone packet is a train of one. */
    uint16_t source_port;
    uint16_t vlan;
};
