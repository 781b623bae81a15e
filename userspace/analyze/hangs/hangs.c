// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/hangs/hangs.h"

#include <limits.h>

#include "analyze/hangs/hang_evidence.h"
#include "analyze/steps/loop_state.h"
#include "analyze/summary.h"
#include "base/text.h"

#define HANG_NS (2 * SECOND)
#define FOUND_HANG_NS SECOND /* for a wait that outlasts the recording at both ends */
#define LONGER_THAN_A_STEP 2
#define SPIN_LONGER_THAN_A_STEP 10
#define DYING_NS (15 * SECOND) /* from a signal to the exit that it causes */
#define SAME_MOMENT_NS (500 * MILLISECOND)
#define MAX_HANGS 20

struct inquiry {
    struct summary *summary;
    const struct recording *recording;
    const struct thread_table *threads;
    const struct progress_table *progress;
    bool *is_explained; /* by thread index */
};

/* A thread that may be stuck, and what is expected of it. */
struct suspect {
    const struct thread *thread;
    const struct loop_summary *loop; /* its latest; may be NULL */
    uint64_t longest_step_ns;
    struct period period;
    bool was_interrupted;
    struct long_wait wait;
    bool is_training;
    bool is_fetching;
};

static bool is_in_loader_worker(const struct stack *stack)
{
    for (size_t i = 0; stack && i < stack->depth; i++)
        if (!stack->frames[i].is_users && strcmp(stack->frames[i].function, "_worker_loop") == 0)
            return true;
    return false;
}

static bool is_in_framework(const struct stack *stack)
{
    static const char *const frameworks[] = {LIBRARY_PREFIX "torch/", LIBRARY_PREFIX "jax/",
                                             LIBRARY_PREFIX "tensorflow/", LIBRARY_PREFIX "keras/"};

    for (size_t i = 0; stack && i < stack->depth; i++)
        for (size_t j = 0; j < ARRAY_LENGTH(frameworks); j++)
            if (starts_with(stack->frames[i].file ?: "", frameworks[j]))
                return true;
    return false;
}

static bool has_fetch(const struct stack *stack)
{
    for (size_t i = 0; stack && i < stack->depth; i++)
        if (is_fetching_at(stack, i))
            return true;
    return false;
}

static uint64_t last_step_end_ns(const struct loop_summary *loop)
{
    return loop ? vector_last(&loop->steps)->period.end_ns : 0;
}

static void find_loop(const struct summary *summary, struct suspect *suspect)
{
    vector_for_each (loop, &summary->loops) {
        if (loop->loop->thread != suspect->thread)
            continue;
        if (last_step_end_ns(loop) > last_step_end_ns(suspect->loop))
            suspect->loop = loop;
        for (size_t i = loop->steps.count > 1; i < loop->steps.count; i++)
            suspect->longest_step_ns =
                max_u64(suspect->longest_step_ns, period_length(loop->steps.items[i].period));
    }
}

/* Whether the wait was under way at this time, and long enough by then to be a hang. */
static bool is_long_at(const struct inquiry *inquiry, const struct long_wait *wait,
                       uint64_t time_ns)
{
    uint64_t length_ns = long_wait_length(wait, time_ns);
    bool is_older = length_ns > excess(time_ns, inquiry->recording->period.start_ns);

    return wait->seen_ns && wait->end_ns >= excess(time_ns, SAME_MOMENT_NS) &&
           length_ns >= (is_older ? FOUND_HANG_NS : HANG_NS);
}

static bool is_busy_at(const struct inquiry *inquiry, const struct thread *thread, uint64_t time_ns)
{
    const struct thread_progress *progress = progress_of(inquiry->progress, thread);
    uint64_t since_ns = excess(time_ns, FOUND_HANG_NS);
    bool was_quiet =
        (progress->interrupted.end_ns > since_ns && progress->interrupted.start_ns <= since_ns) ||
        is_long_at(inquiry, &progress->wait, time_ns);

    return !was_quiet && thread->state_ns[STATE_RUNNING] && thread->born_ns < time_ns &&
           progress->quiet.start_ns > max_u64(since_ns, thread->was_found ? thread->born_ns : 0);
}

/* What the suspect's other threads and its descendants are doing. */
struct helpers {
    const struct thread *blocked;
    enum hang_cause cause;
    unsigned rank;
    const struct thread *busy;
    const struct thread *gil_holder;
};

#define UNRELATED UINT_MAX

/*
 * How likely a helper's wait is to be what holds the suspect up; the lower, the likelier. Loggers
 * and monitors sleep and listen all the time, so those waits count only in whoever makes the input.
 */
static unsigned rank_of(const struct suspect *suspect, const struct thread *helper,
                        const struct long_wait *wait)
{
    enum hang_cause cause = hang_cause_of(wait);

    /* A lock with no owner on record may be only a queue that is empty. */
    if (cause < HANG_LOCK || (cause == HANG_LOCK && suspect->is_fetching))
        return cause;
    if (!suspect->is_fetching || cause > (suspect->is_training ? HANG_SLEEP : HANG_PEER))
        return UNRELATED;
    if (has_fetch(wait->python) || is_in_loader_worker(wait->python))
        return cause;
    bool may_produce = helper->pid == suspect->thread->pid
                           ? cause == HANG_PEER && suspect->wait.kind == WAIT_SEMAPHORE
                           : helper->leader == helper && (!helper->has_execed || !wait->python);

    return may_produce ? HANG_THREAD + cause : UNRELATED;
}

static struct helpers survey_helpers(const struct inquiry *inquiry, const struct suspect *suspect)
{
    struct helpers helpers = {.rank = UNRELATED};
    uint64_t time_ns = suspect->period.end_ns;

    vector_for_each (each, &inquiry->threads->all) {
        const struct thread *thread = *each;

        if (thread == suspect->thread || !thread_is_within(thread, suspect->thread->pid))
            continue;
        const struct long_wait *wait = &progress_of(inquiry->progress, thread)->wait;

        if (is_busy_at(inquiry, thread, time_ns) &&
            (!helpers.busy ||
             thread->state_ns[STATE_RUNNING] > helpers.busy->state_ns[STATE_RUNNING]))
            helpers.busy = thread;
        if (!is_long_at(inquiry, wait, time_ns))
            continue;
        if ((wait->flags & STACK_HAD_GIL_LAST) && thread->pid == suspect->thread->pid)
            helpers.gil_holder = thread;
        if (rank_of(suspect, thread, wait) < helpers.rank) {
            helpers.blocked = thread;
            helpers.rank = rank_of(suspect, thread, wait);
            helpers.cause = hang_cause_of(wait);
        }
    }
    return helpers;
}

static void explain_fellows(struct inquiry *inquiry, struct hang *hang)
{
    inquiry->is_explained[hang->stuck->index] = inquiry->is_explained[hang->culprit->index] = true;
    if (!hang->wait.resource)
        return;
    vector_for_each (thread, &inquiry->threads->all) {
        const struct long_wait *wait = &progress_of(inquiry->progress, *thread)->wait;

        if (!inquiry->is_explained[(*thread)->index] && wait->resource == hang->wait.resource &&
            (wait->kind == WAIT_LOCK || (*thread)->pid == hang->culprit->pid ||
             wait->kind == WAIT_PEER) &&
            is_long_at(inquiry, wait, hang->period.end_ns)) {
            inquiry->is_explained[(*thread)->index] = true;
            hang->co_waiters++;
        }
    }
}

static void add_hang(struct inquiry *inquiry, const struct suspect *suspect, enum hang_cause cause,
                     const struct thread *culprit, const struct long_wait *wait)
{
    const struct loop_summary *loop = suspect->loop;
    uint64_t end_ns = suspect->period.end_ns;
    struct hang hang = {
        .words = &hang_words[cause],
        .stuck = suspect->thread,
        .period = suspect->period,
        .length_ns =
            max_u64(period_length(suspect->period), long_wait_length(&suspect->wait, end_ns)),
        .was_interrupted = suspect->was_interrupted,
        .is_training = suspect->is_training,
        .has_step = loop && vector_last(&loop->steps)->number < INT64_MAX,
        .stuck_in = suspect->wait.python,
        .culprit = culprit,
        .wait = *wait,
    };

    if (culprit != suspect->thread && inquiry->is_explained[culprit->index] &&
        !suspect->is_training)
        return; /* a launcher or a shell, which waits for the one that is stuck */
    hang.step_number = hang.has_step ? vector_last(&loop->steps)->number + 1 : 0;
    explain_fellows(inquiry, &hang);
    vector_push(&inquiry->summary->hangs, hang);
}

static void blame_helper(struct inquiry *inquiry, const struct suspect *suspect,
                         enum hang_cause cause, const struct thread *helper, bool is_running)
{
    const struct thread_progress *progress = progress_of(inquiry->progress, helper);
    struct long_wait place = {.python = progress->spin.python, .native = progress->spin.native};

    add_hang(inquiry, suspect, cause, helper, is_running ? &place : &progress->wait);
}

static void judge_waiting(struct inquiry *inquiry, const struct suspect *suspect)
{
    const struct long_wait *own = &suspect->wait;
    enum hang_cause cause = hang_cause_of(own);
    bool awaits_batch = suspect->is_training && suspect->is_fetching;

    if (cause < HANG_THREAD) {
        if (is_long_at(inquiry, own, suspect->period.end_ns) &&
            (cause != HANG_SLEEP || awaits_batch))
            add_hang(inquiry, suspect, cause, suspect->thread, own);
        return;
    }
    bool is_long = period_length(suspect->period) >= HANG_NS ||
                   is_long_at(inquiry, own, suspect->period.end_ns);
    /* A wait that is begun again and again hides its age, but a helper's may show it. */
    bool may_be_long = is_long || suspect->period.start_ns <= suspect->thread->born_ns;

    if (cause == HANG_NOTHING || !may_be_long)
        return;
    struct helpers helpers = survey_helpers(inquiry, suspect);

    if (cause == HANG_GIL && helpers.gil_holder)
        blame_helper(inquiry, suspect, HANG_GIL, helpers.gil_holder, false);
    else if (helpers.blocked && cause != HANG_GIL &&
             (!helpers.busy || (awaits_batch && helpers.rank < HANG_THREAD)))
        blame_helper(inquiry, suspect, helpers.cause, helpers.blocked, false);
    else if (is_long && helpers.busy && (cause == HANG_GIL || awaits_batch))
        blame_helper(inquiry, suspect, cause == HANG_GIL ? HANG_GIL : HANG_INPUT_CPU, helpers.busy,
                     true);
    else if (is_long && !helpers.busy && suspect->is_training &&
             (awaits_batch || is_listed(" futex ", own->syscall)))
        add_hang(inquiry, suspect, awaits_batch ? HANG_INPUT : HANG_THREAD, suspect->thread, own);
}

/* CUDA waits for the GPU by spinning. */
static bool judge_spinning(struct inquiry *inquiry, struct suspect suspect)
{
    const struct spin *spin = &progress_of(inquiry->progress, suspect.thread)->spin;

    suspect.is_training = true;
    suspect.period =
        period_clip(spin->period, (struct period){last_step_end_ns(suspect.loop), NEVER});
    suspect.wait = (struct long_wait){.python = spin->python, .native = spin->native};
    if (!spin->python || (!suspect.loop && !spin->is_in_cuda) || suspect.thread->has_exited ||
        spin->period.end_ns + SAME_MOMENT_NS < inquiry->recording->period.end_ns ||
        period_length(suspect.period) < HANG_NS ||
        period_length(suspect.period) / SPIN_LONGER_THAN_A_STEP < suspect.longest_step_ns)
        return false;
    add_hang(inquiry, &suspect, spin->is_in_cuda ? HANG_GPU : HANG_CPU, suspect.thread,
             &suspect.wait);
    return true;
}

/* A job that we saw end counts only if a signal had just broken its wait. */
static bool find_wait(const struct inquiry *inquiry, struct suspect *suspect)
{
    const struct thread *thread = suspect->thread;
    const struct thread_progress *progress = progress_of(inquiry->progress, thread);
    uint64_t end_ns = inquiry->recording->period.end_ns;

    suspect->was_interrupted = thread->has_exited;
    suspect->wait = thread->has_exited ? progress->interrupted_wait : progress->wait;
    suspect->period = thread->has_exited ? progress->interrupted : progress->quiet;
    if (open_wait_of(inquiry->progress, thread))
        suspect->period.end_ns = end_ns;
    suspect->period.start_ns = max_u64(suspect->period.start_ns, last_step_end_ns(suspect->loop));
    /* A loader's worker is idle whenever its trainer is not asking. */
    suspect->is_training = suspect->loop || (is_in_framework(suspect->wait.python) &&
                                             !is_in_loader_worker(suspect->wait.python));
    suspect->is_fetching = has_fetch(suspect->wait.python);

    return suspect->wait.seen_ns && suspect->wait.seen_ns >= suspect->period.start_ns &&
           period_length(suspect->period) / LONGER_THAN_A_STEP >= suspect->longest_step_ns &&
           (thread->has_exited ? suspect->period.end_ns + DYING_NS >= thread->known_until_ns
                               : suspect->period.end_ns + SAME_MOMENT_NS >= end_ns);
}

/* A user who names a process, or starts one, expects something of it. On a host, most are idle. */
static bool is_watched(const struct inquiry *inquiry, const struct thread *thread)
{
    const struct start_record *settings = &inquiry->recording->settings;

    return !scope_is_open(settings->scope) &&
           (thread->has_exited ? thread->pid == settings->pid
                               : thread->has_execed || !thread->creator);
}

static void judge_thread(struct inquiry *inquiry, const struct thread *thread, bool wants_training)
{
    struct suspect suspect = {thread};

    find_loop(inquiry->summary, &suspect);
    if ((!suspect.loop && thread->leader != thread) || inquiry->is_explained[thread->index] ||
        (wants_training && judge_spinning(inquiry, suspect)))
        return;
    if (find_wait(inquiry, &suspect) && suspect.is_training == wants_training &&
        (wants_training || is_watched(inquiry, thread)))
        judge_waiting(inquiry, &suspect);
}

static bool is_in_a_job_that_steps(const struct inquiry *inquiry, const struct thread *thread,
                                   uint64_t since_ns)
{
    vector_for_each (loop, &inquiry->summary->loops)
        if (thread_is_within(thread, loop->loop->thread->pid) &&
            last_step_end_ns(loop) > since_ns + HANG_NS / 2)
            return true;
    return false;
}

/* No thread is idle on a file's lock or on a disk. */
static void judge_bystander(struct inquiry *inquiry, const struct thread *thread)
{
    const struct long_wait *wait = open_wait_of(inquiry->progress, thread);
    struct period recorded = inquiry->recording->period;

    if (!wait || inquiry->is_explained[thread->index] ||
        !is_long_at(inquiry, wait, recorded.end_ns))
        return;
    enum hang_cause cause = hang_cause_of(wait);
    struct suspect suspect = {
        thread,
        .period =
            period_clip(recorded, (struct period){excess(wait->seen_ns, wait->waited_ns), NEVER}),
        .wait = *wait,
    };

    if ((cause == HANG_OWNED_LOCK || cause == HANG_STORAGE) &&
        !is_in_a_job_that_steps(inquiry, thread, suspect.period.start_ns))
        add_hang(inquiry, &suspect, cause, thread, wait);
}

static int compare_longest_first(const void *left, const void *right)
{
    const struct hang *a = left, *b = right;

    return COMPARE(period_length(b->period), period_length(a->period))
               ?: COMPARE(a->stuck->index, b->stuck->index);
}

void hangs_gather(struct summary *summary)
{
    const struct thread_table *threads = &summary->model->threads;
    AUTO_FREE bool *is_explained = allocate(threads->all.count, sizeof(*is_explained));
    struct inquiry inquiry = {summary, &summary->model->recording, threads,
                              analysis_progress(summary->analysis), is_explained};

    /* Trainers claim their culprits first, and children before the parents that wait for them. */
    for (int pass = 0; pass < 3; pass++) {
        for (size_t i = threads->all.count; i-- && summary->hangs.count < MAX_HANGS;) {
            if (pass < 2)
                judge_thread(&inquiry, threads->all.items[i], pass == 0);
            else
                judge_bystander(&inquiry, threads->all.items[i]);
        }
    }
    vector_sort(&summary->hangs, compare_longest_first);
    vector_for_each (hang, &summary->hangs)
        gather_hang_evidence(summary, hang);
}
