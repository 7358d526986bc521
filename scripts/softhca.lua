-- SPDX-License-Identifier: GPL-2.0
-- A Wireshark dissector for softhca's extensions of RoCEv2, which docs/tid-rdma.md and docs/transport.md specify.
-- Standard packets go on to Wireshark's own dissector.
--
--     tshark -X lua_script:softhca.lua -r capture.pcap

local softhca = Proto("softhca", "softhca RoCEv2 extensions")

local ROCE_PORT = 4791
local BTH_BYTES, DETH_BYTES, ICRC_BYTES, MAD_BYTES = 12, 8, 4, 256
local UD_SEND_ONLY = 0x64

local OPCODES = {
    [0xe0] = "TID WRITE_REQ", [0xe1] = "TID WRITE_RESP", [0xe2] = "TID WRITE_DATA", [0xe3] = "TID WRITE_DATA_LAST",
    [0xe4] = "TID READ_REQ", [0xe5] = "TID READ_RESP", [0xe6] = "TID RESYNC", [0xe7] = "TID ACK",
    [0xe8] = "SACK", [0xe9] = "Probe", [0xea] = "Refusal",
}

local fields = {}

-- Declares the field softhca.NAME. One with a mask shares its bytes with the next, and one with a label is summarised.
local function field(name, title, bytes, options)
    options = options or {}
    local abbreviation = "softhca." .. name
    if options.flag then
        fields[name] = ProtoField.bool(abbreviation, title, 8, nil, options.flag)
    elseif options.opaque then
        fields[name] = ProtoField.bytes(abbreviation, title)
    else
        local radix = options.hex and base.HEX or base.DEC
        fields[name] = ProtoField["uint" .. 8 * bytes](abbreviation, title, radix, options.names, options.mask)
    end
    return { field = fields[name], bytes = bytes, shared = options.flag or options.mask, label = options.label }
end

local function skip(bytes)
    return { bytes = bytes }
end

local BTH = {
    field("opcode", "Opcode", 1, { hex = true, names = OPCODES }), field("pad", "Pad count", 1, { mask = 0x30 }),
    skip(1), field("pkey", "Partition key", 2, { hex = true }), skip(1),
    field("qp", "Destination QP", 3, { label = "QP" }), field("ack_request", "Acknowledge request", 1, { flag = 0x80 }),
    skip(1), field("psn", "PSN", 3, { label = "PSN" }),
}

local SYNDROME = field("syndrome", "AETH syndrome", 1, { hex = true })
local HORIZON = field("horizon", "Horizon", 2)
local STAMP = field("stamp", "Stamp", 4)
local ECHO = field("echo", "Latest stamp seen", 4)
local DUPLICATES = field("duplicates", "Duplicates seen, modulo 256", 1)
local NONCE = field("nonce", "Nonce", 4, { hex = true })

local TID_HEADER = {
    field("of_reads", "Of the READ stream", 1, { flag = 1 }), field("from_target", "From the target", 1, { flag = 2 }),
    field("lapsed", "Grants have lapsed", 1, { flag = 4 }), field("put_off", "Put off", 1, { flag = 8 }), skip(1),
    SYNDROME, field("generation", "Generation", 2), field("segment", "Segment", 4, { label = "segment" }),
}

-- A body is fixed fields, and then any number of `each`, or else data.
local REQUEST = {
    field("address", "Address", 8, { hex = true }), field("rkey", "R_Key", 4, { hex = true }),
    field("remaining", "Bytes to the end of the message", 4, { label = "remaining" }), field("base", "Base", 4),
}
local DATA = { STAMP, HORIZON, field("index", "Index in the segment", 2, { label = "index" }) }
local REPORT = {
    ECHO, HORIZON, DUPLICATES, field("granted", "Segments granted", 1, { label = "granted" }),
    each = { field("arrivals", "Packets arrived, 64 to a word", 8, { hex = true }) },
}
local SACK = {
    NONCE, field("serial", "Serial number", 4), ECHO, field("answered", "Answered up to PSN", 4),
    field("changed", "A response has changed", 1, { flag = 1 }), skip(1), SYNDROME, DUPLICATES, skip(1),
    field("held", "Packets held", 2, { label = "held" }), skip(2),
    each = { field("held_psns", "PSNs held, 64 to a word", 8, { hex = true }) },
}
local PROBE = {
    NONCE, STAMP,
    each = { field("range_offset", "Responses wanted from offset", 2), field("range_packets", "Responses wanted", 2) },
}
local REFUSAL = {
    field("refused_opcode", "Refused opcode", 1, { hex = true, names = OPCODES }), skip(3),
    field("refused_start", "Its first bytes", 8, { opaque = true }),
}

local LAYOUTS = {
    [0xe0] = { TID_HEADER, REQUEST }, [0xe1] = { TID_HEADER, REPORT }, [0xe2] = { TID_HEADER, DATA },
    [0xe3] = { TID_HEADER, DATA }, [0xe4] = { TID_HEADER, REQUEST }, [0xe5] = { TID_HEADER, DATA },
    [0xe6] = { TID_HEADER }, [0xe7] = { TID_HEADER, REPORT }, [0xe8] = { SACK }, [0xe9] = { PROBE },
    [0xea] = { REFUSAL },
}

local METHODS = { [0x01] = "Offer", [0x81] = "Answer" }
local OFFER = {
    skip(3), field("offer.method", "Method", 1, { hex = true, names = METHODS }),
    field("offer.status", "Status", 2, { hex = true, label = "status" }), skip(2),
    field("offer.nonce", "Nonce", 8, { hex = true }), skip(32),
    field("offer.features", "Features", 2, { label = "features" }), field("offer.mtu", "Path MTU", 2),
    field("offer.initiator_qp", "Initiator's QP", 4, { label = "initiator" }),
    field("offer.target_qp", "Target's QP", 4, { label = "target" }), field("offer.first_psn", "First PSN", 4),
}

local PAYLOAD = field("data", "Data", 0, { opaque = true }).field
local ICRC = field("icrc", "Invariant CRC", 4, { hex = true }).field
local too_short = ProtoExpert.new("softhca.too_short", "The packet ends inside a header", expert.group.MALFORMED,
                                  expert.severity.ERROR)
softhca.fields = fields
softhca.experts = { too_short }

-- Adds a layout's fields from `offset`, and returns where they end, or nil if that is beyond `limit`.
local function add(layout, buffer, offset, limit, tree, summary)
    for _, part in ipairs(layout) do
        if offset + part.bytes > limit then
            tree:add_proto_expert_info(too_short)
            return nil
        end
        local bytes = buffer(offset, part.bytes)
        if part.field then
            tree:add(part.field, bytes)
        end
        if part.label then
            table.insert(summary, part.label .. "=" .. bytes:uint())
        end
        offset = offset + (part.shared and 0 or part.bytes)
    end
    while layout.each and offset and offset < limit do
        offset = add(layout.each, buffer, offset, limit, tree, summary)
    end
    return offset
end

local function dissect_extension(buffer, opcode, tree)
    local summary = { OPCODES[opcode] }
    local icrc_at = buffer:reported_len() - ICRC_BYTES
    local limit = math.min(buffer:len(), icrc_at - buffer(1, 1):bitfield(2, 2))
    local offset = add(BTH, buffer, 0, limit, tree, summary)
    for _, layout in ipairs(LAYOUTS[opcode]) do
        offset = offset and add(layout, buffer, offset, limit, tree, summary)
    end
    if offset and offset < limit then
        tree:add(PAYLOAD, buffer(offset, limit - offset))
    end
    if buffer:len() == buffer:reported_len() then
        tree:add(ICRC, buffer(icrc_at, ICRC_BYTES))
    end
    return summary
end

local function is_negotiation(buffer)
    local mad = BTH_BYTES + DETH_BYTES
    return buffer:len() >= mad + MAD_BYTES and buffer(0, 1):uint() == UD_SEND_ONLY and buffer(5, 3):uint() == 1 and
               METHODS[buffer(mad + 3, 1):uint()] and buffer:raw(mad + 40, 8) == "softhcaF"
end

local ports = DissectorTable.get("udp.port")
local standard = ports:get_dissector(ROCE_PORT)

function softhca.dissector(buffer, packet, root)
    local opcode = buffer:len() >= BTH_BYTES and buffer(0, 1):uint()
    local summary
    if OPCODES[opcode] then
        summary = dissect_extension(buffer, opcode, root:add(softhca, buffer()))
    else
        standard:call(buffer, packet, root)
        if not is_negotiation(buffer) then
            return
        end
        local mad = BTH_BYTES + DETH_BYTES
        summary = { METHODS[buffer(mad + 3, 1):uint()] }
        add(OFFER, buffer, mad, buffer:len(), root:add(softhca, buffer(mad, MAD_BYTES)), summary)
    end
    packet.cols.protocol = "softhca"
    packet.cols.info = table.concat(summary, " ")
end

ports:add(ROCE_PORT, softhca)
