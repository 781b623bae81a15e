// SPDX-License-Identifier: BSD-2-Clause
/* The subset of NVTX's injection interface that we use. tests/cuda/abi_check.c verifies it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    NVTX_CALLBACKS_TABLE = 1
};

enum nvtx_module {
    NVTX_CORE = 1,
    NVTX_DOMAINS = 5,
};

enum nvtx_core_slot {
    NVTX_MARK_EX = 1,
    NVTX_MARK_A,
    NVTX_MARK_W,
    NVTX_START_EX,
    NVTX_START_A,
    NVTX_START_W,
    NVTX_END,
    NVTX_PUSH_EX,
    NVTX_PUSH_A,
    NVTX_PUSH_W,
    NVTX_POP,
};

enum nvtx_domain_slot {
    NVTX_DOMAIN_MARK = 1,
    NVTX_DOMAIN_START,
    NVTX_DOMAIN_END,
    NVTX_DOMAIN_PUSH,
    NVTX_DOMAIN_POP,
    NVTX_REGISTER_A = 10,
    NVTX_REGISTER_W,
    NVTX_CREATE_DOMAIN_A,
    NVTX_CREATE_DOMAIN_W,
};

enum nvtx_text_type {
    NVTX_TEXT_NARROW = 1,
    NVTX_TEXT_WIDE,
    NVTX_TEXT_REGISTERED,
};

#define NVTX_EXTENDED_PAYLOAD ((int32_t)0xDFBD0009)
#define NVTX_FIRST_STATIC_SCHEMA (1 << 24)

struct nvtx_payload {
    uint64_t schema;
    size_t size_bytes;
    const void *data;
};

struct nvtx_attributes {
    uint16_t version;
    uint16_t size;
    uint8_t unused[12];
    int32_t payload_type;
    int32_t payload_count; /* this and `payloads` are valid only for NVTX_EXTENDED_PAYLOAD */
    const struct nvtx_payload *payloads;
    int32_t text_type;
    const void *text;
};

typedef void (*nvtx_hook)(void);

struct nvtx_callbacks {
    size_t size;
    int (*get_slots)(enum nvtx_module module, nvtx_hook ***slots, unsigned *count);
};

enum {
    NVTX_PAYLOAD_MODULE = 2,
    NVTX_PUSH_WITH_PAYLOAD = 3, /* slots of that module's first segment */
    NVTX_POP_WITH_PAYLOAD = 4,
};

struct nvtx_segment {
    size_t id;
    size_t slot_count;
    nvtx_hook *slots;
};

struct nvtx_extension {
    uint16_t version;
    uint16_t size;
    uint16_t module;
    uint16_t compatibility;
    size_t segment_count;
    struct nvtx_segment *segments;
};

/* Called once by each shared object that embeds NVTX. */
int InitializeInjectionNvtx2(const void *(*get_table)(uint32_t id));
int InitializeInjectionNvtxExtension(struct nvtx_extension *extension);
