// SPDX-License-Identifier: BSD-2-Clause
/* A fixed pool of activity buffers, each claimed with an atomic flag. */
#include "agent/cupti/cupti_buffers.h"

#include <string.h>
#include <sys/mman.h>

/*
 * CUDA 13 holds one buffer per thread, and on a busy GPU delivers the records only when the buffer
 * is full. A large buffer holds about 500 launches. Refusing a request can crash older CUPTI
 * versions, so the pool also has many small buffers in reserve. Each buffer is mapped on first use.
 */
#define LARGE_BUFFERS 256
#define LARGE_BYTES (128U << 10)
#define BUFFERS 8192
#define SMALL_BYTES (32U << 10)
/*
 * With this many buffers in use, the pool counts as scarce. The rest must last until tracing is
 * disabled.
 */
#define SCARCE_THRESHOLD 768

static struct {
    uint8_t *memory;
    bool is_in_use;
} slots[BUFFERS];

static uint64_t acquire_count, release_count;

static size_t buffer_bytes(size_t slot)
{
    return slot < LARGE_BUFFERS ? LARGE_BYTES : SMALL_BYTES;
}

uint8_t *cupti_buffer_acquire(size_t *size_bytes)
{
    *size_bytes = 0;
    for (size_t i = 0; i < BUFFERS; i++) {
        if (__atomic_test_and_set(&slots[i].is_in_use, __ATOMIC_ACQUIRE))
            continue;
        void *memory = slots[i].memory;

        if (!memory)
            memory = mmap(NULL, buffer_bytes(i), PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED) {
            __atomic_clear(&slots[i].is_in_use, __ATOMIC_RELEASE);
            return NULL;
        }
        __atomic_store_n(&slots[i].memory, memory, __ATOMIC_RELAXED);
        __atomic_fetch_add(&acquire_count, 1, __ATOMIC_RELAXED);
        *size_bytes = buffer_bytes(i);
        return memory;
    }
    return NULL;
}

static size_t slot_of(const uint8_t *buffer)
{
    size_t i = 0;

    while (i < BUFFERS && __atomic_load_n(&slots[i].memory, __ATOMIC_RELAXED) != buffer)
        i++;
    return i;
}

bool cupti_buffer_is_ours(const uint8_t *buffer)
{
    return buffer && slot_of(buffer) < BUFFERS;
}

void cupti_buffer_release(const uint8_t *buffer)
{
    size_t i = slot_of(buffer);

    /* Another client may have promised CUPTI that buffers come zeroed. */
    memset(slots[i].memory, 0, buffer_bytes(i));
    __atomic_fetch_add(&release_count, 1, __ATOMIC_RELAXED);
    __atomic_clear(&slots[i].is_in_use, __ATOMIC_RELEASE);
}

bool cupti_buffers_were_used(void)
{
    return __atomic_load_n(&acquire_count, __ATOMIC_RELAXED) > 0;
}

bool cupti_buffers_are_scarce(void)
{
    return __atomic_load_n(&acquire_count, __ATOMIC_RELAXED) >=
           __atomic_load_n(&release_count, __ATOMIC_RELAXED) + SCARCE_THRESHOLD;
}

uint64_t cupti_buffers_use_count(void)
{
    return __atomic_load_n(&acquire_count, __ATOMIC_RELAXED) +
           __atomic_load_n(&release_count, __ATOMIC_RELAXED);
}

size_t cupti_buffers_filled_bytes(void)
{
    size_t bytes = 0;

    for (size_t i = 0; i < BUFFERS; i++) {
        const uint64_t *words = (void *)__atomic_load_n(&slots[i].memory, __ATOMIC_RELAXED);
        bool is_held = words && __atomic_load_n(&slots[i].is_in_use, __ATOMIC_RELAXED);
        size_t count = is_held ? buffer_bytes(i) / sizeof(*words) : 0;

        while (count && !__atomic_load_n(&words[count - 1], __ATOMIC_RELAXED))
            count--;
        bytes += count * sizeof(*words);
    }
    return bytes;
}
