// SPDX-License-Identifier: BSD-2-Clause
#include "import/xplane_event.h"

#include "base/text.h"
#include "import/cuda_names.h"

#define GPU_ALLOCATOR "GPU_" /* and then the device, as in GPU_0_bfc */

/* The number after `key` in "regs:64 grid:128,1,1", or the later ones of its list. */
static uint64_t detail(const char *details, const char *key, int index)
{
    const char *at = strstr(details, key);
    char *end;

    if (!at)
        return 0;
    uint64_t number = strtoull(at + strlen(key), &end, 10);
    for (; index; index--)
        number = *end == ',' ? strtoull(end + 1, &end, 10) : 0;
    return number;
}

static uint8_t memory_detail(const char *details, const char *key)
{
    const char *at = strstr(details, key);

    return at ? memory_kind(at + strlen(key)) : MEMORY_UNKNOWN;
}

static const char *text_of(const struct profile *profile, const struct xevent *from,
                           enum xstat stat)
{
    return profile_text(profile, from->stats.texts[stat]) ?: "";
}

void xplane_add_gpu_event(struct profile *profile, uint32_t device, const struct xevent *from)
{
    const struct xstats *stats = &from->stats;
    const char *name = profile_text(profile, from->name) ?: "";
    struct event event = {
        .kind = EVENT_GPU_OP,
        .correlation = (uint32_t)stats->numbers[XSTAT_CORRELATION],
        .gpu = {.device = device,
                .stream = (uint32_t)from->line->id,
                .graph = (uint32_t)stats->numbers[XSTAT_GRAPH]},
    };

    /* The other lines are derived from the streams: steps, modules and name scopes. */
    if (!starts_with(from->line->name, "Stream") && !has_xstat(stats, XSTAT_KERNEL_DETAILS) &&
        !has_xstat(stats, XSTAT_COPY_DETAILS) && !has_xstat(stats, XSTAT_MEMSET_DETAILS))
        return;
    if (has_xstat(stats, XSTAT_MEMSET_DETAILS) || starts_with(name, "Memset")) {
        event.gpu.kind = GPU_MEMSET;
        event.gpu.bytes = detail(text_of(profile, from, XSTAT_MEMSET_DETAILS), "num_bytes:", 0);
    } else if (has_xstat(stats, XSTAT_COPY_DETAILS) || starts_with(name, "Memcpy")) {
        const char *details = text_of(profile, from, XSTAT_COPY_DETAILS);

        event.gpu.kind = copy_kind(name);
        event.gpu.bytes = detail(details, "size:", 0) ?: detail(details, "num_bytes:", 0);
        event.gpu.from_memory = memory_detail(details, "kind_src:");
        event.gpu.to_memory = memory_detail(details, "kind_dst:");
    } else if (has_xstat(stats, XSTAT_KERNEL_DETAILS) || !starts_with(name, "Memory")) {
        const char *details = text_of(profile, from, XSTAT_KERNEL_DETAILS);

        event.name = from->name;
        event.gpu.registers = (uint32_t)detail(details, "regs:", 0);
        event.gpu.static_shared_bytes = (uint32_t)detail(details, "static_shared:", 0);
        event.gpu.dynamic_shared_bytes = (uint32_t)detail(details, "dynamic_shared:", 0);
        for (int i = 0; i < 3; i++) {
            event.gpu.grid[i] = (uint32_t)detail(details, "grid:", i);
            event.gpu.block[i] = (uint32_t)detail(details, "block:", i);
        }
    } else {
        return; /* MemoryAlloc and the like are no work of the GPU's */
    }
    /* What is on a stream but came from no call, such as CUPTI's overhead, is not the job's. */
    if (event.gpu.kind != GPU_KERNEL || has_xstat(stats, XSTAT_KERNEL_DETAILS) || event.correlation)
        profile_add(profile, &event, from->start_ns, from->duration_ns);
    else
        profile->losses[LOSS_UNKNOWN]++;
}

static void add_memory(struct profile *profile, const struct xevent *from)
{
    const char *allocator = text_of(profile, from, XSTAT_ALLOCATOR);
    const uint64_t *numbers = from->stats.numbers;
    struct event event = {.kind = EVENT_GPU_MEMORY};

    if (!starts_with(allocator, GPU_ALLOCATOR))
        return;
    event.memory.device = (uint32_t)detail(allocator, GPU_ALLOCATOR, 0);
    event.memory.used_bytes = numbers[XSTAT_BYTES_ALLOCATED] + numbers[XSTAT_BYTES_RESERVED];
    event.memory.held_bytes = event.memory.used_bytes + numbers[XSTAT_BYTES_AVAILABLE];
    profile_add(profile, &event, from->start_ns, 0);
}

/* "dense/MatMul:MatMul", and not "Iterator::Map" or "EagerLocalExecute: MatMul". */
static bool is_tf_op(const char *name)
{
    const char *colon = strchr(name, ':');

    return colon && colon != name && colon[1] && !strpbrk(colon + 1, ": ");
}

static bool is_fetch(const char *name)
{
    return starts_with(is_tf_op(name) ? strchr(name, ':') + 1 : name, "IteratorGetNext");
}

static enum event_kind host_kind(const struct xevent *from, const char *name)
{
    if (*name == '$') /* from the Python tracer */
        return EVENT_FRAME;
    if (from->stats.numbers[XSTAT_CORRELATION]) {
        enum event_kind kind = cuda_call_kind(name);
        bool names_function = starts_with(name, "cu") && !strpbrk(name, "_:< ");

        /* A launch has the name of its kernel, and any other call that of the function. */
        return names_function ? kind : EVENT_LAUNCH;
    }
    /* The pipeline's threads work ahead of the steps, and so what they compute is of none. */
    if (starts_with(from->line->name, "tf_data") || is_fetch(name))
        return EVENT_ANNOTATION;
    return is_tf_op(name) || has_xstat(&from->stats, XSTAT_HLO_OP) || starts_with(name, JITTED_CALL)
               ? EVENT_OPERATOR
               : EVENT_ANNOTATION;
}

static void note_role(struct event *event, const struct xstats *stats, const char *name)
{
    if (has_xstat(stats, XSTAT_STEP_NUMBER)) {
        event->role = ROLE_STEP;
        event->host.step = (int64_t)stats->numbers[XSTAT_STEP_NUMBER];
    } else if (has_xstat(stats, XSTAT_STEP_NAME) && has_xstat(stats, XSTAT_GROUP)) {
        event->role = ROLE_GROUP;
        event->host.step = (int64_t)stats->numbers[XSTAT_GROUP];
    } else if (is_fetch(name)) {
        event->role = ends_with(name, "::DoCompute") && !has_xstat(stats, XSTAT_ELEMENT_SIZE)
                          ? ROLE_DRY_FETCH
                          : ROLE_FETCH;
    }
    if (event->role)
        event->kind = EVENT_ANNOTATION;
    else if (event->kind == EVENT_OPERATOR && strstr(name, "gradient_tape/"))
        event->role = ROLE_BACKWARD;
}

void xplane_add_host_event(struct profile *profile, const struct xevent *from)
{
    const struct xstats *stats = &from->stats;
    const char *name = profile_text(profile, from->name) ?: "";
    struct event event = {
        .kind = host_kind(from, profile_text(profile, from->label) ?: name),
        .name = from->label ?: from->name,
        .correlation = (uint32_t)stats->numbers[XSTAT_CORRELATION],
        .host.operator_name = stats->texts[XSTAT_HLO_OP] ?: stats->texts[XSTAT_TF_OP],
    };

    profile->tells_dry_fetches |= has_xstat(stats, XSTAT_ELEMENT_SIZE);
    if (has_xstat(stats, XSTAT_ALLOCATOR)) {
        add_memory(profile, from);
    } else if (!starts_with(name, "ThreadpoolListener::")) { /* only the ends of XProf's arrows */
        note_role(&event, stats, name);
        profile_add_on_host(profile, &event, profile_track(profile, 0, from->line->id),
                            from->start_ns, from->duration_ns);
    }
}
