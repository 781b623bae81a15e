// SPDX-License-Identifier: BSD-2-Clause
/* Dispatches each record to the table that handles it, and notifies the observer. */
#include "model/model.h"

void model_init(struct model *model, const struct observer *observer)
{
    *model = (struct model){.observer = *observer};
}

void model_deinit(struct model *model)
{
    spans_deinit(&model->spans);
    gpu_deinit(&model->gpu);
    host_memory_deinit(&model->memory);
    thread_table_deinit(&model->threads);
    thinned_deinit(&model->thinned);
    recording_deinit(&model->recording);
}

/*
 * An interval that has not ended is reported periodically, and those reports overlap. So only the
 * part that is new is delivered.
 */
static void deliver_interval(struct model *model, struct thread *thread, enum thread_state state,
                             uint64_t start_ns, uint64_t end_ns, const struct cycle_record *cycle)
{
    uint64_t known_ns = thread->known_until_ns;

    if (end_ns <= max_u64(start_ns, known_ns))
        return;
    struct interval interval = {
        .period = {.start_ns = max_u64(start_ns, known_ns), .end_ns = end_ns},
        .state = state,
        .continues = start_ns < known_ns,
        .cycle = cycle,
    };

    thread->known_until_ns = end_ns;
    NOTIFY(&model->observer, interval, thread, &interval);
}

static void push_cycle(struct model *model, const struct record *record)
{
    const struct cycle_record *cycle = &record->cycle;
    struct thread *thread = thread_ensure(&model->threads, cycle->tid, 0);
    uint64_t woken_ns = sub_sat(record->time_ns, cycle->runnable_ns);
    uint64_t switched_out_ns = sub_sat(woken_ns, cycle->blocked_ns);
    uint64_t switched_in_ns = sub_sat(switched_out_ns, cycle->running_ns);

    deliver_interval(model, thread, STATE_RUNNING, switched_in_ns, switched_out_ns, cycle);
    deliver_interval(model, thread, STATE_BLOCKED, switched_out_ns, woken_ns, cycle);
    deliver_interval(model, thread, STATE_RUNNABLE, woken_ns, record->time_ns, cycle);
}

static void handle_thread_named(struct thread_table *threads, const struct thread_record *record)
{
    const struct thread *leader = thread_ensure(threads, record->pid, record->pid);
    struct thread *thread = thread_ensure(threads, record->tid, record->pid);

    thread->leader = leader;
    thread->name = thread->name ?: intern(&threads->names, record->name);
}

static void push_thread(struct model *model, const struct record *record)
{
    if (record->thread.event == THREAD_NAMED) {
        handle_thread_named(&model->threads, &record->thread);
        return;
    }
    struct thread *thread = thread_update(&model->threads, &record->thread);

    if (record->thread.event == THREAD_FORK)
        NOTIFY(&model->observer, thread_start, thread);
    if (record->thread.event != THREAD_EXIT)
        return;
    thread->known_until_ns = max_u64(thread->known_until_ns, record->time_ns);
    NOTIFY(&model->observer, thread_exit, thread, record->time_ns);
}

static void push_mark(struct model *model, const struct record *record)
{
    const struct thread *thread =
        thread_ensure(&model->threads, record->mark.tid, record->mark.pid);

    if (record->mark.kind <= MARK_RANGE_END)
        spans_push(&model->spans, &model->observer, thread, record);
    else
        NOTIFY(&model->observer, mark, thread, record);
}

static void push_thinning(struct model *model, const struct record *record)
{
    if (record->kind == RECORD_DETAIL && record->detail.resumes)
        spans_cut_all(&model->spans, &model->observer, record->time_ns);
    thinned_push(&model->thinned, record);
}

void model_push(struct model *model, const struct record *record)
{
    recording_push(&model->recording, record);
    switch (record->kind) {
    case RECORD_CYCLE:
        push_cycle(model, record);
        break;
    case RECORD_THREAD:
        push_thread(model, record);
        break;
    case RECORD_SYSCALL:
        NOTIFY(&model->observer, syscall, thread_ensure(&model->threads, record->syscall.tid, 0),
               record);
        break;
    case RECORD_STACK:
        NOTIFY(&model->observer, stack, thread_ensure(&model->threads, record->stack.tid, 0),
               record);
        break;
    case RECORD_PROCESS:
        thread_update_process(&model->threads, &record->process);
        break;
    case RECORD_SYSCALL_SUM:
        thread_update_syscalls(&model->threads, &record->syscall_sum);
        break;
    case RECORD_MARK:
        push_mark(model, record);
        break;
    case RECORD_MEMORY:
        host_memory_push(&model->memory, &model->observer, &model->threads,
                         model->recording.settings.scope, record);
        break;
    case RECORD_RANK:
        thread_update_rank(&model->threads, &record->rank);
        break;
    case RECORD_DETAIL:
    case RECORD_STEP_TIMES:
        push_thinning(model, record);
        break;
    case RECORD_HOST_OP:
        NOTIFY(&model->observer, host_op,
               thread_ensure(&model->threads, record->host_op.tid, record->host_op.pid), record);
        break;
    case RECORD_GPU_CALL:
        gpu_push(&model->gpu, &model->observer,
                 thread_ensure(&model->threads, record->gpu_call.tid, record->gpu_call.pid),
                 record);
        break;
    case RECORD_COLLECTIVE:
        gpu_push(&model->gpu, &model->observer,
                 thread_ensure(&model->threads, record->collective.tid, record->collective.pid),
                 record);
        break;
    case RECORD_GPU_PENDING:
    case RECORD_GPU_HEALTH:
    case RECORD_START:
    case RECORD_TICK:
    case RECORD_LOSS:
    case RECORD_GPU_STATUS:
    case RECORD_GPU_DEVICE:
    case RECORD_GPU_MEMORY:
    case RECORD_GPU_OP:
        gpu_push(&model->gpu, &model->observer, NULL, record);
        break;
    default:
        break;
    }
    if (model->gpu.processes.count)
        gpu_advance(&model->gpu, &model->observer, model_now_ns(model));
}

void model_finish(struct model *model)
{
    spans_cut_all(&model->spans, &model->observer, model_now_ns(model));
    gpu_advance(&model->gpu, &model->observer, UINT64_MAX);
}
