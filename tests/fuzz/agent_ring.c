// SPDX-License-Identifier: BSD-2-Clause
/*
 * Reads a ring that a job may have corrupted, as the collector does. The input is the ring's header
 * words, followed by the bytes at its tail, which may wrap around the ring's end.
 */
#include "collect/agent/agent_ring.h"

#include <fcntl.h>

#include "capture/schema.h"
#include "collect/agent/agent_memory.h"
#include "collect/agent/agent_records.h"
#include "tests/fuzz/fuzz.h"

#define JOB_PID 77

struct shared_words {
    uint64_t head, tail, next_tail;
    uint64_t is_left_over; /* if odd, reopen the ring, which trusts the words above */
};

static const struct period plausible = {1000, UINT64_C(1) << 40};

static void ring_init(struct agent_ring *ring)
{
    AUTO_CLOSE int fd = memfd_create("ring", MFD_ALLOW_SEALING);

    REQUIRE(!ftruncate(fd, AGENT_MAPPING_BYTES) && !fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK));
    REQUIRE(agent_ring_init(ring, fd));
}

static void corrupt(struct agent_ring *ring, struct cursor input)
{
    uint8_t *bytes = (uint8_t *)ring->shared + AGENT_RING_OFFSET;
    struct shared_words words;

    cursor_copy(&input, sizeof(words), &words);
    ring->tail = words.tail - words.tail % AGENT_MESSAGE_ALIGN;
    for (size_t i = 0; i < cursor_left(&input); i++)
        bytes[(ring->tail + i) % AGENT_RING_BYTES] = input.at[i];
    ring->shared->head = words.head;
    ring->shared->tail = words.is_left_over % 2 ? words.tail : ring->tail;
    ring->shared->next_tail = words.next_tail;
    if (words.is_left_over % 2)
        agent_ring_reopen(ring, true);
}

/* A record must have the job's own pid, a time within the recording, and bounded strings. */
static void check(const struct record *record, const struct agent_ring *ring)
{
    const struct record_schema *schema = record_schema(record->kind);

    REQUIRE(record->time_ns >= plausible.start_ns && record->time_ns < plausible.end_ns);
    for (size_t i = 0; i < schema->field_count; i++) {
        const struct field *field = &schema->fields[i];

        if (field->type == FIELD_STRING)
            REQUIRE(strlen(field_string(record, field) ?: "") < sizeof(ring->copy));
        else if (field->type == FIELD_TIME)
            REQUIRE(field_number(record, field) <= record->time_ns);
        else if (strcmp(field->name, "pid") == 0)
            REQUIRE(field_number(record, field) == JOB_PID);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct capture_writer *writer;
    CLEANUP(agent_ring_deinit) struct agent_ring ring;
    CLEANUP(agent_identity_deinit) struct agent_identity identity = {.pid = JOB_PID};
    struct agent_gpu_allocation allocation;
    struct record record;
    struct cursor body;
    uint32_t kind;

    writer = writer ?: capture_writer_create(open("/dev/null", O_WRONLY | O_CLOEXEC));
    CLEANUP(agent_memory_deinit) struct agent_memory memory = {writer, JOB_PID, size / 8 % 2};

    ring_init(&ring);
    corrupt(&ring, cursor_over(data, size));
    for (size_t count = 0; agent_ring_next(&ring, &kind, &body); count++) {
        REQUIRE(count <= size / AGENT_MESSAGE_ALIGN);
        if (kind != AGENT_GPU_ALLOCATION) {
            if (agent_parse_record(&identity, kind, body, plausible, &record))
                check(&record, &ring);
        } else if (agent_parse_allocation(&identity, body, plausible, &allocation)) {
            agent_memory_add(&memory, &allocation);
        }
    }
    agent_memory_flush(&memory, UINT64_MAX);
    agent_ring_trim(&ring);
    return 0;
}
