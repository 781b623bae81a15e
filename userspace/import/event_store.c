// SPDX-License-Identifier: BSD-2-Clause
#include "import/event_store.h"

#include <errno.h>

#include "base/files.h"
#include "base/heap.h"
#include "import/input/source.h"

#define RUN_EVENTS 16384 /* also what the buffers of a merge hold together */
#define LEAST_READ_EVENTS 16
#define MAX_NAME_BYTES (64 << 20)
#define NAME_OVERHEAD_BYTES 96 /* of the pool, for each */

struct run_reader {
    uint64_t next; /* in the file, counted in events */
    uint64_t end;
    struct event *buffer;
    const struct event *at;
    const struct event *buffer_end;
};

struct error *event_store_init(struct event_store *store)
{
    *store = (struct event_store){.fd = -1};
    return scratch_file_create(&store->fd);
}

void event_store_deinit(struct event_store *store)
{
    close_indirect(&store->fd);
    string_pool_deinit(&store->names);
    vector_deinit(&store->unsorted);
    vector_deinit(&store->run_ends);
}

uint32_t event_store_name(struct event_store *store, const char *text)
{
    struct string_pool *names = &store->names;

    if (!text || !*text)
        return 0;
    if (names->size_bytes + names->strings.count * NAME_OVERHEAD_BYTES < MAX_NAME_BYTES ||
        interned_already(names, text))
        return intern_id(names, text);
    store->names_refused++;
    return 0;
}

static int compare_events(const void *left, const void *right)
{
    const struct event *a = left, *b = right;

    return COMPARE(a->period.start_ns, b->period.start_ns) ?: COMPARE(b->period.end_ns, a->period.end_ns) ?: COMPARE(a->kind, b->kind) ?: COMPARE(a->serial, b->serial);
}

static uint64_t run_start(const struct event_store *store, size_t run)
{
    return run ? store->run_ends.items[run - 1] : 0;
}

static void write_run(struct event_store *store)
{
    uint64_t end = run_start(store, store->run_ends.count) + store->unsorted.count;

    if (store->unsorted.count && !store->failure) {
        vector_sort(&store->unsorted, compare_events);
        store->failure = write_all(store->fd, store->unsorted.items,
                                   store->unsorted.count * sizeof(struct event));
        vector_push(&store->run_ends, end);
    }
    store->unsorted.count = 0;
}

void event_store_add(struct event_store *store, const struct event *event)
{
    vector_push(&store->unsorted, *event);
    if (store->unsorted.count == RUN_EVENTS)
        write_run(store);
}

struct error *event_store_seal(struct event_store *store, struct event_runs *runs)
{
    write_run(store);
    vector_deinit(&store->unsorted);
    runs->end = store->run_ends.count;
    return store->failure ? scratch_file_error(store->failure) : NULL;
}

static bool is_earlier(const void *left, const void *right)
{
    const struct run_reader *a = left, *b = right;

    return compare_events(a->at, b->at) < 0;
}

static bool read_more(int fd, struct run_reader *reader, size_t capacity)
{
    size_t count = min_u64(capacity, reader->end - reader->next);
    uint64_t offset = reader->next * sizeof(struct event);

    reader->next += count;
    reader->at = reader->buffer;
    reader->buffer_end = reader->buffer + count;
    return read_all_at(fd, offset, count * sizeof(struct event), reader->buffer);
}

struct error *event_store_replay(const struct event_store *store, struct event_runs runs,
                                 uint64_t shift_ns, event_sink *sink, void *context)
{
    size_t count = runs.end - runs.first;
    size_t capacity = max_u64(RUN_EVENTS / max_u64(count, 1), LEAST_READ_EVENTS);
    AUTO_FREE struct event *buffers = allocate(count * capacity, sizeof(*buffers));
    AUTO_FREE struct run_reader *readers = allocate(count, sizeof(*readers));
    bool is_readable = true;
    heap open = {0};
    AUTO_PROGRESS struct progress progress = {
        "Converting", "events", run_start(store, runs.end) - run_start(store, runs.first)};

    for (size_t i = 0; i < count; i++) {
        readers[i] =
            (struct run_reader){run_start(store, runs.first + i),
                                run_start(store, runs.first + i + 1), buffers + i * capacity};
        is_readable &= read_more(store->fd, &readers[i], capacity);
        heap_push(&open, &readers[i], is_earlier);
    }
    for (uint64_t done = 0; open.count && is_readable; done++) {
        struct run_reader *reader = open.items[0];
        struct event event = *reader->at++;

        event.period.start_ns += shift_ns;
        event.period.end_ns += shift_ns;
        sink(context, &event);
        if (done % RUN_EVENTS == 0)
            progress_show(&progress, done);
        if (reader->at == reader->buffer_end)
            is_readable = read_more(store->fd, reader, capacity);
        if (reader->at == reader->buffer_end)
            heap_pop(&open, is_earlier);
        else
            heap_settle(&open, is_earlier);
    }
    vector_deinit(&open);
    return is_readable ? NULL : scratch_file_error(EIO);
}
