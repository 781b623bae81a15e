// SPDX-License-Identifier: BSD-2-Clause
/* Writes sorted batches of events to a scratch file, and merges them with a heap. */
#include "import/event_store.h"

#include <errno.h>

#include "base/files.h"
#include "base/heap.h"
#include "import/input/input_file.h"

#define BATCH_EVENTS 16384 /* the size of a batch, and of all the buffers of one reading */
#define MIN_READ_EVENTS 16 /* the smallest read buffer */
#define MAX_ALL_NAMES_BYTES (64 << 20)
#define NAME_OVERHEAD_BYTES 96 /* the string pool's overhead for each name */

struct batch_reader {
    uint64_t next; /* position in the scratch file, counted in events */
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
    vector_deinit(&store->batch_ends);
}

uint32_t event_store_intern(struct event_store *store, const char *text)
{
    struct string_pool *names = &store->names;

    if (!text || !*text)
        return 0;
    if (names->size_bytes + names->strings.count * NAME_OVERHEAD_BYTES < MAX_ALL_NAMES_BYTES ||
        intern_lookup(names, text))
        return intern_id(names, text);
    store->dropped_names++;
    return 0;
}

static int compare_events(const void *left, const void *right)
{
    const struct event *a = left, *b = right;

    if (a->period.start_ns != b->period.start_ns)
        return COMPARE(a->period.start_ns, b->period.start_ns);
    if (a->period.end_ns != b->period.end_ns)
        return COMPARE(b->period.end_ns, a->period.end_ns);
    if (a->kind != b->kind)
        return COMPARE(a->kind, b->kind);
    return COMPARE(a->serial, b->serial);
}

static uint64_t batch_start(const struct event_store *store, size_t batch)
{
    return batch ? store->batch_ends.items[batch - 1] : 0;
}

static void write_batch(struct event_store *store)
{
    uint64_t end = batch_start(store, store->batch_ends.count) + store->unsorted.count;

    if (store->unsorted.count && !store->write_errno) {
        vector_sort(&store->unsorted, compare_events);
        store->write_errno = write_all(store->fd, store->unsorted.items,
                                       store->unsorted.count * sizeof(struct event));
        vector_push(&store->batch_ends, end);
    }
    store->unsorted.count = 0;
}

void event_store_add(struct event_store *store, const struct event *event)
{
    vector_push(&store->unsorted, *event);
    if (store->unsorted.count == BATCH_EVENTS)
        write_batch(store);
}

struct error *event_store_finish_file(struct event_store *store, struct batch_range *batches)
{
    write_batch(store);
    vector_deinit(&store->unsorted);
    batches->end = store->batch_ends.count;
    return store->write_errno ? scratch_file_error(store->write_errno) : NULL;
}

static bool is_earlier(const void *left, const void *right)
{
    const struct batch_reader *a = left, *b = right;

    return compare_events(a->at, b->at) < 0;
}

static bool read_more(int fd, struct batch_reader *reader, size_t capacity)
{
    size_t count = min_u64(capacity, reader->end - reader->next);
    uint64_t offset = reader->next * sizeof(struct event);

    reader->next += count;
    reader->at = reader->buffer;
    reader->buffer_end = reader->buffer + count;
    return read_all_at(fd, offset, count * sizeof(struct event), reader->buffer);
}

struct error *event_store_read(const struct event_store *store, struct batch_range batches,
                               uint64_t shift_ns, event_sink *sink, void *context)
{
    size_t count = batches.end - batches.first;
    size_t capacity = max_u64(BATCH_EVENTS / max_u64(count, 1), MIN_READ_EVENTS);
    AUTO_FREE struct event *buffers = allocate(count * capacity, sizeof(*buffers));
    AUTO_FREE struct batch_reader *readers = allocate(count, sizeof(*readers));
    bool is_readable = true;
    heap unfinished = {0};
    AUTO_PROGRESS struct progress progress = {
        .verb = "Converting",
        .subject = "events",
        .total = batch_start(store, batches.end) - batch_start(store, batches.first),
    };

    for (size_t i = 0; i < count; i++) {
        readers[i] = (struct batch_reader){
            .next = batch_start(store, batches.first + i),
            .end = batch_start(store, batches.first + i + 1),
            .buffer = buffers + i * capacity,
        };
        is_readable &= read_more(store->fd, &readers[i], capacity);
        heap_push(&unfinished, &readers[i], is_earlier);
    }
    for (uint64_t done = 0; unfinished.count && is_readable; done++) {
        struct batch_reader *reader = unfinished.items[0];
        struct event event = *reader->at++;

        event.period.start_ns += shift_ns;
        event.period.end_ns += shift_ns;
        sink(context, &event);
        if (done % BATCH_EVENTS == 0)
            progress_show(&progress, done);
        if (reader->at == reader->buffer_end)
            is_readable = read_more(store->fd, reader, capacity);
        if (reader->at == reader->buffer_end)
            heap_pop(&unfinished, is_earlier);
        else
            heap_sift_down(&unfinished, is_earlier);
    }
    vector_deinit(&unfinished);
    return is_readable ? NULL : scratch_file_error(EIO);
}
