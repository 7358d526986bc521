// SPDX-License-Identifier: GPL-2.0
/*
 * The Performance Management Agent, which gives the port counters of the InfiniBand specification:
 * to the RDMA core for ports/1/counters/, and to whoever asks QP1.
 */
#include "shim/inspect/inspect.h"

#include <rdma/ib_mad.h>
#include <rdma/ib_pma.h>

#define SELECT_RCV_CONSTRAINT_ERRORS cpu_to_be16(0x0100)

/* Where one attribute has a counter. A field that is full stays so. */
struct field {
	__be16 attribute;
	__be16 select; /* The bit by which a Set clears it. */
	u8 offset, bytes;
	enum softhca_port_counter counter;
};

#define FIELD(attribute, type, member, select, counter) \
	{ attribute, select, offsetof(type, member), sizeof_field(type, member), counter }
#define BASIC(...) FIELD(IB_PMA_PORT_COUNTERS, struct ib_pma_portcounters, __VA_ARGS__)
#define EXTENDED(...) FIELD(IB_PMA_PORT_COUNTERS_EXT, struct ib_pma_portcounters_ext, __VA_ARGS__)

static const struct field fields[] = {
	BASIC(link_downed_counter, IB_PMA_SEL_LINK_DOWNED, PORT_LINK_DOWNED),
	BASIC(port_rcv_errors, IB_PMA_SEL_PORT_RCV_ERRORS, PORT_RCV_ERRORS),
	BASIC(port_xmit_discards, IB_PMA_SEL_PORT_XMIT_DISCARDS, PORT_XMIT_DISCARDS),
	BASIC(port_rcv_constraint_errors, SELECT_RCV_CONSTRAINT_ERRORS, PORT_RCV_CONSTRAINT_ERRORS),
	BASIC(port_xmit_data, IB_PMA_SEL_PORT_XMIT_DATA, PORT_XMIT_DATA),
	BASIC(port_rcv_data, IB_PMA_SEL_PORT_RCV_DATA, PORT_RCV_DATA),
	BASIC(port_xmit_packets, IB_PMA_SEL_PORT_XMIT_PACKETS, PORT_XMIT_PACKETS),
	BASIC(port_rcv_packets, IB_PMA_SEL_PORT_RCV_PACKETS, PORT_RCV_PACKETS),
	EXTENDED(port_xmit_data, IB_PMA_SELX_PORT_XMIT_DATA, PORT_XMIT_DATA),
	EXTENDED(port_rcv_data, IB_PMA_SELX_PORT_RCV_DATA, PORT_RCV_DATA),
	EXTENDED(port_xmit_packets, IB_PMA_SELX_PORT_XMIT_PACKETS, PORT_XMIT_PACKETS),
	EXTENDED(port_rcv_packets, IB_PMA_SELX_PORT_RCV_PACKETS, PORT_RCV_PACKETS),
};

/* Since the device was added. Data counts in words of four bytes. */
static u64 total_of(struct softhca_device *dev, enum softhca_port_counter counter)
{
	switch (counter) {
	case PORT_LINK_DOWNED:
		return READ_ONCE(dev->times_down);
	case PORT_RCV_ERRORS:
		return softhca_total(dev, hca_rx_icrc_errors) +
		       softhca_total(dev, hca_rx_drop_malformed);
	case PORT_XMIT_DISCARDS:
		return softhca_total(dev, hca_tx_drop_no_route) +
		       softhca_total(dev, hca_tx_drop_mtu) + softhca_total(dev, hca_tx_drop_stack);
	case PORT_RCV_CONSTRAINT_ERRORS:
		return softhca_total(dev, hca_rx_drop_pkey);
	case PORT_XMIT_DATA:
		return softhca_total(dev, hca_tx_bytes) / 4;
	case PORT_RCV_DATA:
		return softhca_total(dev, hca_rx_bytes) / 4;
	case PORT_XMIT_PACKETS:
		return softhca_total(dev, hca_tx_packets);
	default:
		return softhca_total(dev, hca_rx_packets);
	}
}

/* Both attributes begin with the same selectors. Returns the MAD's status. */
static u16 answer_for_counters(struct softhca_device *dev, const struct ib_pma_mad *request,
			       u8 *data)
{
	const struct ib_pma_portcounters *selectors = (const void *)request->data;
	const struct field *field;

	if (selectors->port_select != SOFTHCA_PORT)
		return IB_MGMT_MAD_STATUS_INVALID_ATTRIB_VALUE;
	memcpy(data, selectors, offsetofend(struct ib_pma_portcounters, counter_select));
	for (field = fields; field < fields + ARRAY_SIZE(fields); field++) {
		u64 *cleared_at = &dev->port_counters_cleared_at[field->counter];
		u64 since = READ_ONCE(*cleared_at), total;
		__be64 value;

		if (field->attribute != request->mad_hdr.attr_id)
			continue;
		total = total_of(dev, field->counter);
		if (request->mad_hdr.method == IB_MGMT_METHOD_SET &&
		    selectors->counter_select & field->select) {
			since = total;
			WRITE_ONCE(*cleared_at, total);
		}
		value = cpu_to_be64(min(total - since, U64_MAX >> (64 - 8 * field->bytes)));
		memcpy(data + field->offset, (u8 *)(&value + 1) - field->bytes, field->bytes);
	}
	return IB_MGMT_MAD_STATUS_SUCCESS;
}

static u16 answer(struct softhca_device *dev, const struct ib_pma_mad *request, u8 *data)
{
	const struct ib_mad_hdr *header = &request->mad_hdr;
	const struct ib_class_port_info info = {
		.base_version = IB_MGMT_BASE_VERSION,
		.class_version = 1,
		.capability_mask = IB_PMA_CLASS_CAP_EXT_WIDTH_NOIETF,
	};

	if (header->class_version != info.class_version)
		return IB_MGMT_MAD_STATUS_BAD_VERSION;
	if (header->attr_id == IB_PMA_PORT_COUNTERS || header->attr_id == IB_PMA_PORT_COUNTERS_EXT)
		return answer_for_counters(dev, request, data);
	if (header->attr_id != IB_PMA_CLASS_PORT_INFO || header->method != IB_MGMT_METHOD_GET)
		return IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD_ATTRIB;
	memcpy(data, &info, sizeof(info));
	return IB_MGMT_MAD_STATUS_SUCCESS;
}

/* Every MAD that arrives is offered here first. Success with no reply leaves it to its own agent. */
static int process_mad(struct ib_device *ibdev, int flags, u32 port, const struct ib_wc *wc,
		       const struct ib_grh *grh, const struct ib_mad *in, struct ib_mad *out,
		       size_t *out_bytes, u16 *pkey_index)
{
	struct ib_pma_mad *reply = (struct ib_pma_mad *)out;

	if (in->mad_hdr.mgmt_class != IB_MGMT_CLASS_PERF_MGMT ||
	    (in->mad_hdr.method != IB_MGMT_METHOD_GET && in->mad_hdr.method != IB_MGMT_METHOD_SET))
		return IB_MAD_RESULT_SUCCESS;
	*reply = (struct ib_pma_mad){ .mad_hdr = in->mad_hdr };
	reply->mad_hdr.method = IB_MGMT_METHOD_GET_RESP;
	reply->mad_hdr.status =
		cpu_to_be16(answer(to_device(ibdev), (const struct ib_pma_mad *)in, reply->data));
	return IB_MAD_RESULT_SUCCESS | IB_MAD_RESULT_REPLY;
}

const struct ib_device_ops softhca_pma_ops = { .process_mad = process_mad };
