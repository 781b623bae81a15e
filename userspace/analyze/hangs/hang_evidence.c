// SPDX-License-Identifier: BSD-2-Clause
/* Writes a hang's evidence: the wait, its stack, and the other threads, ranks or GPUs involved. */
#include "analyze/hangs/hang_evidence.h"

#include <inttypes.h>

#include "analyze/findings/loop_gpus.h"
#include "analyze/findings/names.h"
#include "base/text.h"
#include "base/units.h"
#include "capture/schema.h"
#include "symbols/demangle.h"

#define MAX_SHOWN 2 /* the most callers, other threads or ranks to list */
#define MAX_KERNEL_NAME_BYTES 100

#define add_line(hang, ...) evidence_add(&(hang)->evidence, __VA_ARGS__)

struct hang_sources {
    const struct model *model;
    const struct progress_table *progress;
};

static void add_frame(struct hang *hang, const char *prefix, const struct frame *frame)
{
    evidence_add_frame(&hang->evidence, prefix, frame);
    where_set_frame(&hang->where, frame);
}

static void add_stack(struct hang *hang, const struct stack *python, const struct stack *native,
                      size_t callers)
{
    if (python) {
        const struct frame *frame = stack_site(python);

        add_frame(hang, "  at ", frame);
        while (callers && frame > python->frames && (--frame)->is_user_defined) {
            add_frame(hang, "  from ", frame);
            callers--;
        }
        return;
    }
    for (size_t i = 0; native && i < native->depth && i < (size_t)2 * MAX_SHOWN + callers; i++)
        add_frame(hang, i ? "  from " : "  at ", innermost(native) - i);
}

static void add_wait(struct hang *hang, const char *prefix, const struct thread *thread,
                     const struct long_wait *wait, size_t callers)
{
    AUTO_FREE char *who = name_thread(thread),
                   *where = describe_wait(wait->syscall, wait->resource);
    struct short_text length = format_duration(long_wait_length(wait, hang->period.end_ns));

    if (!wait->seen_ns)
        add_line(hang, "%s%s: running", prefix, who);
    else if (hang_is(hang, HANG_POLLING) && thread == hang->root_thread)
        add_line(hang, "%s%s: %s, with no step for %s", prefix, who, where,
                 format_duration(hang->length_ns).text);
    else if (wait->flags & STACK_STOPPED)
        add_line(hang, "%s%s: stopped for %s", prefix, who, length.text);
    else
        add_line(hang, "%s%s: %s for %s", prefix, who, where, length.text);
    add_stack(hang, wait->python, wait->native, callers);
}

/*
 * Python's locks record no owner. In a deadlock the holder waits for a lock too, so list the
 * process's threads that wait for other locks.
 */
static void add_other_lock_waiters(const struct hang_sources *sources, struct hang *hang)
{
    size_t shown = 0;

    vector_for_each (thread, &sources->model->threads.all) {
        const struct long_wait *wait = open_wait_of(sources->progress, *thread);

        if (wait && (*thread)->pid == hang->root_thread->pid && wait->kind == WAIT_SEMAPHORE &&
            wait->resource != hang->wait.resource && wait->python && !wait->python->awaits &&
            shown++ < MAX_SHOWN)
            add_wait(hang, "perhaps held by ", *thread, wait, 0);
    }
    if (!shown)
        add_line(hang, "this kind of lock does not record its holder");
}

static void add_holder(const struct hang_sources *sources, struct hang *hang, const char *prefix)
{
    const struct progress_table *table = sources->progress;
    const struct long_wait *wait = &hang->wait;
    const struct thread *holder = thread_find(&sources->model->threads, wait->holder_tid);

    if (!wait->holder_tid && wait->kind == WAIT_SEMAPHORE) {
        add_other_lock_waiters(sources, hang);
    } else if (!wait->holder_tid) {
        add_line(hang, "its holder is not in this PID namespace, or could not be read");
    } else if (!holder || (holder->has_exited && holder->known_until_ns < wait->seen_ns)) {
        add_line(hang, "%s%s (pid %u), outside the recording", prefix, wait->holder ?: "unnamed",
                 wait->holder_tid);
    } else {
        const struct thread_progress *progress = progress_of(table, holder);
        bool is_asleep = progress->wait.seen_ns && progress->wait.end_ns >= wait->seen_ns;
        struct long_wait running = {.python = progress->spin.python,
                                    .native = progress->spin.native};

        add_wait(hang, prefix, holder, is_asleep ? &progress->wait : &running, 0);
    }
}

static void add_fork(const struct hang_sources *sources, struct hang *hang)
{
    const struct thread *leader = hang->root_thread->leader;
    size_t uncopied_threads = 0;

    if (leader->has_execed || leader->predates_attach || !leader->creator)
        return;
    vector_for_each (each, &sources->model->threads.all) {
        const struct thread *thread = *each;

        if (thread->pid == leader->creator->pid && thread != leader->creator &&
            thread->born_ns < leader->born_ns &&
            (!thread->has_exited || thread->known_until_ns > leader->born_ns))
            uncopied_threads++;
    }
    if (uncopied_threads)
        add_line(hang,
                 "it was forked from a process with %s other thread%s, which fork does not copy",
                 format_count(uncopied_threads).text, uncopied_threads == 1 ? "" : "s");
}

/*
 * Reports only the workers that were seen to be killed. A missing batch does not prove that its
 * worker died.
 */
static void add_killed_workers(const struct hang_sources *sources, struct hang *hang)
{
    size_t shown = 0;

    vector_for_each (each, &sources->model->threads.all) {
        const struct thread *thread = *each;

        if (thread != thread->leader || !thread->exit_signal ||
            !thread_descends_from(thread, hang->stuck->pid) ||
            thread->known_until_ns + SECOND > hang->period.end_ns ||
            thread->known_until_ns + 2 * SECOND < hang->period.start_ns || shown++ >= MAX_SHOWN)
            continue;
        AUTO_FREE char *who = name_thread(thread);

        add_line(hang, "%s was ended by signal %u", who, thread->exit_signal);
    }
}

/* Returns a name like "barrier", or describes the all-reduce that a backward pass waits for. */
static const char *name_collective(const struct hang *hang)
{
    const struct frame *frame = stack_find_activity(hang->wait.python, ACTIVITY_COMMUNICATION);

    if (frame)
        return frame_method(frame);
    if (stack_has_activity(hang->wait.python, ACTIVITY_BACKWARD))
        return "the backward pass's all-reduce";
    return "a collective";
}

static bool is_in_collective(const struct hang *hang)
{
    return hang_is(hang, HANG_COLLECTIVE) || hang_is(hang, HANG_OTHER_COLLECTIVE);
}

static bool are_in_same_job(const struct model *model, const struct hang *a, const struct hang *b)
{
    const struct rank_record *first = thread_rank(&model->threads, a->stuck);
    const struct rank_record *second = thread_rank(&model->threads, b->stuck);
    const struct thread *parent = a->stuck->leader->creator, *other = b->stuck->leader->creator;

    if (first && second)
        return first->job == second->job;
    return parent && other && parent->pid == other->pid;
}

static bool are_at_same_call(const struct hang *a, const struct hang *b)
{
    return strcmp(name_collective(a), name_collective(b)) == 0 &&
           (!a->wait.python || !b->wait.python ||
            frame_line_id(stack_site(a->wait.python)) == frame_line_id(stack_site(b->wait.python)));
}

static void add_rank(const struct model *model, struct hang *hang, const struct hang *rank_hang)
{
    const struct rank_record *rank = thread_rank(&model->threads, rank_hang->stuck);
    AUTO_FREE char *thread = name_thread(rank_hang->stuck);
    AUTO_FREE char *who = rank ? format_string("rank %u, %s", rank->rank, thread) : take(thread);
    AUTO_FREE char *steps = format_string(", after %s steps", format_count(rank_hang->steps).text);

    add_line(hang, "%s: in %s%s", who, name_collective(rank_hang), rank_hang->steps ? steps : "");
    add_stack(hang, rank_hang->wait.python, rank_hang->wait.native, 0);
}

/*
 * Shows this rank and a few that are stuck at other calls. Ranks at the same call are only counted.
 * If any are at another call, changes the cause to HANG_OTHER_COLLECTIVE.
 */
static void add_ranks(const struct model *model, hang_list *hangs, struct hang *hang)
{
    const struct hang *last_shown = hang;
    size_t alike = 0, shown = 0;
    bool step_counts_differ = false;

    add_rank(model, hang, hang);
    vector_for_each (other, hangs) {
        if (other == hang || !is_in_collective(other) || !are_in_same_job(model, hang, other))
            continue;
        other->is_repeat |= other > hang;
        step_counts_differ |= other->steps != hang->steps;
        if (are_at_same_call(hang, other))
            alike++;
        if (are_at_same_call(hang, other) || are_at_same_call(last_shown, other) ||
            shown++ >= MAX_SHOWN)
            continue;
        hang->info = &hang_cause_info[HANG_OTHER_COLLECTIVE];
        add_rank(model, hang, other);
        last_shown = other;
    }
    if (alike)
        add_line(hang, "%s more rank%s at the same call as the first", format_count(alike).text,
                 alike == 1 ? " is" : "s are");
    if (step_counts_differ && shown)
        add_line(hang, "the ranks have made different numbers of steps");
}

static void add_unfinished_op(const struct model *model, hang_list *hangs, struct hang *hang)
{
    const struct unfinished_op *op = hang->unfinished;
    const struct collective_record *call = op->collectives.calls;
    AUTO_FREE char *full_name = short_kernel_name(op->record.name ?: "a copy");
    AUTO_FREE char *name = text_abbreviate(full_name, MAX_KERNEL_NAME_BYTES);
    size_t alike = 0;

    add_line(hang, "GPU %u has not finished %s", op->record.device, name);
    if (op->collectives.count)
        add_line(hang, "  %s of %s", collective_names[call->kind], format_size(call->bytes).text);
    vector_for_each (device, &model->gpu.devices.all)
        if (device->id == op->record.device)
            add_gpu_health_evidence(model,
                                    gpu_health_find(&model->gpu.health, device->properties.uuid),
                                    hang->period, HEALTH_FAULTS | HEALTH_LINKS, &hang->evidence);
    vector_for_each (other, hangs) {
        if (other != hang && hang_is(other, HANG_GPU_COLLECTIVE) && other->info == hang->info &&
            are_in_same_job(model, hang, other)) {
            other->is_repeat |= other > hang;
            alike++;
        }
    }
    if (alike)
        add_line(hang, "%s more rank%s in a collective", format_count(alike).text,
                 alike == 1 ? " waits" : "s wait");
}

static void gather_for_hang(const struct hang_sources *sources, hang_list *hangs, struct hang *hang)
{
    const struct rank_record *rank = thread_rank(&sources->model->threads, hang->stuck);

    where_add_pid(&hang->where, hang->root_thread->pid);
    hang->where.thread = copy_string(hang->root_thread->name);
    hang->where.resource = copy_string(hang->wait.resource);
    if (hang->unfinished)
        add_unfinished_op(sources->model, hangs, hang);
    if (is_in_collective(hang))
        add_ranks(sources->model, hangs, hang);
    else if (!hang->unfinished || hang->wait.python || hang->wait.native)
        add_wait(hang, "", hang->root_thread, &hang->wait, MAX_SHOWN);
    if (hang_is(hang, HANG_LOCK) || hang_is(hang, HANG_OWNED_LOCK))
        add_holder(sources, hang, "held by ");
    else if (hang_is(hang, HANG_FULL_PIPE) && hang->wait.holder_tid)
        add_holder(sources, hang, "not read by ");
    else if (hang_is(hang, HANG_IN_FETCH))
        add_fork(sources, hang);
    else if (hang_is(hang, HANG_INPUT))
        add_killed_workers(sources, hang);
    if (hang->co_waiters)
        add_line(hang, "%s more thread%s for the same resource",
                 format_count(hang->co_waiters).text, hang->co_waiters == 1 ? " waits" : "s wait");
    if (hang->root_thread != hang->stuck) {
        AUTO_FREE char *who = name_thread(hang->stuck);

        add_line(hang, "awaited by %s", who);
        add_stack(hang, hang->stuck_in, NULL, 0);
    }
    if (rank && !hang_is(hang, HANG_OTHER_COLLECTIVE))
        add_line(hang, "this holds up rank %u", rank->rank);
    if (hang_is(hang, HANG_OTHER_COLLECTIVE))
        return;
    if (hang->has_step)
        add_line(hang, "step %" PRId64 " is unfinished", hang->step_number);
    else if (hang->stuck->predates_attach && hang->period.start_ns <= hang->stuck->born_ns)
        add_line(hang, "the %s began before the recording, and is unfinished",
                 hang->is_training ? "step" : "wait");
}

void gather_hang_evidence(const struct model *model, const struct progress_table *progress,
                          hang_list *hangs)
{
    struct hang_sources sources = {.model = model, .progress = progress};

    vector_for_each (hang, hangs)
        gather_for_hang(&sources, hangs, hang);
}

char *describe_hang(const struct hang *hang)
{
    if (hang->headline)
        return copy_string(hang->headline);
    AUTO_FREE char *who = name_thread(hang->stuck);
    bool predates_recording =
        hang->stuck->predates_attach && hang->period.start_ns <= hang->stuck->born_ns;

    return format_string("%s %s (%s%s%s)", who, hang->info->phrase,
                         predates_recording ? "at least " : "",
                         format_duration(hang->length_ns).text,
                         hang->was_interrupted ? ", until a signal came" : " so far");
}
