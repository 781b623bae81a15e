// SPDX-License-Identifier: BSD-2-Clause
#include "import/survey.h"

#define NEAR_PAIRS 5
/* Two profilers' times for one kernel differ by less. */
#define GPU_CLOCK_SLACK_NS MILLISECOND
#define MERGED_GAP_NS (10 * MILLISECOND)

static struct surveyed_process *note_thread(struct survey *survey, uint32_t tid, uint32_t pid)
{
    hash_ensure(survey->threads, tid)->pid = pid;
    survey->last_tid = tid > survey->last_tid ? tid : survey->last_tid;
    return hash_ensure(survey->processes, pid);
}

static void note_gpu(struct surveyed_process *process, uint64_t time_ns, uint64_t duration_ns)
{
    if (!process->is_tracing_gpu)
        vector_push(&process->gpu, (struct period){sub_sat(time_ns, duration_ns), time_ns});
    process->is_tracing_gpu = true;
    vector_last(&process->gpu)->end_ns = time_ns + GPU_CLOCK_SLACK_NS;
}

static void note_gpu_status(struct survey *survey, const struct record *record)
{
    struct surveyed_process *process = hash_ensure(survey->processes, record->gpu_status.pid);

    if (record->gpu_status.state == GPU_TRACING)
        note_gpu(process, record->time_ns, 0);
    else
        process->is_tracing_gpu = false;
}

static void note_host_op(struct survey *survey, const struct record *record)
{
    period_list *merged = &note_thread(survey, record->host_op.tid, record->host_op.pid)->merged;
    struct period period = {sub_sat(record->time_ns, record->host_op.duration_ns), record->time_ns};

    while (merged->count && vector_last(merged)->end_ns + MERGED_GAP_NS >= period.start_ns)
        period.start_ns = min_u64(period.start_ns, merged->items[--merged->count].start_ns);
    vector_push(merged, period);
}

static void note_start(struct survey *survey, const struct start_record *start)
{
    survey->host = intern(&survey->strings, start->host);
    survey->first_pid = start->pid;
    survey->is_import = start->imported_from;
    survey->has_every_switch = !start->no_probes_reason && start->level != LEVEL_LIGHT;
    note_thread(survey, start->pid, start->pid);
}

static void note_clocks(struct survey *survey, uint64_t time_ns, uint64_t realtime_ns)
{
    if (realtime_ns)
        vector_push(&survey->clock_pairs, (struct clock_pair){time_ns, realtime_ns});
}

static void note_record(void *context, const struct record *record)
{
    struct survey *survey = context;

    switch (record->kind) {
    case RECORD_START:
        note_start(survey, &record->start);
        note_clocks(survey, record->time_ns, record->start.realtime_ns);
        break;
    case RECORD_TICK:
        note_clocks(survey, record->time_ns, record->tick.realtime_ns);
        break;
    case RECORD_LOSS:
        if (import_loss_named(record->loss.counter) < IMPORT_LOSSES)
            survey->losses[import_loss_named(record->loss.counter)] = record->loss.count;
        break;
    case RECORD_THREAD:
        note_thread(survey, record->thread.tid, record->thread.pid);
        if (record->thread.event != THREAD_NAMED)
            hash_ensure(survey->threads, record->thread.tid)->name =
                intern(&survey->strings, record->thread.name);
        break;
    case RECORD_PROCESS:
        hash_ensure(survey->processes, record->process.pid)->inner_pid = record->process.inner_pid;
        break;
    case RECORD_RANK:
        hash_ensure(survey->processes, record->rank.pid)->has_rank = true;
        break;
    case RECORD_MEMORY:
        note_thread(survey, record->memory.pid, record->memory.pid);
        break;
    case RECORD_MARK:
        note_thread(survey, record->mark.tid, record->mark.pid);
        break;
    case RECORD_HOST_OP:
        note_host_op(survey, record);
        break;
    case RECORD_GPU_STATUS:
        note_gpu_status(survey, record);
        break;
    case RECORD_GPU_CALL:
        note_gpu(note_thread(survey, record->gpu_call.tid, record->gpu_call.pid), record->time_ns,
                 record->gpu_call.duration_ns);
        break;
    case RECORD_GPU_OP:
        note_gpu(hash_ensure(survey->processes, record->gpu_op.pid), record->time_ns,
                 record->gpu_op.duration_ns);
        break;
    default:
        break;
    }
}

struct error *survey_init(struct survey *survey, struct capture_reader *reader)
{
    *survey = (struct survey){reader, capture_period(reader), .last_tid = LARGEST_KERNEL_ID};
    return capture_read(reader, note_record, survey);
}

static void process_destroy(struct surveyed_process *process)
{
    vector_deinit(&process->steps);
    vector_deinit(&process->gpu);
    vector_deinit(&process->merged);
    free(process);
}

void survey_deinit(struct survey *survey)
{
    vector_deinit(&survey->clock_pairs);
    hash_destroy(survey->processes, process_destroy);
    hash_destroy(survey->threads, free);
    string_pool_deinit(&survey->strings);
}

/* Not a binary search: a clock that was set back leaves the pairs out of order. */
static size_t nearest_pair(const struct survey *survey, uint64_t realtime_ns)
{
    uint64_t least_ns = UINT64_MAX;
    size_t nearest = 0;

    for (size_t i = 0; i < survey->clock_pairs.count; i++) {
        uint64_t read_ns = survey->clock_pairs.items[i].realtime_ns;
        uint64_t distance_ns = sub_sat(read_ns, realtime_ns) + sub_sat(realtime_ns, read_ns);

        if (distance_ns < least_ns) {
            least_ns = distance_ns;
            nearest = i;
        }
    }
    return nearest;
}

/* The wall clock may be set while we record, and a pair is spoilt if its reader was preempted. */
uint64_t survey_shift_ns(const struct survey *survey, uint64_t realtime_ns)
{
    size_t nearest = nearest_pair(survey, realtime_ns);
    size_t count = min_u64(survey->clock_pairs.count, NEAR_PAIRS);
    size_t first = min_u64(sub_sat(nearest, NEAR_PAIRS / 2), survey->clock_pairs.count - count);
    uint64_t leads_ns[NEAR_PAIRS];

    for (size_t i = 0; i < count; i++)
        leads_ns[i] = survey->clock_pairs.items[first + i].realtime_ns -
                      survey->clock_pairs.items[first + i].time_ns;
    qsort(leads_ns, count, sizeof(*leads_ns), compare_u64);
    return 0 - leads_ns[(count - 1) / 2];
}
