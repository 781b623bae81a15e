// SPDX-License-Identifier: BSD-2-Clause
/* Gathers a recording's clock, processes and threads in one pass over its records. */
#include "import/recording_info.h"

#define MEDIAN_PAIRS 5 /* the clock offset is the median over this many clock pairs */
/* Two profilers' timestamps for the same kernel differ by less than this. */
#define GPU_CLOCK_SLACK_NS MILLISECOND
/* Imported operators that are at most this far apart count as one period. */
#define MAX_OPERATOR_GAP_NS (10 * MILLISECOND)

static struct recorded_process *add_thread(struct recording_info *recording, uint32_t tid,
                                           uint32_t pid)
{
    hash_ensure(recording->threads, tid)->pid = pid;
    recording->max_tid = tid > recording->max_tid ? tid : recording->max_tid;
    return hash_ensure(recording->processes, pid);
}

static void extend_gpu_period(struct recorded_process *process, uint64_t time_ns,
                              uint64_t duration_ns)
{
    if (!process->is_tracing_gpu)
        vector_push(&process->gpu,
                    (struct period){.start_ns = sub_sat(time_ns, duration_ns), .end_ns = time_ns});
    process->is_tracing_gpu = true;
    vector_last(&process->gpu)->end_ns = time_ns + GPU_CLOCK_SLACK_NS;
}

static void handle_gpu_status(struct recording_info *recording, const struct record *record)
{
    struct recorded_process *process = hash_ensure(recording->processes, record->gpu_status.pid);

    if (record->gpu_status.state == GPU_TRACING)
        extend_gpu_period(process, record->time_ns, 0);
    else
        process->is_tracing_gpu = false;
}

static void handle_host_op(struct recording_info *recording, const struct record *record)
{
    period_list *imported_ops =
        &add_thread(recording, record->host_op.tid, record->host_op.pid)->imported_ops;
    struct period period = {.start_ns = sub_sat(record->time_ns, record->host_op.duration_ns),
                            .end_ns = record->time_ns};

    while (imported_ops->count &&
           vector_last(imported_ops)->end_ns + MAX_OPERATOR_GAP_NS >= period.start_ns)
        period.start_ns =
            min_u64(period.start_ns, imported_ops->items[--imported_ops->count].start_ns);
    vector_push(imported_ops, period);
}

static void handle_start(struct recording_info *recording, const struct start_record *start)
{
    recording->host = intern(&recording->strings, start->host);
    recording->first_pid = start->pid;
    recording->is_import = start->imported_from != NULL;
    recording->has_all_context_switches = !start->no_probes_reason && start->level != LEVEL_LIGHT;
    add_thread(recording, start->pid, start->pid);
}

static void add_clock_pair(struct recording_info *recording, uint64_t time_ns, uint64_t realtime_ns)
{
    if (realtime_ns)
        vector_push(&recording->clock_pairs,
                    (struct clock_pair){.time_ns = time_ns, .realtime_ns = realtime_ns});
}

static void handle_record(void *context, const struct record *record)
{
    struct recording_info *recording = context;

    switch (record->kind) {
    case RECORD_START:
        handle_start(recording, &record->start);
        add_clock_pair(recording, record->time_ns, record->start.realtime_ns);
        break;
    case RECORD_TICK:
        add_clock_pair(recording, record->time_ns, record->tick.realtime_ns);
        break;
    case RECORD_LOSS:
        if (import_loss_from_name(record->loss.counter) < IMPORT_LOSSES)
            recording->losses[import_loss_from_name(record->loss.counter)] = record->loss.count;
        break;
    case RECORD_THREAD:
        add_thread(recording, record->thread.tid, record->thread.pid);
        if (record->thread.event != THREAD_NAMED)
            hash_ensure(recording->threads, record->thread.tid)->name =
                intern(&recording->strings, record->thread.name);
        break;
    case RECORD_PROCESS:
        hash_ensure(recording->processes, record->process.pid)->inner_pid =
            record->process.inner_pid;
        break;
    case RECORD_RANK:
        hash_ensure(recording->processes, record->rank.pid)->has_rank = true;
        break;
    case RECORD_MEMORY:
        add_thread(recording, record->memory.pid, record->memory.pid);
        break;
    case RECORD_MARK:
        add_thread(recording, record->mark.tid, record->mark.pid);
        break;
    case RECORD_HOST_OP:
        handle_host_op(recording, record);
        break;
    case RECORD_GPU_STATUS:
        handle_gpu_status(recording, record);
        break;
    case RECORD_GPU_CALL:
        extend_gpu_period(add_thread(recording, record->gpu_call.tid, record->gpu_call.pid),
                          record->time_ns, record->gpu_call.duration_ns);
        break;
    case RECORD_GPU_OP:
        extend_gpu_period(hash_ensure(recording->processes, record->gpu_op.pid), record->time_ns,
                          record->gpu_op.duration_ns);
        break;
    default:
        break;
    }
}

struct error *recording_info_init(struct recording_info *recording, struct capture_reader *reader)
{
    *recording = (struct recording_info){
        .reader = reader, .period = capture_period(reader), .max_tid = MAX_KERNEL_TID};
    return capture_read(reader, handle_record, recording);
}

static void process_destroy(struct recorded_process *process)
{
    vector_deinit(&process->steps);
    vector_deinit(&process->gpu);
    vector_deinit(&process->imported_ops);
    free(process);
}

void recording_info_deinit(struct recording_info *recording)
{
    vector_deinit(&recording->clock_pairs);
    hash_destroy(recording->processes, process_destroy);
    hash_destroy(recording->threads, free);
    string_pool_deinit(&recording->strings);
}

/* A binary search would not work: setting the wall clock back leaves the pairs out of order. */
static size_t nearest_pair(const struct recording_info *recording, uint64_t realtime_ns)
{
    uint64_t min_distance_ns = UINT64_MAX;
    size_t nearest = 0;

    for (size_t i = 0; i < recording->clock_pairs.count; i++) {
        uint64_t read_ns = recording->clock_pairs.items[i].realtime_ns;
        uint64_t distance_ns = sub_sat(read_ns, realtime_ns) + sub_sat(realtime_ns, read_ns);

        if (distance_ns < min_distance_ns) {
            min_distance_ns = distance_ns;
            nearest = i;
        }
    }
    return nearest;
}

/*
 * Uses the median of nearby pairs. The wall clock may be set during a recording, and a pair is
 * wrong if the collector was preempted between its two readings.
 */
uint64_t recording_clock_shift_ns(const struct recording_info *recording, uint64_t realtime_ns)
{
    size_t nearest = nearest_pair(recording, realtime_ns);
    size_t count = min_u64(recording->clock_pairs.count, MEDIAN_PAIRS);
    size_t first =
        min_u64(sub_sat(nearest, MEDIAN_PAIRS / 2), recording->clock_pairs.count - count);
    uint64_t offsets_ns[MEDIAN_PAIRS];

    for (size_t i = 0; i < count; i++)
        offsets_ns[i] = recording->clock_pairs.items[first + i].realtime_ns -
                        recording->clock_pairs.items[first + i].time_ns;
    qsort(offsets_ns, count, sizeof(*offsets_ns), compare_u64);
    return 0 - offsets_ns[(count - 1) / 2];
}
