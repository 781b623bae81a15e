// SPDX-License-Identifier: BSD-2-Clause
/*
 * Thins a long recording, by alternating between windows, in which every record is written, and
 * pauses, in which little but step times is written.
 */
#include "recording/thinning.h"

#include "base/files.h"
#include "capture/chunk.h"
#include "capture/size_bound.h"
#include "model/recording.h"
#include "recording/detail_policy.h"
#include "recording/step_times.h"

/*
 * When thinning begins, the remaining space is divided: a quarter for step times, an eighth (at
 * most MAX_DELAY_BYTES) for the chunks still delayed when the recording ends, and the rest for
 * windows.
 */
#define STEP_TIMES_DIVISOR 4
#define ENDING_DIVISOR 8
#define WINDOW_DIVISOR 4 /* a window may use at most a quarter of the windows' remaining space */

/* Limits on the chunks that are delayed in memory. */
#define MAX_DELAY_BYTES (32 << 20)
#define MAX_DELAY_NS (30 * SECOND)
/*
 * Extra time kept at the start of a window, because the analysis of a step needs the earlier work
 * that prepared its input.
 */
#define LEAD_NS (500 * MILLISECOND)
#define MIN_WINDOW_SECONDS 3 /* a window begins only if this many seconds of records fit */

/* steps_per_record is multiplied by this whenever the space left for step times halves. */
#define STEPS_PER_RECORD_FACTOR 4
/* During a pause, the file is flushed every PAUSE_FLUSH_NS * steps_per_record. */
#define PAUSE_FLUSH_NS (10 * SECOND)

struct delayed_chunk {
    struct chunk_header header;
    uint8_t *payload;
};

struct thinning {
    int fd;
    uint64_t bound_bytes;
    uint64_t copied_bytes; /* written unchanged, before thinning began */
    struct detail_policy *policy;
    struct step_times times;
    struct capture_writer *writer; /* NULL until half the bound is used */

    VECTOR(struct delayed_chunk) delayed;
    uint64_t delayed_bytes;
    uint64_t max_delayed_bytes;

    /* The remaining fields describe the time of the last record that left `delayed`. */
    struct recording recording;
    struct host_threads host_threads;
    uint64_t last_tick_ns; /* the collector writes a tick record every second */
    uint64_t previous_tick_ns;
    uint64_t bytes_per_tick; /* bytes received between those two ticks */
    uint64_t bytes_since_tick;

    struct period requested; /* the time for which the policy wants detail */
    struct period_set pauses;
    bool is_paused;
    bool is_ending;          /* the recording has ended, and the delayed chunks are being written */
    uint64_t last_switch_ns; /* when detail last paused or resumed */
    uint64_t counted_bytes;  /* the capture's size at the last flush_and_count_bytes */
    uint64_t window_limit_bytes;  /* the capture's size at which the current window ends */
    uint64_t window_room_bytes;   /* the space left for all windows */
    uint64_t times_room_bytes;    /* the space left for step times */
    uint64_t coarsen_below_bytes; /* steps_per_record grows when times_room_bytes is less */
    uint64_t flushed_ns;          /* when step times were last flushed */
};

static void handle_step(void *context, const struct feed_step *step)
{
    struct thinning *thinning = context;

    step_times_add(&thinning->times, step);
}

struct thinning *thinning_create(int fd, uint64_t bound_bytes)
{
    struct thinning *thinning = allocate(1, sizeof(*thinning));

    thinning->fd = fd;
    thinning->bound_bytes = bound_bytes;
    thinning->copied_bytes = sizeof(struct capture_header);
    thinning->policy = detail_policy_create(handle_step, thinning);
    thinning->times.steps_per_record = 1;
    return thinning;
}

void thinning_destroy(struct thinning *thinning)
{
    detail_policy_destroy(thinning->policy);
    step_times_deinit(&thinning->times);
    if (thinning->writer)
        capture_writer_destroy(thinning->writer);
    vector_for_each (chunk, &thinning->delayed)
        free(chunk->payload);
    vector_deinit(&thinning->delayed);
    recording_deinit(&thinning->recording);
    host_threads_deinit(&thinning->host_threads);
    period_set_deinit(&thinning->pauses);
    free(thinning);
}

/*
 * Flushes, and returns the bytes written since the last call. After a failed flush this returns 0,
 * and a later write reports the failure.
 */
static uint64_t flush_and_count_bytes(struct thinning *thinning)
{
    uint64_t before = thinning->counted_bytes;

    if (capture_flush(thinning->writer) == 0)
        thinning->counted_bytes = capture_written_bytes(thinning->writer);
    return thinning->counted_bytes - before;
}

/* Subtracts the bytes written in a pause from times_room_bytes, and may raise steps_per_record. */
static void charge_step_times(struct thinning *thinning)
{
    thinning->times_room_bytes =
        sub_sat(thinning->times_room_bytes, flush_and_count_bytes(thinning));
    thinning->flushed_ns = thinning->last_tick_ns;
    if (thinning->times_room_bytes >= thinning->coarsen_below_bytes)
        return;
    thinning->coarsen_below_bytes /= 2;
    if (thinning->times.steps_per_record <= UINT32_MAX / STEPS_PER_RECORD_FACTOR)
        thinning->times.steps_per_record *= STEPS_PER_RECORD_FACTOR;
}

/*
 * The pause is backdated to the second-to-last tick. Records written since then stay in the file,
 * but serve only to finish earlier steps: the analysis of a step needs its GPU kernels and the next
 * tick, and both come after the step.
 */
static void pause_detail(struct thinning *thinning, uint64_t now_ns)
{
    uint64_t from_ns = max_u64(thinning->previous_tick_ns, thinning->last_switch_ns);

    capture_add(thinning->writer, &(struct record){.kind = RECORD_DETAIL, .time_ns = from_ns});
    period_set_add(&thinning->pauses,
                   (struct period){.start_ns = from_ns, .end_ns = CAPTURE_MAX_TIME_NS});
    thinning->window_room_bytes =
        sub_sat(thinning->window_room_bytes, flush_and_count_bytes(thinning));
    thinning->is_paused = true;
    thinning->last_switch_ns = now_ns;
    thinning->requested = (struct period){0};
}

static void add_record(void *writer, const struct record *record)
{
    capture_add(writer, record);
}

static void resume_detail(struct thinning *thinning, uint64_t now_ns)
{
    struct capture_writer *writer = thinning->writer;
    struct record resumes = {
        .kind = RECORD_DETAIL, .time_ns = now_ns, .detail = {.resumes = true, .lead_ns = LEAD_NS}};

    charge_step_times(thinning);
    capture_add(writer, &resumes);
    vector_last(&thinning->pauses.periods)->end_ns = now_ns + LEAD_NS;
    /* Describe the threads that were created during the pause. The file already has the others. */
    hash_for_each (thread, thinning->host_threads.threads)
        if (!thread->has_exited && thread->latest.born_ns >= thinning->last_switch_ns)
            host_threads_emit_records(thread, now_ns, add_record, writer);
    thinning->is_paused = false;
    thinning->last_switch_ns = now_ns;
    thinning->window_limit_bytes =
        thinning->counted_bytes + thinning->window_room_bytes / WINDOW_DIVISOR;
}

static bool should_resume(const struct thinning *thinning, uint64_t now_ns)
{
    if (thinning->is_ending)
        return true;
    bool is_requested = now_ns + SECOND + LEAD_NS > thinning->requested.start_ns &&
                        now_ns < thinning->requested.end_ns;
    bool has_room = thinning->window_room_bytes / WINDOW_DIVISOR >=
                    MIN_WINDOW_SECONDS * thinning->bytes_per_tick;

    return is_requested && has_room;
}

/*
 * Windows begin and end at ticks, because just after each tick, every thread that has run is
 * reported.
 */
static void handle_tick(struct thinning *thinning, uint64_t now_ns)
{
    thinning->previous_tick_ns = thinning->last_tick_ns;
    thinning->last_tick_ns = now_ns;
    thinning->bytes_per_tick = thinning->bytes_since_tick;
    thinning->bytes_since_tick = 0;
    host_threads_forget_ended(&thinning->host_threads);
    if (thinning->writer && thinning->is_paused && should_resume(thinning, now_ns))
        resume_detail(thinning, now_ns);
    else if (thinning->writer && !thinning->is_paused && !thinning->is_ending &&
             thinning->previous_tick_ns >= thinning->requested.end_ns)
        pause_detail(thinning, now_ns);
    step_times_decide(&thinning->times, &thinning->pauses, thinning->previous_tick_ns);
    if (thinning->is_paused &&
        (now_ns - thinning->flushed_ns) / PAUSE_FLUSH_NS >= thinning->times.steps_per_record)
        charge_step_times(thinning);
}

/* False for a thread that was created in this pause, since the file does not describe it. */
static bool is_described_in_file(const struct thinning *thinning, uint32_t tid)
{
    const struct host_thread *thread = host_threads_find(&thinning->host_threads, tid);

    return !thread || thread->latest.born_ns < thinning->last_switch_ns;
}

/*
 * Sums and counters need not be kept: they are cumulative, so the next window's records include
 * what was dropped.
 */
static bool is_kept_in_pause(const struct thinning *thinning, const struct record *record)
{
    switch (record->kind) {
    case RECORD_STOP:
    case RECORD_NOTICE:
    case RECORD_GPU_STATUS:
    case RECORD_GPU_DEVICE:
    case RECORD_GPU_PENDING:
        return true;
    case RECORD_GPU_HEALTH:
        return record->gpu_health.xid != 0;
    case RECORD_THREAD:
        return record->thread.event == THREAD_EXIT &&
               record->thread.born_ns < thinning->last_switch_ns;
    case RECORD_MEMORY:
        /* A size of 0 marks the end of the process. */
        return !record->memory.resident_bytes && is_described_in_file(thinning, record->memory.pid);
    default:
        return false;
    }
}

static void process_record(void *context, const struct record *record)
{
    struct thinning *thinning = context;

    recording_push(&thinning->recording, record);
    host_threads_push(&thinning->host_threads, record);
    if (record->kind == RECORD_TICK)
        handle_tick(thinning, record->time_ns);
    if (thinning->writer && (!thinning->is_paused || is_kept_in_pause(thinning, record)))
        capture_add(thinning->writer, record);
}

static void process_oldest_chunk(struct thinning *thinning)
{
    struct delayed_chunk chunk = thinning->delayed.items[0];
    uint64_t size_bytes = chunk.header.stored_bytes;

    vector_remove(&thinning->delayed, 0, 1);
    thinning->delayed_bytes -= size_bytes;
    thinning->bytes_since_tick += size_bytes;
    if (!thinning->is_paused && !thinning->is_ending &&
        capture_written_bytes(thinning->writer) + size_bytes > thinning->window_limit_bytes)
        pause_detail(thinning, chunk.header.first_ns);
    chunk_decode(&chunk.header, chunk.payload, process_record, thinning);
    free(chunk.payload);
}

static void push_to_policy(void *policy, const struct record *record)
{
    detail_policy_push(policy, record);
}

static void begin_to_thin(struct thinning *thinning, uint64_t now_ns)
{
    thinning->writer = capture_writer_resume(thinning->fd, thinning->copied_bytes);
    thinning->times.writer = thinning->writer;
    capture_limit_size(thinning->writer, size_bound_of_capture(thinning->bound_bytes));
    uint64_t room_bytes = capture_room_for_ordinary_records(thinning->writer);

    thinning->max_delayed_bytes = min_u64(room_bytes / ENDING_DIVISOR, MAX_DELAY_BYTES);
    thinning->times_room_bytes = room_bytes / STEP_TIMES_DIVISOR;
    thinning->coarsen_below_bytes = thinning->times_room_bytes / 2;
    thinning->window_room_bytes =
        room_bytes - thinning->times_room_bytes - thinning->max_delayed_bytes;
    thinning->counted_bytes = thinning->copied_bytes;
    thinning->last_switch_ns = sub_sat(now_ns, 2 * SECOND);
    pause_detail(thinning, now_ns);
}

static int copy_chunk(struct thinning *thinning, const struct chunk_header *header,
                      const uint8_t *payload)
{
    bool is_first = thinning->copied_bytes == sizeof(struct capture_header);

    thinning->copied_bytes += sizeof(*header) + header->stored_bytes;
    /*
     * Most recordings end before they need the policy, so start feeding it only at a quarter of the
     * bound. It then has time to learn its baselines before thinning begins. It also needs the
     * first chunk, which has the start record.
     */
    if (is_first || thinning->copied_bytes > thinning->bound_bytes / 4) {
        chunk_decode(header, payload, push_to_policy, thinning->policy);
        chunk_decode(header, payload, process_record, thinning);
        detail_policy_next_request(thinning->policy); /* discarded: everything is still kept */
    }
    int failure = write_all(thinning->fd, header, sizeof(*header));

    return failure ? failure : write_all(thinning->fd, payload, header->stored_bytes);
}

static void merge_policy_request(struct thinning *thinning)
{
    struct period request = detail_policy_next_request(thinning->policy);
    struct period *requested = &thinning->requested;

    if (!period_length(request))
        return;
    if (requested->end_ns <= thinning->last_tick_ns || request.start_ns < requested->start_ns)
        requested->start_ns = request.start_ns;
    requested->end_ns = max_u64(requested->end_ns, request.end_ns);
}

/*
 * Whether to stop delaying the oldest chunk. Chunks whose detail was requested are not delayed,
 * because a job that hangs is often killed together with this process.
 */
static bool is_oldest_due(const struct thinning *thinning, uint64_t now_ns)
{
    uint64_t oldest_ns = thinning->delayed.items[0].header.last_ns;

    return !thinning->is_paused || thinning->requested.end_ns > oldest_ns ||
           thinning->delayed_bytes > thinning->max_delayed_bytes ||
           oldest_ns + MAX_DELAY_NS < now_ns;
}

int thinning_add(struct thinning *thinning, const struct chunk_header *header, uint8_t *payload)
{
    uint64_t size_bytes = sizeof(*header) + header->stored_bytes;

    if (!thinning->writer && thinning->copied_bytes + size_bytes <= thinning->bound_bytes / 2) {
        int failure = copy_chunk(thinning, header, payload);

        free(payload);
        return failure;
    }
    if (!thinning->writer)
        begin_to_thin(thinning, thinning->recording.period.end_ns);
    chunk_decode(header, payload, push_to_policy, thinning->policy);
    merge_policy_request(thinning);
    vector_push(&thinning->delayed, (struct delayed_chunk){.header = *header, .payload = payload});
    thinning->delayed_bytes += header->stored_bytes;
    while (thinning->delayed.count && is_oldest_due(thinning, header->last_ns))
        process_oldest_chunk(thinning);
    if (thinning->is_paused)
        return capture_failure(thinning->writer);
    return capture_flush(thinning->writer);
}

static void add_last_totals(struct thinning *thinning)
{
    const struct recording *recording = &thinning->recording;
    struct record record = {
        .kind = RECORD_TICK, .time_ns = recording->period.end_ns, .tick = recording->cost};

    capture_add(thinning->writer, &record);
    record.kind = RECORD_LOSS;
    vector_for_each (loss, &recording->losses) {
        record.loss = (struct loss_record){.counter = loss->counter, .count = loss->count};
        capture_add(thinning->writer, &record);
    }
}

int thinning_finish(struct thinning *thinning)
{
    if (!thinning->writer)
        return 0;
    detail_policy_finish(thinning->policy);
    thinning->is_ending = true;
    while (thinning->delayed.count)
        process_oldest_chunk(thinning);
    if (thinning->is_paused)
        add_last_totals(thinning);
    step_times_decide(&thinning->times, &thinning->pauses, UINT64_MAX);
    capture_report_overflow(thinning->writer);
    return capture_flush(thinning->writer);
}
