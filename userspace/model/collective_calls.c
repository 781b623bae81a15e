// SPDX-License-Identifier: BSD-2-Clause
/* Groups NCCL calls into batches, and matches each batch with the kernel launch that follows it. */
#include "model/collective_calls.h"

#define MAX_BATCHES 16384  /* far more than the launches that a driver queues */
#define BATCHES_SEARCHED 8 /* how far back to look for the launching thread's batch */

/*
 * Calls on one communicator with no launch between them, as between ncclGroupStart and
 * ncclGroupEnd.
 */
struct call_batch {
    const struct thread *thread;
    uint64_t time_ns;
    struct collective_group group;
    uint64_t sent_bytes;
    uint32_t sends;
    bool is_all_to_all;
    bool is_closed; /* no more calls may join it */
    bool is_taken;  /* collective_calls_take has returned it */
};

static bool can_join(const struct call_batch *batch, const struct thread *thread,
                     const struct collective_record *record)
{
    const struct collective_record *first = batch->group.calls;

    return !batch->is_closed && batch->thread == thread &&
           first->communicator == record->communicator &&
           is_point_to_point(first->kind) == is_point_to_point(record->kind);
}

void collective_calls_add(struct collective_calls *calls, const struct thread *thread,
                          uint64_t time_ns, const struct collective_record *record)
{
    if (calls->batches.count == MAX_BATCHES)
        vector_remove(&calls->batches, 0, MAX_BATCHES / 2);
    if (!calls->batches.count || !can_join(vector_last(&calls->batches), thread, record))
        vector_push(&calls->batches, (struct call_batch){.thread = thread, .time_ns = time_ns});
    struct call_batch *batch = vector_last(&calls->batches);
    struct collective_group *group = &batch->group;

    if (!is_point_to_point(record->kind) && group->count) {
        group->calls[0].bytes += record->bytes;
        return;
    }
    /*
     * Frameworks implement an all-to-all as a message to every rank, including the sender. So a
     * send to oneself, or more calls than a group holds, indicates one.
     */
    batch->is_all_to_all |=
        group->count == MAX_GROUPED_CALLS ||
        (record->kind == COLLECTIVE_SEND && record->ranks > 1 && record->peer == record->rank);
    if (record->kind == COLLECTIVE_SEND) {
        batch->sent_bytes += record->bytes;
        batch->sends++;
    }
    if (group->count < MAX_GROUPED_CALLS)
        group->calls[group->count++] = *record;
}

void collective_calls_close(struct collective_calls *calls, const struct thread *thread)
{
    if (calls->batches.count && vector_last(&calls->batches)->thread == thread)
        vector_last(&calls->batches)->is_closed = true;
}

/*
 * Finds the latest batch before the launch, preferring the launching thread's. A non-blocking
 * communicator launches from a thread of its own, so another thread's batch is the fallback.
 */
static struct call_batch *find_batch(const struct collective_calls *calls,
                                     const struct gpu_call *launch)
{
    size_t end = vector_partition(&calls->batches, each, each->time_ns <= launch->period.start_ns);

    for (size_t i = end; i-- > sub_sat(end, BATCHES_SEARCHED);)
        if (calls->batches.items[i].thread == launch->thread)
            return &calls->batches.items[i];
    return end ? &calls->batches.items[end - 1] : NULL;
}

struct collective_group collective_calls_take(struct collective_calls *calls,
                                              const struct gpu_call *launch)
{
    struct call_batch *batch = find_batch(calls, launch);

    if (!batch || batch->is_taken)
        return (struct collective_group){0};
    struct collective_group group = batch->group;

    batch->is_taken = batch->is_closed = true;
    if (batch->is_all_to_all) {
        group.count = 1;
        group.calls[0].kind = COLLECTIVE_ALL_TO_ALL;
        group.calls[0].bytes = batch->sent_bytes / max_u64(group.calls[0].ranks ?: batch->sends, 1);
        group.calls[0].peer = 0;
    }
    return group;
}

void collective_calls_deinit(struct collective_calls *calls)
{
    vector_deinit(&calls->batches);
}
