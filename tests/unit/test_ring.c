// SPDX-License-Identifier: BSD-2-Clause
/* The agent's real producer against the collector's real consumer, in one process. */
#include "unit.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "agent/ring/channel.h"
#include "base/os/local_socket.h"
#include "collect/agent/agent_records.h"
#include "collect/agent/dormant_ring.h"

#define PRODUCERS 4
#define MESSAGES 60000 /* each; enough to wrap the ring several times */

static struct agent_ring ring;
static int running;

static void connect_agent(void)
{
    char name[SOCKET_NAME_BYTES];
    AUTO_CLOSE int listener = -1, ring_fd = -1;
    struct agent_hello hello;

    if (ring.shared)
        return;
    assert_null(socket_listen(name, &listener));
    AUTO_FREE char *address = format_string("%s:%0*d", name, AGENT_TOKEN_BYTES, 0);
    struct ring_header *agents = channel_begin_own(address, false);
    assert_non_null(agents);
    AUTO_CLOSE int fd = accept(listener, NULL, NULL);
    assert_true(socket_receive(fd, &hello, sizeof(hello), &ring_fd, 1));
    assert_true(agent_ring_init(&ring, ring_fd));
    /* ThreadSanitizer tracks memory by address, so both ends must use the same mapping. */
    agent_ring_deinit(&ring);
    ring.shared = agents;
}

static size_t name_length(int64_t number)
{
    return (size_t)(number * 37 % 700);
}

static void *produce(void *producer)
{
    char name[701];

    memset(name, 'x', sizeof(name) - 1);
    name[sizeof(name) - 1] = '\0';
    for (int64_t number = 0; number < MESSAGES; number++)
        channel_mark(SOURCE_API, MARK_INSTANT, *(uint64_t *)producer, number,
                     name + sizeof(name) - 1 - name_length(number));
    __atomic_fetch_sub(&running, 1, __ATOMIC_RELEASE);
    return NULL;
}

static bool next_record(struct record *record)
{
    struct agent_identity identity = {.pid = 1};
    struct cursor body;
    uint32_t kind;

    do {
        if (!agent_ring_next(&ring, &kind, &body))
            return false;
    } while (kind == AGENT_PADDING);
    assert_true(agent_parse_record(&identity, kind, body, (struct period){0, UINT64_MAX}, record));
    return true;
}

static void every_message_arrives_whole_and_in_order_or_is_counted(void **state)
{
    uint64_t ids[PRODUCERS], received = 0;
    int64_t next[PRODUCERS] = {0};
    pthread_t threads[PRODUCERS];

    connect_agent();
    running = PRODUCERS;
    for (size_t i = 0; i < PRODUCERS; i++) {
        ids[i] = i;
        pthread_create(&threads[i], NULL, produce, &ids[i]);
    }
    for (bool is_last = false; !is_last;) {
        is_last = !__atomic_load_n(&running, __ATOMIC_ACQUIRE);
        for (struct record record; next_record(&record); received++) {
            assert_true(record.mark.key < PRODUCERS && record.mark.value >= next[record.mark.key]);
            assert_int_equal(strlen(record.mark.name ?: ""), name_length(record.mark.value));
            next[record.mark.key] = record.mark.value + 1;
        }
        agent_ring_rewind(&ring);
    }
    for (size_t i = 0; i < PRODUCERS; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(received + ring.shared->lost[AGENT_RING_FULL], PRODUCERS * MESSAGES);
    assert_false(agent_ring_has_unread(&ring));
}

static void a_full_ring_drops_and_recovers(void **state)
{
    const uint64_t sent = AGENT_RING_BYTES / 32;
    uint64_t received = 0;
    struct record record;

    connect_agent();
    ring.shared->lost[AGENT_RING_FULL] = 0;
    for (uint64_t i = 0; i < sent; i++)
        channel_mark(SOURCE_API, MARK_STEP_END, 0, 0, NULL);
    while (next_record(&record))
        received++;
    assert_true(received < sent);
    assert_int_equal(received + ring.shared->lost[AGENT_RING_FULL], sent);
    channel_mark(SOURCE_API, MARK_STEP_BEGIN, 0, 7, NULL);
    assert_true(next_record(&record) && record.mark.value == 7);
}

static void corrupt_messages_are_refused_without_harm(void **state)
{
    struct agent_identity identity = {.pid = 1};
    uint64_t seed = 3;
    struct record record;
    struct cursor body;
    uint32_t kind;

    connect_agent();
    for (int round = 0; round < 20000; round++) {
        size_t offset = ring.tail % AGENT_RING_BYTES;
        uint32_t *words = (void *)((char *)ring.shared + AGENT_RING_OFFSET + offset);

        for (size_t i = 0; i < 40 && offset + 4 * i < AGENT_RING_BYTES; i++)
            words[i] = (uint32_t)draw(&seed);
        words[0] = round % 4 ? 8 + 8 * (uint32_t)draw_below(&seed, 20) : words[0] | 1;
        words[1] %= AGENT_MESSAGE_KINDS + 1;
        ring.is_corrupt = false;
        if (agent_ring_next(&ring, &kind, &body))
            assert_false(
                agent_parse_record(&identity, kind, body, (struct period){1000, 2000}, &record));
        assert_true(round % 4 || ring.is_corrupt);
    }
}

static void a_tail_that_the_job_moved_is_noticed_with_no_message_waiting(void **state)
{
    struct record record;

    connect_agent();
    ring.is_corrupt = false;
    assert_false(next_record(&record) || ring.is_corrupt);
    ring.shared->tail += AGENT_MESSAGE_ALIGN;
    assert_true(!next_record(&record) && ring.is_corrupt);
    ring.shared->tail = ring.tail;
}

static void memory_that_can_shrink_is_refused(void **state)
{
    AUTO_CLOSE int fd = memfd_create("unsealed", MFD_ALLOW_SEALING);
    struct agent_ring other;

    assert_int_equal(ftruncate(fd, AGENT_MAPPING_BYTES), 0);
    assert_false(agent_ring_init(&other, fd));
}

static void activate_own_agent(struct agent_ring *woken)
{
    struct dormant_rings rings;

    dormant_rings_find((uint32_t)getpid(), &rings);
    assert_int_equal(rings.count, 1);
    AUTO_ERROR struct error *error = dormant_ring_activate((uint32_t)getpid(), &rings.mappings[0],
                                                           &(struct activation_settings){0}, woken);

    if (error && strstr(error->message, "CAP_SYS_ADMIN"))
        skip();
    assert_null(error);
}

/*
 * A collector may be killed at any point: between messages, while zeroing one, or while trimming
 * the ring.
 */
static void a_dormant_ring_serves_the_next_collector_whatever_became_of_the_last(void **state)
{
    static struct agent_ring woken;
    uint64_t seed = 5;
    struct cursor body;
    uint32_t kind;

    for (int64_t round = 0; round < 300; round++) {
        struct agent_mark mark = {0};

        activate_own_agent(&woken);
        channel_mark(SOURCE_API, MARK_INSTANT, 0, round, NULL);
        do
            assert_true(agent_ring_next(&woken, &kind, &body));
        while (kind == AGENT_PADDING);
        cursor_copy(&body, sizeof(mark), &mark);
        assert_true(mark.value == round && !agent_ring_has_unread(&woken));

        for (uint64_t left = 1 + draw_below(&seed, 5000); left--;)
            channel_mark(SOURCE_API, MARK_INSTANT, 0, -1, "left over");
        uint32_t *next =
            (void *)((char *)woken.shared + AGENT_RING_OFFSET + woken.tail % AGENT_RING_BYTES);

        if (round % 3 == 0) {
            woken.shared->next_tail = woken.tail + *next;
            *next = 0;
        } else if (round % 3 == 1) {
            agent_ring_trim(&woken);
            woken.shared->head |= draw_below(&seed, 2);
        }
        agent_ring_deinit(&woken);
    }
    __atomic_fetch_or(&channel_dormant_ring()->stop, STOP_REQUESTED, __ATOMIC_RELAXED);
}

static void a_rewind_survives_the_collectors_death(void **state)
{
    static struct agent_ring woken;
    struct cursor body;
    uint32_t kind;

    for (int has_moved_head = 0; has_moved_head < 2; has_moved_head++) {
        activate_own_agent(&woken);
        channel_mark(SOURCE_API, MARK_INSTANT, 0, 0, NULL);
        while (agent_ring_next(&woken, &kind, &body))
            continue;
        woken.shared->next_tail = (woken.tail / AGENT_RING_BYTES + 1) * AGENT_RING_BYTES;
        if (has_moved_head)
            woken.shared->head = woken.shared->next_tail;
        channel_mark(SOURCE_API, MARK_INSTANT, 0, 0, "left over");
        agent_ring_deinit(&woken);

        activate_own_agent(&woken);
        channel_mark(SOURCE_API, MARK_INSTANT, 0, 0, NULL);
        assert_true(agent_ring_next(&woken, &kind, &body) && !agent_ring_has_unread(&woken));
        agent_ring_deinit(&woken);
    }
    __atomic_fetch_or(&channel_dormant_ring()->stop, STOP_REQUESTED, __ATOMIC_RELAXED);
}

RUN_TESTS(cmocka_unit_test(every_message_arrives_whole_and_in_order_or_is_counted),
          cmocka_unit_test(a_full_ring_drops_and_recovers),
          cmocka_unit_test(a_tail_that_the_job_moved_is_noticed_with_no_message_waiting),
          cmocka_unit_test(corrupt_messages_are_refused_without_harm),
          cmocka_unit_test(a_rewind_survives_the_collectors_death),
          cmocka_unit_test(memory_that_can_shrink_is_refused),
          cmocka_unit_test(a_dormant_ring_serves_the_next_collector_whatever_became_of_the_last))
