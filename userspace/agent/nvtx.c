// SPDX-License-Identifier: BSD-2-Clause
/*
 * Hooks that turn NVTX calls into marks. Unlike CUPTI's marker records, they need no GPU, and use
 * the kernel's clock and thread ids. The suffixes _a, _w and _ex follow NVTX: they take the name as
 * a narrow string, as a wide string, or in an attributes struct.
 */
#include "agent/nvtx_abi.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "agent/nccl.h"
#include "agent/ring/channel.h"
#include "formats/array_length.h"

#define MAX_DOMAINS 64 /* further domains share the last one's range stack */
#define NAME_BYTES 512

/*
 * A domain's handle is the address of its entry, which holds the hash of its name. Entry 0 is the
 * default domain.
 */
static uint64_t domains[MAX_DOMAINS];
static _Thread_local uint32_t depths[MAX_DOMAINS];
static uint64_t last_range_id;
static const uint64_t *nccl_domain;

struct name {
    char text[NAME_BYTES];
};

static int utf8_continuation_bytes(uint32_t code)
{
    if (code >= 0x10000)
        return 3;
    if (code >= 0x800)
        return 2;
    return code >= 0x80 ? 1 : 0;
}

/* Converts to UTF-8 without wcstombs, which depends on the job's locale. */
static const char *to_utf8(const wchar_t *wide, struct name *name)
{
    char *out = name->text;

    for (; wide && *wide && out < name->text + NAME_BYTES - 5; wide++) {
        uint32_t code = (uint32_t)*wide <= 0x10ffff ? (uint32_t)*wide : 0xfffd;
        int bytes_left = utf8_continuation_bytes(code);

        *out++ = (char)(bytes_left ? (0xff80U >> bytes_left) | (code >> (6 * bytes_left)) : code);
        while (bytes_left--)
            *out++ = (char)(0x80 | ((code >> (6 * bytes_left)) & 0x3f));
    }
    *out = '\0';
    return name->text;
}

static const char *text_of(const struct nvtx_attributes *attributes, struct name *name)
{
    if (!attributes || attributes->size < sizeof(*attributes))
        return NULL;
    if (attributes->text_type == NVTX_TEXT_WIDE)
        return to_utf8(attributes->text, name);
    bool is_narrow =
        attributes->text_type == NVTX_TEXT_NARROW || attributes->text_type == NVTX_TEXT_REGISTERED;
    return is_narrow ? attributes->text : NULL;
}

static uint64_t domain_index(const uint64_t *domain)
{
    uintptr_t index = ((uintptr_t)domain - (uintptr_t)domains) / sizeof(*domain);

    return index < MAX_DOMAINS ? index : 0;
}

static uint64_t *find_domain(const char *name)
{
    uint64_t hash = 1;

    for (; name && *name; name++)
        hash = (hash * 1099511628211U + (uint8_t)*name) | 1ULL << 63;
    for (size_t i = 1; i < MAX_DOMAINS; i++) {
        uint64_t found = 0;

        if (__atomic_compare_exchange_n(&domains[i], &found, hash, false, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED) ||
            found == hash)
            return &domains[i];
    }
    return &domains[MAX_DOMAINS - 1];
}

static uint64_t *create_domain_a(const char *name)
{
    /*
     * Refuse XLA's domain, TSL. If XLA gets it, XLA sends its annotations to NVTX instead of to its
     * own profiler.
     */
    if (name && strcmp(name, "TSL") == 0)
        return NULL;
    uint64_t *domain = find_domain(name);

    if (name && strcmp(name, "NCCL") == 0)
        __atomic_store_n(&nccl_domain, domain, __ATOMIC_RELAXED);
    return domain;
}

static uint64_t *create_domain_w(const wchar_t *name)
{
    struct name buffer;

    return create_domain_a(to_utf8(name, &buffer));
}

/* The handle is a copy of the string. It is never freed: NVTX has no call to release it. */
static const char *register_a(const uint64_t *domain, const char *text)
{
    int saved_errno = errno;
    const char *copy = text ? strdup(text) : NULL;

    errno = saved_errno;
    return copy;
}

static const char *register_w(const uint64_t *domain, const wchar_t *text)
{
    struct name buffer;

    return register_a(domain, to_utf8(text, &buffer));
}

static int push_named(const uint64_t *domain, const char *name)
{
    uint64_t index = domain_index(domain);

    channel_mark(SOURCE_NVTX, MARK_PUSH, index << 32 | depths[index], 0, name);
    return (int)depths[index]++;
}

static int domain_pop(const uint64_t *domain)
{
    uint64_t index = domain_index(domain);

    if (!depths[index])
        return -1;
    channel_mark(SOURCE_NVTX, MARK_POP, index << 32 | --depths[index], 0, NULL);
    return (int)depths[index];
}

static int pop(void)
{
    return domain_pop(NULL);
}

static int push_a(const char *name)
{
    return push_named(NULL, name);
}

static int push_w(const wchar_t *name)
{
    struct name buffer;

    return push_a(to_utf8(name, &buffer));
}

static void read_payloads(const uint64_t *domain, const struct nvtx_payload *payloads, size_t count)
{
    if (domain && domain == __atomic_load_n(&nccl_domain, __ATOMIC_RELAXED) && payloads && count)
        nccl_read_payload(payloads);
}

/* NCCL ends its set-up ranges with this call, once it knows the new communicator. */
static int pop_with_payload(const uint64_t *domain, const struct nvtx_payload *payloads,
                            size_t count)
{
    read_payloads(domain, payloads, count);
    return domain_pop(domain);
}

static int domain_push(const uint64_t *domain, const struct nvtx_attributes *attributes)
{
    struct name buffer;

    if (attributes && attributes->size >= sizeof(*attributes) &&
        attributes->payload_type == NVTX_EXTENDED_PAYLOAD)
        read_payloads(domain, attributes->payloads, (size_t)attributes->payload_count);
    return push_named(domain, text_of(attributes, &buffer));
}

/* Without this hook, pop_with_payload would pop a range that was never pushed. */
static int push_with_payload(const uint64_t *domain, const struct nvtx_payload *payloads,
                             size_t count)
{
    return push_named(domain, NULL);
}

static int push_ex(const struct nvtx_attributes *attributes)
{
    return domain_push(NULL, attributes);
}

static uint64_t start_a(const char *name)
{
    uint64_t id = __atomic_add_fetch(&last_range_id, 1, __ATOMIC_RELAXED);

    channel_mark(SOURCE_NVTX, MARK_RANGE_START, id, 0, name);
    return id;
}

static uint64_t start_w(const wchar_t *name)
{
    struct name buffer;

    return start_a(to_utf8(name, &buffer));
}

static uint64_t start_ex(const struct nvtx_attributes *attributes)
{
    struct name buffer;

    return start_a(text_of(attributes, &buffer));
}

static uint64_t domain_start(const uint64_t *domain, const struct nvtx_attributes *attributes)
{
    return start_ex(attributes);
}

static void end(uint64_t id)
{
    channel_mark(SOURCE_NVTX, MARK_RANGE_END, id, 0, NULL);
}

static void domain_end(const uint64_t *domain, uint64_t id)
{
    end(id);
}

static void mark_a(const char *name)
{
    channel_mark(SOURCE_NVTX, MARK_INSTANT, 0, 0, name);
}

static void mark_w(const wchar_t *name)
{
    struct name buffer;

    mark_a(to_utf8(name, &buffer));
}

static void mark_ex(const struct nvtx_attributes *attributes)
{
    struct name buffer;

    mark_a(text_of(attributes, &buffer));
}

static void domain_mark(const uint64_t *domain, const struct nvtx_attributes *attributes)
{
    mark_ex(attributes);
}

static const struct {
    enum nvtx_module module;
    unsigned slot;
    nvtx_hook hook;
} hooks[] = {
    {NVTX_CORE, NVTX_MARK_EX, (nvtx_hook)mark_ex},
    {NVTX_CORE, NVTX_MARK_A, (nvtx_hook)mark_a},
    {NVTX_CORE, NVTX_MARK_W, (nvtx_hook)mark_w},
    {NVTX_CORE, NVTX_START_EX, (nvtx_hook)start_ex},
    {NVTX_CORE, NVTX_START_A, (nvtx_hook)start_a},
    {NVTX_CORE, NVTX_START_W, (nvtx_hook)start_w},
    {NVTX_CORE, NVTX_END, (nvtx_hook)end},
    {NVTX_CORE, NVTX_PUSH_EX, (nvtx_hook)push_ex},
    {NVTX_CORE, NVTX_PUSH_A, (nvtx_hook)push_a},
    {NVTX_CORE, NVTX_PUSH_W, (nvtx_hook)push_w},
    {NVTX_CORE, NVTX_POP, (nvtx_hook)pop},
    {NVTX_DOMAINS, NVTX_DOMAIN_MARK, (nvtx_hook)domain_mark},
    {NVTX_DOMAINS, NVTX_DOMAIN_START, (nvtx_hook)domain_start},
    {NVTX_DOMAINS, NVTX_DOMAIN_END, (nvtx_hook)domain_end},
    {NVTX_DOMAINS, NVTX_DOMAIN_PUSH, (nvtx_hook)domain_push},
    {NVTX_DOMAINS, NVTX_DOMAIN_POP, (nvtx_hook)domain_pop},
    {NVTX_DOMAINS, NVTX_REGISTER_A, (nvtx_hook)register_a},
    {NVTX_DOMAINS, NVTX_REGISTER_W, (nvtx_hook)register_w},
    {NVTX_DOMAINS, NVTX_CREATE_DOMAIN_A, (nvtx_hook)create_domain_a},
    {NVTX_DOMAINS, NVTX_CREATE_DOMAIN_W, (nvtx_hook)create_domain_w},
};

int InitializeInjectionNvtx2(const void *(*get_table)(uint32_t id))
{
    const struct nvtx_callbacks *callbacks = get_table(NVTX_CALLBACKS_TABLE);

    if (!callbacks)
        return 0;
    for (size_t i = 0; i < ARRAY_LENGTH(hooks); i++) {
        nvtx_hook **slots;
        unsigned count;

        if (callbacks->get_slots(hooks[i].module, &slots, &count) && hooks[i].slot < count &&
            slots[hooks[i].slot])
            *slots[hooks[i].slot] = hooks[i].hook;
    }
    return 1;
}

int InitializeInjectionNvtxExtension(struct nvtx_extension *extension)
{
    if (extension->module == NVTX_PAYLOAD_MODULE && extension->segment_count &&
        extension->segments->slot_count > NVTX_POP_WITH_PAYLOAD) {
        extension->segments->slots[NVTX_PUSH_WITH_PAYLOAD] = (nvtx_hook)push_with_payload;
        extension->segments->slots[NVTX_POP_WITH_PAYLOAD] = (nvtx_hook)pop_with_payload;
    }
    return 1;
}
