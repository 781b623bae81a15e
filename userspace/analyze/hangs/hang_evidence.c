// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/hangs/hang_evidence.h"

#include <inttypes.h>

#include "analyze/findings/describe.h"
#include "analyze/findings/evidence.h"
#include "analyze/summary.h"
#include "base/text.h"

#define SHOWN_CALLERS 2
#define SHOWN_NATIVE_FRAMES 4
#define SHOWN_LOCK_WAITERS 2

#define say(hang, ...) evidence_add(&(hang)->evidence, __VA_ARGS__)

static void say_frame(struct hang *hang, const char *prefix, const struct frame *frame)
{
    AUTO_FREE char *place = describe_frame(frame);

    say(hang, "%s%s", prefix, place);
}

static void say_place(struct hang *hang, const struct stack *python, const struct stack *native,
                      size_t callers)
{
    if (python) {
        const struct frame *frame = stack_site(python);

        say_frame(hang, "  at ", frame);
        while (callers && frame > python->frames && (--frame)->is_users) {
            say_frame(hang, "  from ", frame);
            callers--;
        }
        return;
    }
    for (size_t i = 0; native && i < native->depth && i < SHOWN_NATIVE_FRAMES + callers; i++)
        say_frame(hang, i ? "  from " : "  at ", innermost(native) - i);
}

static void say_wait(struct hang *hang, const char *prefix, const struct thread *thread,
                     const struct long_wait *wait, size_t callers)
{
    AUTO_FREE char *who = name_thread(thread),
                   *where = describe_wait(wait->syscall, wait->resource);
    struct short_text length = format_duration(long_wait_length(wait, hang->period.end_ns));

    if (!wait->seen_ns)
        say(hang, "%s%s: running", prefix, who);
    else if (wait->flags & STACK_STOPPED)
        say(hang, "%s%s: stopped for %s", prefix, who, length.text);
    else
        say(hang, "%s%s: %s for %s", prefix, who, where, length.text);
    say_place(hang, wait->python, wait->native, callers);
}

/* Python's locks record no owner. In a deadlock, the holder is waiting for a lock too. */
static void say_other_lock_waiters(const struct summary *summary, struct hang *hang)
{
    size_t shown = 0;

    vector_for_each (thread, &summary->model->threads.all) {
        const struct long_wait *wait = open_wait_of(analysis_progress(summary->analysis), *thread);

        if (wait && (*thread)->pid == hang->culprit->pid && wait->kind == WAIT_SEMAPHORE &&
            wait->resource != hang->wait.resource && wait->python && !wait->python->awaits &&
            shown++ < SHOWN_LOCK_WAITERS)
            say_wait(hang, "perhaps held by ", *thread, wait, 0);
    }
    if (!shown)
        say(hang, "this kind of lock does not record its holder");
}

static void say_holder(const struct summary *summary, struct hang *hang)
{
    const struct progress_table *table = analysis_progress(summary->analysis);
    const struct long_wait *wait = &hang->wait;
    const struct thread *holder = thread_find(&summary->model->threads, wait->holder_tid);

    if (!wait->holder_tid && wait->kind == WAIT_SEMAPHORE) {
        say_other_lock_waiters(summary, hang);
    } else if (!wait->holder_tid) {
        say(hang, "its holder is not in this PID namespace, or could not be read");
    } else if (!holder || (holder->has_exited && holder->known_until_ns < wait->seen_ns)) {
        say(hang, "held by %s (pid %u), outside the recording", wait->holder ?: "unnamed",
            wait->holder_tid);
    } else {
        const struct thread_progress *progress = progress_of(table, holder);
        bool is_asleep = progress->wait.seen_ns && progress->wait.end_ns >= wait->seen_ns;
        struct long_wait place = {.python = progress->spin.python, .native = progress->spin.native};

        say_wait(hang, "held by ", holder, is_asleep ? &progress->wait : &place, 0);
    }
}

void gather_hang_evidence(const struct summary *summary, struct hang *hang)
{
    const struct rank_record *rank = thread_rank(&summary->model->threads, hang->stuck);

    say_wait(hang, "", hang->culprit, &hang->wait, SHOWN_CALLERS);
    if (strcmp(hang->words->cause, part_words[PART_LOCK].key) == 0)
        say_holder(summary, hang);
    if (hang->co_waiters)
        say(hang, "%s more thread%s for the same", format_count(hang->co_waiters).text,
            hang->co_waiters == 1 ? " waits" : "s wait");
    if (hang->culprit != hang->stuck) {
        AUTO_FREE char *who = name_thread(hang->stuck);

        say(hang, "awaited by %s", who);
        say_place(hang, hang->stuck_in, NULL, 0);
    }
    if (rank)
        say(hang, "this holds up rank %u", rank->rank);
    if (hang->has_step)
        say(hang, "step %" PRId64 " is unfinished", hang->step_number);
    else if (hang->stuck->was_found && hang->period.start_ns <= hang->stuck->born_ns)
        say(hang, "the %s began before the recording, and is unfinished",
            hang->is_training ? "step" : "wait");
}

char *describe_hang(const struct hang *hang)
{
    AUTO_FREE char *who = name_thread(hang->stuck);
    bool is_older = hang->stuck->was_found && hang->period.start_ns <= hang->stuck->born_ns;

    return format_string("%s %s (%s%s%s)", who, hang->words->verdict, is_older ? "at least " : "",
                         format_duration(hang->length_ns).text,
                         hang->was_interrupted ? ", until a signal came" : " so far");
}
