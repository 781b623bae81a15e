// SPDX-License-Identifier: BSD-2-Clause
/* Sends each GPU message to every subscribed ring, and caches device descriptions. */
#include "agent/cupti/subscribers.h"

#include <stdio.h>

#include "base/clock.h"

#define MAX_DEVICES 32

static struct {
    struct ring_header *ring;
    uint64_t since_ns;
    uint32_t sent_topics;
} subscribers[CHANNELS];

/* Cached because CUPTI describes a device only as the driver starts, or on request. */
static struct {
    struct agent_gpu_device device;
    char name[128];
    enum agent_message_kind kind;
    bool is_known;
} devices[MAX_DEVICES];

void subscribers_set(enum channel_id id, struct ring_header *ring)
{
    __atomic_store_n(&subscribers[id].since_ns, monotonic_ns(), __ATOMIC_RELAXED);
    __atomic_store_n(&subscribers[id].sent_topics, 0, __ATOMIC_RELAXED);
    __atomic_store_n(&subscribers[id].ring, ring, __ATOMIC_RELEASE);
    for (size_t i = 0; ring && i < MAX_DEVICES; i++) {
        if (!__atomic_load_n(&devices[i].is_known, __ATOMIC_ACQUIRE))
            continue;
        struct agent_gpu_device device = devices[i].device;

        device.time_ns = monotonic_ns();
        ring_send(ring, devices[i].kind, &device, sizeof(device), devices[i].name);
    }
}

void subscribers_send(enum agent_message_kind kind, uint64_t start_ns, const void *body,
                      size_t body_bytes, const char *text)
{
    for (enum channel_id id = 0; id < CHANNELS; id++) {
        struct ring_header *ring = __atomic_load_n(&subscribers[id].ring, __ATOMIC_ACQUIRE);

        /*
         * The enclosing recording began before any GPU work, so an earlier time is an error. Send
         * the message anyway, so that the error is counted.
         */
        if (ring && (id == CHANNEL_ENCLOSING ||
                     start_ns >= __atomic_load_n(&subscribers[id].since_ns, __ATOMIC_RELAXED)))
            ring_send(ring, kind, body, body_bytes, text);
    }
}

bool subscribers_have_devices(void)
{
    for (size_t i = 0; i < MAX_DEVICES; i++)
        if (__atomic_load_n(&devices[i].is_known, __ATOMIC_RELAXED))
            return true;
    return false;
}

void subscribers_send_device(enum agent_message_kind kind, const struct agent_gpu_device *device,
                             const char *name)
{
    uint32_t id = device->device;

    if (id < MAX_DEVICES) {
        if (__atomic_load_n(&devices[id].is_known, __ATOMIC_RELAXED))
            return;
        devices[id].device = *device;
        devices[id].kind = kind;
        snprintf(devices[id].name, sizeof(devices[id].name), "%s", name ?: "");
        __atomic_store_n(&devices[id].is_known, true, __ATOMIC_RELEASE);
    }
    subscribers_send(kind, device->time_ns, device, sizeof(*device), name);
}

void subscribers_count(enum agent_counter counter, uint64_t count)
{
    for (enum channel_id id = 0; id < CHANNELS; id++) {
        struct ring_header *ring = __atomic_load_n(&subscribers[id].ring, __ATOMIC_ACQUIRE);

        if (ring)
            __atomic_fetch_add(&ring->lost[counter], count, __ATOMIC_RELAXED);
    }
}

void subscribers_warn(unsigned topic, const char *text)
{
    for (enum channel_id id = 0; id < CHANNELS; id++) {
        struct ring_header *ring = __atomic_load_n(&subscribers[id].ring, __ATOMIC_ACQUIRE);
        uint32_t bit = 1U << topic;

        if (ring && !(__atomic_fetch_or(&subscribers[id].sent_topics, bit, __ATOMIC_RELAXED) & bit))
            ring_send(ring, AGENT_GPU_WARNING, &(uint64_t){monotonic_ns()}, sizeof(uint64_t), text);
    }
}
