/* SPDX-License-Identifier: GPL-2.0 */
/* Every counter, by the name that `rdma statistic` shows. docs/observability.md says what each one means. */
#pragma once

#define HCA_FOR_EACH_COUNTER(X)                                                                                        \
    X(tx_packets)                                                                                                      \
    X(tx_bytes)                                                                                                        \
    X(tx_batches)                                                                                                      \
    X(rx_packets)                                                                                                      \
    X(rx_bytes)                                                                                                        \
    X(rx_batches)                                                                                                      \
    X(rx_send_requests)                                                                                                \
    X(rx_write_requests)                                                                                               \
    X(rx_read_requests)                                                                                                \
    X(rx_atomic_requests)                                                                                              \
    X(retransmitted_packets)                                                                                           \
    X(local_ack_timeout_err)                                                                                           \
    X(packet_seq_err)                                                                                                  \
    X(implied_nak_seq_err)                                                                                             \
    X(rnr_nak_retry_err)                                                                                               \
    X(req_transport_retries_exceeded)                                                                                  \
    X(req_rnr_retries_exceeded)                                                                                        \
    X(req_remote_invalid_request)                                                                                      \
    X(req_remote_access_errors)                                                                                        \
    X(req_remote_operation_errors)                                                                                     \
    X(req_cqe_error)                                                                                                   \
    X(req_cqe_flush_error)                                                                                             \
    X(duplicate_request)                                                                                               \
    X(out_of_sequence)                                                                                                 \
    X(out_of_buffer)                                                                                                   \
    X(tx_seq_naks)                                                                                                     \
    X(tx_rnr_naks)                                                                                                     \
    X(resp_invalid_request)                                                                                            \
    X(resp_remote_access_errors)                                                                                       \
    X(resp_operation_errors)                                                                                           \
    X(resp_local_length_error)                                                                                         \
    X(resp_cqe_error)                                                                                                  \
    X(resp_cqe_flush_error)                                                                                            \
    X(cq_overflows)                                                                                                    \
    X(np_ecn_marked_roce_packets)                                                                                      \
    X(rp_cnp_ignored)                                                                                                  \
    X(rx_icrc_errors)                                                                                                  \
    X(rx_drop_malformed)                                                                                               \
    X(rx_drop_no_qp)                                                                                                   \
    X(rx_drop_qp_state)                                                                                                \
    X(rx_drop_wrong_peer)                                                                                              \
    X(rx_drop_pkey)                                                                                                    \
    X(rx_drop_qkey)                                                                                                    \
    X(rx_drop_unexpected)                                                                                              \
    X(rx_drop_queue_full)                                                                                              \
    X(tx_drop_no_route)                                                                                                \
    X(tx_drop_mtu)                                                                                                     \
    X(tx_drop_stack)                                                                                                   \
    X(tx_stalls)                                                                                                       \
    X(tid_connections)                                                                                                 \
    X(tid_write_requests)                                                                                              \
    X(tid_read_requests)                                                                                               \
    X(tid_tx_packets)                                                                                                  \
    X(tid_rx_packets)                                                                                                  \
    X(tid_retransmitted_packets)                                                                                       \
    X(tid_duplicate_packets)                                                                                           \
    X(tid_stale_packets)                                                                                               \
    X(tid_resyncs)                                                                                                     \
    X(tid_flow_waits)                                                                                                  \
    X(tid_grant_timeouts)                                                                                              \
    X(tid_congestion_events)                                                                                           \
    X(injected_faults)                                                                                                 \
    X(tx_sacks)                                                                                                        \
    X(tx_probes)                                                                                                       \
    X(rx_held_packets)                                                                                                 \
    X(rx_drop_hold_full)                                                                                               \
    X(repaired_responses)                                                                                              \
    X(congestion_events)                                                                                               \
    X(np_cnp_sent)                                                                                                     \
    X(rp_cnp_handled)                                                                                                  \
    X(credit_waits)                                                                                                    \
    X(extension_fallbacks)                                                                                             \
    X(page_faults)                                                                                                     \
    X(rx_drop_page_fault)

#define HCA_COUNTER_ENUMERATOR(name) hca_##name,

enum hca_counter { HCA_FOR_EACH_COUNTER(HCA_COUNTER_ENUMERATOR) HCA_COUNTERS };
