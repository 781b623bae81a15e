// SPDX-License-Identifier: BSD-2-Clause
/*
 * Reads the output of the monitor's collector from a pipe. A "batch" here is about a second's worth
 * of chunks, which are handled together.
 */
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
/* The most by which the capture writer overestimates the size of a record. */
#define RECORD_SLACK_BYTES 11
#define MAX_LOGGED_NOTICES 100
#define HIDDEN_NOTICE                                                                              \
    "a warning is hidden because it may name a job (`stallplane snapshot` shows it)"
#define CLEANUP_PERIOD_NS (30 * SECOND)

struct monitor {
    struct event_base *base;
    struct children *children;
    struct metrics *metrics;
    struct monitor_observer observer;
    struct history_files history;
    bool hides_names;
    bool is_history_failing;
    int batch_fd; /* a memfd, to which each batch is copied so that capture_open can read it */
    char *batch_path;

    /* The state of the running collector, which monitor_stop resets. */
    struct collector_child *collector;
    struct event *readable;
    VECTOR(uint8_t) pending; /* a capture's header, then chunks, of which the last may be partial */
    struct host_threads host_threads;
    struct recording recording;
    uint64_t probe_cost_ns; /* the probes' cost that the metrics already include */
    uint64_t last_cleanup_ns;
};

static void add_to_writer(void *writer, const struct record *record)
{
    capture_add(writer, record);
}

/* Begins a history file with the settings, threads and losses so far, so that it stands alone. */
static void write_preamble(void *context, struct capture_writer *writer, uint64_t time_ns)
{
    const struct monitor *monitor = context;
    const struct recording *recording = &monitor->recording;
    struct record start = {.kind = RECORD_START, .time_ns = time_ns, .start = recording->settings};
    struct record tick = {.kind = RECORD_TICK, .time_ns = time_ns, .tick = recording->cost};

    /*
     * Before the first batch the settings are unknown, so no start record is added. That batch
     * brings its own.
     */
    if (recording->has_settings) {
        start.start.realtime_ns = tick.tick.realtime_ns =
            clock_ns(CLOCK_REALTIME) - (monotonic_ns() - time_ns);
        capture_add(writer, &start);
    }
    hash_for_each (thread, monitor->host_threads.threads)
        if (!thread->has_exited)
            host_threads_emit_records(thread, time_ns, add_to_writer, writer);
    vector_for_each (loss, &recording->losses)
        capture_add(writer,
                    &(struct record){.kind = RECORD_LOSS,
                                     .time_ns = time_ns,
                                     .loss = {.counter = loss->counter, .count = loss->count}});
    capture_add(writer, &tick);
}

static void count_loss(struct monitor *monitor, const struct loss_record *report)
{
    uint64_t before = 0;

    vector_for_each (loss, &monitor->recording.losses)
        if (strcmp(loss->counter, report->counter) == 0)
            before = loss->count;
    metrics_add_loss(monitor->metrics, report->counter, sub_sat(report->count, before));
}

static void handle_record(void *context, const struct record *record)
{
    struct monitor *monitor = context;
    const struct string_pool *notices = &monitor->recording.notices;

    if (record->kind == RECORD_LOSS && record->loss.counter)
        count_loss(monitor, &record->loss);
    if (record->kind == RECORD_NOTICE && record->notice.text &&
        notices->strings.count < MAX_LOGGED_NOTICES && !intern_lookup(notices, record->notice.text))
        log_line(LOG_WARNING, "%s", monitor->hides_names ? HIDDEN_NOTICE : record->notice.text);
    recording_push(&monitor->recording, record);
    host_threads_push(&monitor->host_threads, record);
    monitor->observer.on_record(monitor->observer.context, record);
}

static void append_to_history(struct monitor *monitor, size_t size_bytes, struct period period)
{
    struct daemon_stats *stats = metrics_daemon_stats(monitor->metrics);
    size_t header_bytes = sizeof(struct capture_header);
    AUTO_ERROR struct error *error =
        history_files_append(&monitor->history, monitor->pending.items + header_bytes,
                             size_bytes - header_bytes, period, write_preamble, monitor);

    if (error && !monitor->is_history_failing)
        log_line(LOG_ERR,
                 "%s; metrics continue, but runs will lack their earlier steps (make room, "
                 "or lower max_size in [runs])",
                 error->message);
    else if (!error && monitor->is_history_failing && monitor->history.kept.count > 1)
        log_line(LOG_NOTICE, "the history is being written again");
    /*
     * A failure deletes the history, which frees some space, so the next write may succeed although
     * the disk is still nearly full. The history therefore counts as recovered only once one file
     * is complete and a second has begun.
     */
    monitor->is_history_failing =
        error || (monitor->is_history_failing && monitor->history.kept.count < 2);
    if (error)
        stats->history_write_errors++;
    stats->history_bytes = monitor->history.size_bytes;
}

static void count_probe_cost(struct monitor *monitor)
{
    const struct tick_record *tick = &monitor->recording.cost;
    uint64_t cost_ns = monitor->host_threads.switches * LIGHT_SWITCH_COST_NS +
                       tick->uprobe_cost_ns + tick->stack_cost_ns;

    metrics_daemon_stats(monitor->metrics)->probe_cpu_ns +=
        sub_sat(cost_ns, monitor->probe_cost_ns);
    monitor->probe_cost_ns = cost_ns;
}

/*
 * Stores the first `size_bytes` of `pending` in the history, and delivers their records. The bytes
 * go through a capture reader, which sorts the records of several chunks by time.
 */
static struct error *handle_batch(struct monitor *monitor, size_t size_bytes)
{
    AUTO_CAPTURE struct capture_reader *reader = NULL;

    if (pwrite(monitor->batch_fd, monitor->pending.items, size_bytes, 0) != (ssize_t)size_bytes ||
        ftruncate(monitor->batch_fd, (off_t)size_bytes) < 0)
        return error_system(errno, "cannot buffer the collector's output");
    struct error *error = capture_open(monitor->batch_path, &reader);

    if (error)
        return error;
    struct period period = capture_period(reader);

    if (period.end_ns > monitor->last_cleanup_ns + CLEANUP_PERIOD_NS) {
        monitor->last_cleanup_ns = period.end_ns;
        host_threads_forget_ended(&monitor->host_threads);
        malloc_trim(0); /* otherwise the heap stays as large as the largest batch made it */
    }
    append_to_history(monitor, size_bytes, period);
    error = capture_read(reader, handle_record, monitor);
    count_probe_cost(monitor);
    vector_remove(&monitor->pending, sizeof(struct capture_header),
                  size_bytes - sizeof(struct capture_header));
    return error;
}

/*
 * Whether the writer may have ended the chunk because it was full. The writer ends a chunk every
 * second, or sooner if its estimate of the records' size, which errs high, reaches the limit.
 */
static bool may_be_full(const struct chunk_header *header)
{
    return header->raw_bytes + (uint64_t)header->record_count * RECORD_SLACK_BYTES >
           CHUNK_MAX_BYTES - CHUNK_MAX_BYTES / 8;
}

/*
 * Returns the offset in `pending` at which the batch ends, or 0 if no batch is complete. A batch
 * normally ends with the chunk that the collector flushes each second. A chunk that filled up was
 * written before that flush, so it ends a batch only if the batch exceeds MAX_BATCH_NS or
 * MAX_BATCH_BYTES.
 */
static size_t end_of_batch(const struct monitor *monitor)
{
    size_t at = sizeof(struct capture_header), end = 0;
    uint64_t overdue_ns = 0;

    for (struct chunk_header header; at + sizeof(header) <= monitor->pending.count;) {
        memcpy(&header, monitor->pending.items + at, sizeof(header));
        at += sizeof(header) + header.stored_bytes;
        if (!overdue_ns)
            overdue_ns = header.last_ns + MAX_BATCH_NS;
        if (at <= monitor->pending.count &&
            (!may_be_full(&header) || header.last_ns > overdue_ns || at > MAX_BATCH_BYTES))
            end = at;
    }
    return end;
}

static void on_collector_end(void *context, struct error *error)
{
    struct monitor *monitor = context;

    monitor_stop(monitor);
    monitor->observer.on_failure(monitor->observer.context,
                                 error ?: error_new("the collector ended"));
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    struct monitor *monitor = context;

    vector_reserve(&monitor->pending, monitor->pending.count + READ_BYTES);
    ssize_t read_bytes = read(fd, monitor->pending.items + monitor->pending.count, READ_BYTES);

    if (read_bytes == 0) /* the collector has ended; on_collector_end will get the reason */
        event_del(monitor->readable);
    if (read_bytes <= 0)
        return;
    monitor->pending.count += (size_t)read_bytes;
    size_t size_bytes = end_of_batch(monitor);
    struct error *error = size_bytes ? handle_batch(monitor, size_bytes) : NULL;

    if (error)
        on_collector_end(monitor, error);
    else if (size_bytes)
        monitor->observer.on_batch(monitor->observer.context, monitor->recording.period.end_ns);
}

static void on_begin(void *context, const char *notice)
{
    struct monitor *monitor = context;

    if (*notice)
        log_line(LOG_WARNING, "%s", notice);
    metrics_daemon_stats(monitor->metrics)->monitor_last_batch_ns = monotonic_ns();
    monitor->observer.on_begin(monitor->observer.context);
}

struct error *monitor_create(struct event_base *base, struct children *children,
                             const struct daemon_settings *settings, struct metrics *metrics,
                             const struct monitor_observer *observer, struct monitor **out)
{
    struct monitor *monitor = allocate(1, sizeof(*monitor));

    *monitor = (struct monitor){
        .base = base, .children = children, .metrics = metrics, .observer = *observer};
    monitor->hides_names = settings->hides_names;
    monitor->batch_fd = memfd_create("batch", MFD_CLOEXEC);
    struct error *error;

    if (monitor->batch_fd < 0)
        error = error_system(errno, "cannot make a file in memory");
    else
        error = history_files_init(&monitor->history, &settings->storage);

    monitor->batch_path = format_string("/proc/self/fd/%d", monitor->batch_fd);
    if (error) {
        monitor->history.open_fd = -1;
        monitor_destroy(monitor);
        return error;
    }
    *out = monitor;
    return NULL;
}

void monitor_destroy(struct monitor *monitor)
{
    monitor_stop(monitor);
    history_files_deinit(&monitor->history);
    close_indirect(&monitor->batch_fd);
    free(monitor->batch_path);
    free(monitor);
}

struct error *monitor_start(struct monitor *monitor)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_system(errno, "cannot make a pipe for the collector");
    AUTO_CLOSE int ours = ends[0], theirs = ends[1];
    struct collector_child_settings settings = {
        .request = {.level = LEVEL_LIGHT,
                    .role = ROLE_MONITOR,
                    .scope.kind = SCOPE_HOST,
                    .title = "all processes"},
        .capture_fd = theirs,
        .on_begin = on_begin,
        .on_end = on_collector_end,
        .context = monitor,
    };
    struct error *error =
        collector_child_start(monitor->base, monitor->children, &settings, &monitor->collector);

    if (error)
        return error;
    history_files_begin_series(&monitor->history);
    evutil_make_socket_nonblocking(ours);
    monitor->readable =
        event_new(monitor->base, take_fd(&ours), EV_READ | EV_PERSIST, on_readable, monitor);
    event_add(monitor->readable, NULL);
    return NULL;
}

void monitor_stop(struct monitor *monitor)
{
    if (!monitor->collector)
        return;
    int fd = event_get_fd(monitor->readable);

    event_free(monitor->readable);
    close(fd);
    collector_child_destroy(take(monitor->collector));
    vector_deinit(&monitor->pending);
    host_threads_deinit(&monitor->host_threads);
    recording_deinit(&monitor->recording);
    monitor->host_threads = (struct host_threads){0};
    monitor->recording = (struct recording){0};
    monitor->probe_cost_ns = 0;
    metrics_daemon_stats(monitor->metrics)->monitor_last_batch_ns = 0;
}

bool monitor_is_started(const struct monitor *monitor)
{
    return monitor->collector != NULL;
}

const struct host_threads *monitor_host_threads(const struct monitor *monitor)
{
    return &monitor->host_threads;
}

struct history_files *monitor_history(struct monitor *monitor)
{
    return &monitor->history;
}
