// SPDX-License-Identifier: BSD-2-Clause
#include "daemon/monitor/monitor.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>

#include "analyze/core/probe_cost.h"
#include "base/files.h"
#include "daemon/core/collector_child.h"
#include "daemon/core/log.h"
#include "formats/capture.h"
#include "model/recording.h"

#define READ_BYTES (64 << 10)
#define MAX_BATCH_BYTES (4 << 20)
#define MAX_BATCH_NS (2 * SECOND)
#define RECORD_SLACK_BYTES                                                                         \
    11 /* the most that the writer allows for a record beyond what it takes */
#define MAX_LOGGED_NOTICES 100
#define HIDDEN_NOTICE "the watch has a warning that may name a job (`stallplane snapshot` shows it)"
#define TIDYING_PERIOD_NS (30 * SECOND)

struct watch {
    struct event_base *base;
    struct children *children;
    struct metrics *metrics;
    struct watch_observer observer;
    struct segments segments;
    bool hides_names;
    bool is_history_failing;
    int batch_fd; /* a capture in memory, through which each batch is read */
    char *batch_path;

    /* Of the collector that is running. */
    struct recorder *recorder;
    struct event *readable;
    VECTOR(uint8_t) pending; /* a capture's header, then chunks, of which the last may be partial */
    struct host_threads host_threads;
    struct recording recording;
    uint64_t probe_cost_ns;
    uint64_t tidied_ns;
};

static void add_to_writer(void *writer, const struct record *record)
{
    capture_add(writer, record);
}

static void write_head(void *context, struct capture_writer *writer, uint64_t time_ns)
{
    const struct watch *watch = context;
    const struct recording *recording = &watch->recording;
    struct record start = {RECORD_START, time_ns, .start = recording->settings};
    struct record tick = {RECORD_TICK, time_ns, .tick = recording->cost};

    if (recording->has_settings) { /* else the batch begins with them */
        start.start.realtime_ns = tick.tick.realtime_ns =
            clock_ns(CLOCK_REALTIME) - (monotonic_ns() - time_ns);
        capture_add(writer, &start);
    }
    hash_for_each (thread, watch->host_threads.threads)
        if (!thread->has_exited)
            host_threads_introduce(thread, time_ns, add_to_writer, writer);
    vector_for_each (loss, &recording->losses)
        capture_add(writer,
                    &(struct record){RECORD_LOSS, time_ns, .loss = {loss->counter, loss->count}});
    capture_add(writer, &tick);
}

static void count_loss(struct watch *watch, const struct loss_record *report)
{
    uint64_t before = 0;

    vector_for_each (loss, &watch->recording.losses)
        if (strcmp(loss->counter, report->counter) == 0)
            before = loss->count;
    metrics_add_loss(watch->metrics, report->counter, sub_sat(report->count, before));
}

static void take_record(void *context, const struct record *record)
{
    struct watch *watch = context;
    const struct string_pool *notices = &watch->recording.notices;

    if (record->kind == RECORD_LOSS && record->loss.counter)
        count_loss(watch, &record->loss);
    if (record->kind == RECORD_NOTICE && record->notice.text &&
        notices->strings.count < MAX_LOGGED_NOTICES &&
        !interned_already(notices, record->notice.text))
        log_line(LOG_WARNING, "%s", watch->hides_names ? HIDDEN_NOTICE : record->notice.text);
    recording_push(&watch->recording, record);
    host_threads_push(&watch->host_threads, record);
    watch->observer.on_record(watch->observer.context, record);
}

static void keep_history(struct watch *watch, size_t size_bytes, struct period period)
{
    struct daemon_figures *figures = metrics_figures(watch->metrics);
    size_t header_bytes = sizeof(struct capture_header);
    AUTO_ERROR struct error *error =
        segments_append(&watch->segments, watch->pending.items + header_bytes,
                        size_bytes - header_bytes, period, write_head, watch);

    if (error && !watch->is_history_failing)
        log_line(LOG_ERR,
                 "%s; metrics go on, but runs will lack their earlier steps (make room, "
                 "or lower max_size in [runs])",
                 error->message);
    else if (!error && watch->is_history_failing && watch->segments.kept.count > 1)
        log_line(LOG_NOTICE, "the history is being written again");
    /* Deleting it made room, so it has recovered only once a whole segment has fitted. */
    watch->is_history_failing =
        error || (watch->is_history_failing && watch->segments.kept.count < 2);
    figures->history_write_errors += error != NULL;
    figures->history_bytes = watch->segments.size_bytes;
}

static void count_probe_cost(struct watch *watch)
{
    const struct tick_record *tick = &watch->recording.cost;
    uint64_t cost_ns = watch->host_threads.switches * LIGHT_SWITCH_COST_NS + tick->uprobe_cost_ns +
                       tick->stack_cost_ns;

    metrics_figures(watch->metrics)->probe_cpu_ns += sub_sat(cost_ns, watch->probe_cost_ns);
    watch->probe_cost_ns = cost_ns;
}

/* The reader puts the records of several chunks in order, so a batch goes through it. */
static struct error *take_batch(struct watch *watch, size_t size_bytes)
{
    AUTO_CAPTURE struct capture_reader *reader = NULL;

    if (pwrite(watch->batch_fd, watch->pending.items, size_bytes, 0) != (ssize_t)size_bytes ||
        ftruncate(watch->batch_fd, (off_t)size_bytes) < 0)
        return error_system(errno, "cannot keep what the collector sent");
    struct error *error = capture_open(watch->batch_path, &reader);

    if (error)
        return error;
    struct period period = capture_period(reader);

    if (period.end_ns > watch->tidied_ns + TIDYING_PERIOD_NS) {
        watch->tidied_ns = period.end_ns;
        host_threads_forget_ended(&watch->host_threads);
        malloc_trim(0); /* or we stay as large as the largest batch ever made us */
    }
    keep_history(watch, size_bytes, period);
    error = capture_read(reader, take_record, watch);
    count_probe_cost(watch);
    vector_remove(&watch->pending, sizeof(struct capture_header),
                  size_bytes - sizeof(struct capture_header));
    return error;
}

/* The writer ends a chunk each second, and sooner if it could not hold its records at their
 * largest. */
static bool may_be_full(const struct chunk_header *header)
{
    return header->raw_bytes + (uint64_t)header->record_count * RECORD_SLACK_BYTES >
           CHUNK_MAX_BYTES - CHUNK_MAX_BYTES / 8;
}

/* Where the last whole second ends, or 0. A full chunk is followed by more of the same second. */
static size_t end_of_batch(const struct watch *watch)
{
    size_t at = sizeof(struct capture_header), end = 0;
    uint64_t overdue_ns = 0;

    for (struct chunk_header header; at + sizeof(header) <= watch->pending.count;) {
        memcpy(&header, watch->pending.items + at, sizeof(header));
        at += sizeof(header) + header.stored_bytes;
        if (!overdue_ns)
            overdue_ns = header.last_ns + MAX_BATCH_NS;
        if (at <= watch->pending.count &&
            (!may_be_full(&header) || header.last_ns > overdue_ns || at > MAX_BATCH_BYTES))
            end = at;
    }
    return end;
}

static void fail(void *context, struct error *error)
{
    struct watch *watch = context;

    watch_stop(watch);
    watch->observer.on_failure(watch->observer.context, error ?: error_new("the collector ended"));
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    struct watch *watch = context;

    vector_reserve(&watch->pending, watch->pending.count + READ_BYTES);
    ssize_t got = read(fd, watch->pending.items + watch->pending.count, READ_BYTES);

    if (got == 0) /* its reply or its silence will say why */
        event_del(watch->readable);
    if (got <= 0)
        return;
    watch->pending.count += (size_t)got;
    size_t size_bytes = end_of_batch(watch);
    struct error *error = size_bytes ? take_batch(watch, size_bytes) : NULL;

    if (error)
        fail(watch, error);
    else if (size_bytes)
        watch->observer.on_batch(watch->observer.context, watch->recording.period.end_ns);
}

static void on_begin(void *context, const char *notice)
{
    struct watch *watch = context;

    if (*notice)
        log_line(LOG_WARNING, "%s", notice);
    metrics_figures(watch->metrics)->watch_heard_ns = monotonic_ns();
    watch->observer.on_begin(watch->observer.context);
}

struct error *watch_create(struct event_base *base, struct children *children,
                           const struct daemon_settings *settings, struct metrics *metrics,
                           const struct watch_observer *observer, struct watch **out)
{
    struct watch *watch = allocate(1, sizeof(*watch));

    *watch = (struct watch){base, children, metrics, *observer};
    watch->hides_names = settings->hides_names;
    watch->batch_fd = memfd_create("batch", MFD_CLOEXEC);
    struct error *error = watch->batch_fd < 0 ? error_system(errno, "cannot make a file in memory")
                                              : segments_init(&watch->segments, &settings->storage);

    watch->batch_path = format_string("/proc/self/fd/%d", watch->batch_fd);
    if (error) {
        watch->segments.open_fd = -1;
        watch_destroy(watch);
        return error;
    }
    *out = watch;
    return NULL;
}

void watch_destroy(struct watch *watch)
{
    watch_stop(watch);
    segments_deinit(&watch->segments);
    close_indirect(&watch->batch_fd);
    free(watch->batch_path);
    free(watch);
}

struct error *watch_start(struct watch *watch)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_system(errno, "cannot make a pipe for the collector");
    AUTO_CLOSE int ours = ends[0], theirs = ends[1];
    struct recorder_settings settings = {
        .request = {.level = LEVEL_LIGHT,
                    .role = ROLE_WATCH,
                    .scope.kind = SCOPE_HOST,
                    .title = "all processes"},
        .capture_fd = theirs,
        .on_begin = on_begin,
        .on_end = fail,
        .context = watch,
    };
    struct error *error = recorder_start(watch->base, watch->children, &settings, &watch->recorder);

    if (error)
        return error;
    segments_begin_watch(&watch->segments);
    evutil_make_socket_nonblocking(ours);
    watch->readable =
        event_new(watch->base, take_fd(&ours), EV_READ | EV_PERSIST, on_readable, watch);
    event_add(watch->readable, NULL);
    return NULL;
}

void watch_stop(struct watch *watch)
{
    if (!watch->recorder)
        return;
    int fd = event_get_fd(watch->readable);

    event_free(watch->readable);
    close(fd);
    recorder_destroy(take(watch->recorder));
    vector_deinit(&watch->pending);
    host_threads_deinit(&watch->host_threads);
    recording_deinit(&watch->recording);
    watch->host_threads = (struct host_threads){0};
    watch->recording = (struct recording){0};
    watch->probe_cost_ns = 0;
    metrics_figures(watch->metrics)->watch_heard_ns = 0;
}

bool watch_is_started(const struct watch *watch)
{
    return watch->recorder != NULL;
}

const struct host_threads *watch_host_threads(const struct watch *watch)
{
    return &watch->host_threads;
}

struct segments *watch_segments(struct watch *watch)
{
    return &watch->segments;
}
