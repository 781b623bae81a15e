// SPDX-License-Identifier: BSD-2-Clause
/*
 * Examines each thread that should be making progress. If one is stuck, searches the other threads
 * of its process, and that process's descendants, for the root cause.
 */
#include "analyze/hangs/hangs.h"

#include <limits.h>

#include "analyze/hangs/hang_evidence.h"
#include "base/text.h"

#define MIN_HANG_NS (2 * SECOND)
#define MIN_PREEXISTING_HANG_NS (MIN_HANG_NS / 2) /* for a wait that began before the recording */
/* Before the first step, it is normal for ranks to wait a long time for each other. */
#define MIN_STARTUP_HANG_NS (60 * SECOND)
/*
 * A thread that spins, polls or waits for the GPU counts as hung once it has done so for this many
 * times its longest step. For one unbroken wait, the factor is 2.
 */
#define OVERDUE_FACTOR 10
#define MAX_EXIT_DELAY_NS (15 * SECOND) /* from a signal to the exit that it causes */
#define MAX_HANGS 20

struct hang_search {
    const loop_list *loops;
    hang_list hangs;
    const struct recording *recording;
    const struct thread_table *threads;
    const struct progress_table *progress;
    bool *is_explained; /* by thread index: the thread already appears in a hang */
};

/* A thread that may be stuck, with the step times that its wait is compared to. */
struct candidate {
    const struct thread *thread;
    const struct loop_summary *loop; /* the thread's latest loop; may be NULL */
    uint64_t longest_step_ns;
    struct period period; /* the time in which the thread made no progress */
    bool was_interrupted;
    struct long_wait wait;
    bool is_training;
    bool is_fetching; /* its wait is inside a fetch */
};

static bool is_in_loader_worker(const struct stack *stack)
{
    return stack && stack->is_in_worker;
}

static bool has_package_frame(const struct stack *stack)
{
    for (size_t i = 0; stack && i < stack->depth; i++)
        if (stack->frames[i].is_in_package)
            return true;
    return false;
}

static bool has_fetch(const struct stack *stack)
{
    for (size_t i = 0; stack && i < stack->depth; i++)
        if (fetch_evidence_at(stack, i))
            return true;
    return false;
}

static uint64_t last_step_end_ns(const struct loop_summary *loop)
{
    return loop ? max_u64(vector_last(&loop->steps)->period.end_ns, loop->timed.period.end_ns) : 0;
}

static void fill_in_loop(const loop_list *loops, struct candidate *candidate)
{
    vector_for_each (loop, loops) {
        if (loop->loop->thread != candidate->thread)
            continue;
        if (last_step_end_ns(loop) > last_step_end_ns(candidate->loop))
            candidate->loop = loop;
        candidate->longest_step_ns = max_u64(candidate->longest_step_ns, loop->timed.longest_ns);
        /* Skip the warm-up, or else the first step if there are others. */
        size_t first = loop->warm_up_steps;

        if (!first && loop->steps.count > 1)
            first = 1;
        for (size_t i = first; i < loop->steps.count; i++)
            candidate->longest_step_ns =
                max_u64(candidate->longest_step_ns, step_whole_ns(&loop->steps.items[i]));
    }
}

/* Whether the wait was under way at this time, and long enough by then to be a hang. */
static bool is_long_at(const struct hang_search *search, const struct long_wait *wait,
                       uint64_t time_ns)
{
    uint64_t length_ns = long_wait_length(wait, time_ns);
    bool predates_recording = length_ns > sub_sat(time_ns, search->recording->period.start_ns);

    return wait->seen_ns && wait->end_ns >= sub_sat(time_ns, SAMPLE_REACH_NS) &&
           length_ns >= (predates_recording ? MIN_PREEXISTING_HANG_NS : MIN_HANG_NS);
}

static bool is_busy_at(const struct hang_search *search, const struct thread *thread,
                       uint64_t time_ns)
{
    const struct thread_progress *progress = progress_of(search->progress, thread);
    uint64_t since_ns = sub_sat(time_ns, MIN_PREEXISTING_HANG_NS);
    bool was_quiet =
        (progress->interrupted.end_ns > since_ns && progress->interrupted.start_ns <= since_ns) ||
        is_long_at(search, &progress->wait, time_ns);

    return !was_quiet && thread->state_ns[STATE_RUNNING] && thread->born_ns < time_ns &&
           progress->quiet.start_ns >
               max_u64(since_ns, thread->predates_attach ? thread->born_ns : 0);
}

/* What the candidate's helpers are doing: its process's other threads, and its descendants. */
struct helpers {
    const struct thread *blocked; /* the one whose wait is the most likely root cause */
    enum hang_cause cause;        /* that wait's cause */
    unsigned priority;            /* that wait's priority_of */
    const struct thread *busy;    /* the running helper with the most CPU time */
    const struct thread *gil_holder;
};

#define UNRELATED UINT_MAX /* the priority of a wait that cannot explain the hang */

/*
 * Scores a helper's wait as a reason for the candidate's hang: a lower value is more likely.
 * Loggers and monitors sleep and listen all the time, so such waits count only in threads that may
 * produce input.
 */
static unsigned priority_of(const struct candidate *candidate, const struct thread *helper,
                            const struct long_wait *wait)
{
    enum hang_cause cause = hang_cause_of(wait);

    if (cause == HANG_FULL_PIPE &&
        (helper->leader == helper || helper->pid == candidate->thread->pid))
        return cause;
    /* A lock with no known holder may be just an empty queue, so it counts only during a fetch. */
    if ((cause < HANG_LOCK && cause != HANG_FULL_PIPE) ||
        (cause == HANG_LOCK && candidate->is_fetching))
        return cause;
    enum hang_cause last_relevant_cause = candidate->is_training ? HANG_SLEEP : HANG_IN_FETCH;

    if (!candidate->is_fetching || cause > last_relevant_cause)
        return UNRELATED;
    if (has_fetch(wait->python) || is_in_loader_worker(wait->python))
        return cause;
    bool may_produce;

    if (helper->pid == candidate->thread->pid)
        may_produce = cause == HANG_PEER && candidate->wait.kind == WAIT_SEMAPHORE;
    else
        may_produce = helper->leader == helper && (!helper->has_execed || !wait->python);
    /* A thread that is only a possible producer of input scores worse than every known producer. */
    return may_produce ? HANG_THREAD + cause : UNRELATED;
}

static struct helpers survey_helpers(const struct hang_search *search,
                                     const struct candidate *candidate)
{
    struct helpers helpers = {.priority = UNRELATED};
    uint64_t time_ns = candidate->period.end_ns;

    vector_for_each (each, &search->threads->all) {
        const struct thread *thread = *each;

        if (thread == candidate->thread || !thread_is_within(thread, candidate->thread->pid))
            continue;
        const struct long_wait *wait = &progress_of(search->progress, thread)->wait;

        if (is_busy_at(search, thread, time_ns) &&
            (!helpers.busy ||
             thread->state_ns[STATE_RUNNING] > helpers.busy->state_ns[STATE_RUNNING]))
            helpers.busy = thread;
        if (!is_long_at(search, wait, time_ns))
            continue;
        if ((wait->flags & STACK_HAD_GIL_LAST) && thread->pid == candidate->thread->pid)
            helpers.gil_holder = thread;
        if (priority_of(candidate, thread, wait) < helpers.priority) {
            helpers.blocked = thread;
            helpers.priority = priority_of(candidate, thread, wait);
            helpers.cause = hang_cause_of(wait);
        }
    }
    return helpers;
}

/* Marks the hang's threads, and counts and marks the others that wait for the same resource. */
static void mark_as_explained(struct hang_search *search, struct hang *hang)
{
    search->is_explained[hang->stuck->index] = true;
    search->is_explained[hang->root_thread->index] = true;
    if (!hang->wait.resource)
        return;
    vector_for_each (thread, &search->threads->all) {
        const struct long_wait *wait = &progress_of(search->progress, *thread)->wait;

        if (!search->is_explained[(*thread)->index] && wait->resource == hang->wait.resource &&
            (wait->kind == WAIT_LOCK || (*thread)->pid == hang->root_thread->pid ||
             wait->kind == WAIT_PEER) &&
            is_long_at(search, wait, hang->period.end_ns)) {
            search->is_explained[(*thread)->index] = true;
            hang->co_waiters++;
        }
    }
}

static void add_hang(struct hang_search *search, const struct candidate *candidate,
                     enum hang_cause cause, const struct thread *root_thread,
                     const struct long_wait *wait)
{
    const struct loop_summary *loop = candidate->loop;
    uint64_t end_ns = candidate->period.end_ns;
    struct hang hang = {
        .info = &hang_cause_info[cause],
        .stuck = candidate->thread,
        .period = candidate->period,
        .length_ns =
            max_u64(period_length(candidate->period), long_wait_length(&candidate->wait, end_ns)),
        .was_interrupted = candidate->was_interrupted,
        .is_training = candidate->is_training,
        .steps = loop ? loop->steps.count + loop->timed.count : 0,
        .has_step = loop && vector_last(&loop->steps)->number < INT64_MAX &&
                    vector_last(&loop->steps)->period.end_ns == last_step_end_ns(loop),
        .stuck_in = candidate->wait.python,
        .root_thread = root_thread,
        .wait = *wait,
    };

    if (root_thread != candidate->thread && search->is_explained[root_thread->index] &&
        !candidate->is_training)
        return; /* a launcher or shell that waits for a process already reported */
    hang.step_number = hang.has_step ? vector_last(&loop->steps)->number + 1 : 0;
    mark_as_explained(search, &hang);
    vector_push(&search->hangs, hang);
}

static void attribute_to_helper(struct hang_search *search, const struct candidate *candidate,
                                enum hang_cause cause, const struct thread *helper, bool is_running)
{
    const struct thread_progress *progress = progress_of(search->progress, helper);
    struct long_wait running = {.python = progress->spin.python, .native = progress->spin.native};

    add_hang(search, candidate, cause, helper, is_running ? &running : &progress->wait);
}

/* DDP waits for its all-reduce at the end of the backward pass, where no frame shows it. */
static bool is_in_collective(const struct candidate *candidate)
{
    const struct stack *python = candidate->wait.python;
    const struct step *last = candidate->loop ? vector_last(&candidate->loop->steps) : NULL;

    return stack_has_activity(python, ACTIVITY_COMMUNICATION) ||
           stack_has_activity(candidate->wait.native, ACTIVITY_COMMUNICATION) ||
           (stack_has_activity(python, ACTIVITY_BACKWARD) && last &&
            candidate->loop->by_category[CATEGORY_COLLECTIVE].lost_ns);
}

/* Whether the job may still be starting, when long waits at a barrier or in set-up are normal. */
static bool may_be_starting(const struct hang_search *search, const struct candidate *candidate)
{
    uint64_t length_ns = long_wait_length(&candidate->wait, candidate->period.end_ns);
    bool predates_recording = candidate->thread->predates_attach &&
                              candidate->period.start_ns <= candidate->thread->born_ns;

    return candidate->is_training && !candidate->loop && !candidate->is_fetching &&
           !predates_recording && !candidate->was_interrupted &&
           max_u64(length_ns, period_length(candidate->period)) < MIN_STARTUP_HANG_NS;
}

/* The cause to report when no other thread explains the wait. */
static enum hang_cause fallback_cause(const struct candidate *candidate)
{
    if (is_in_collective(candidate))
        return HANG_COLLECTIVE;
    return candidate->is_fetching ? HANG_INPUT : HANG_THREAD;
}

static void examine_waiting(struct hang_search *search, const struct candidate *candidate)
{
    const struct long_wait *own = &candidate->wait;
    enum hang_cause cause = hang_cause_of(own);
    bool awaits_batch = candidate->is_training && candidate->is_fetching;

    if (cause >= HANG_PEER && may_be_starting(search, candidate))
        return;
    if (cause < HANG_THREAD) {
        if (is_long_at(search, own, candidate->period.end_ns) &&
            (cause != HANG_SLEEP || awaits_batch))
            add_hang(search, candidate, cause, candidate->thread, own);
        return;
    }
    bool is_long = period_length(candidate->period) >= MIN_HANG_NS ||
                   is_long_at(search, own, candidate->period.end_ns);
    /*
     * A wait that times out and is retried looks short, but a helper's wait may show how long the
     * hang has lasted.
     */
    bool may_be_long = is_long || candidate->period.start_ns <= candidate->thread->born_ns;

    if (cause == HANG_NOTHING || !may_be_long)
        return;
    struct helpers helpers = survey_helpers(search, candidate);

    if (cause == HANG_GIL && helpers.gil_holder)
        attribute_to_helper(search, candidate, HANG_GIL, helpers.gil_holder, false);
    else if (helpers.blocked && cause != HANG_GIL &&
             (!helpers.busy || (awaits_batch && helpers.priority < HANG_THREAD)))
        attribute_to_helper(search, candidate, helpers.cause, helpers.blocked, false);
    else if (is_long && helpers.busy && (cause == HANG_GIL || awaits_batch))
        attribute_to_helper(search, candidate, cause == HANG_GIL ? HANG_GIL : HANG_INPUT_CPU,
                            helpers.busy, true);
    else if (is_long && !helpers.busy && candidate->is_training &&
             (awaits_batch || is_listed(" futex ", own->syscall)))
        add_hang(search, candidate, fallback_cause(candidate), candidate->thread, own);
}

/* The portion of the period from `start_ns` onwards. */
static struct period clip_start(struct period period, uint64_t start_ns)
{
    return period_clip(period, (struct period){.start_ns = start_ns, .end_ns = UINT64_MAX});
}

static uint64_t last_moment_ns(const struct hang_search *search, const struct thread *thread)
{
    return thread->has_exited ? thread->known_until_ns : search->recording->period.end_ns;
}

/*
 * Checks for a thread that spins at one line, as CUDA's waits and some polling loops do. Returns
 * whether it added a hang.
 */
static bool examine_spinning(struct hang_search *search, struct candidate candidate)
{
    const struct spin *spin = &progress_of(search->progress, candidate.thread)->spin;

    candidate.is_training = true;
    candidate.was_interrupted = candidate.thread->has_exited;
    candidate.period = clip_start(spin->period, last_step_end_ns(candidate.loop));
    candidate.wait = (struct long_wait){.python = spin->python, .native = spin->native};
    if (!spin->python || (!candidate.loop && !spin->is_in_cuda) ||
        (candidate.thread->has_exited && !candidate.thread->exit_signal) ||
        spin->period.end_ns + SAMPLE_REACH_NS < last_moment_ns(search, candidate.thread) ||
        period_length(candidate.period) < MIN_HANG_NS ||
        period_length(candidate.period) / OVERDUE_FACTOR < candidate.longest_step_ns)
        return false;
    add_hang(search, &candidate, spin->is_in_cuda ? HANG_GPU : HANG_CPU, candidate.thread,
             &candidate.wait);
    return true;
}

/*
 * Fills in the candidate's last wait, and returns whether that wait may be a hang. A thread that
 * has exited qualifies only if a signal interrupted its wait shortly before.
 */
static bool find_wait(const struct hang_search *search, struct candidate *candidate)
{
    const struct thread *thread = candidate->thread;
    const struct thread_progress *progress = progress_of(search->progress, thread);
    uint64_t end_ns = search->recording->period.end_ns;

    candidate->was_interrupted = thread->has_exited;
    candidate->wait = thread->has_exited ? progress->interrupted_wait : progress->wait;
    candidate->period = thread->has_exited ? progress->interrupted : progress->quiet;
    if (open_wait_of(search->progress, thread))
        candidate->period.end_ns = end_ns;
    candidate->period.start_ns =
        max_u64(candidate->period.start_ns, last_step_end_ns(candidate->loop));
    /* A loader's worker is not a training thread: it is idle whenever no batch is requested. */
    candidate->is_training = candidate->loop || (has_package_frame(candidate->wait.python) &&
                                                 !is_in_loader_worker(candidate->wait.python));
    candidate->is_fetching = has_fetch(candidate->wait.python);

    bool was_seen_in_period =
        candidate->wait.seen_ns && candidate->wait.seen_ns >= candidate->period.start_ns;
    bool is_overdue = period_length(candidate->period) / 2 >= candidate->longest_step_ns;

    if (!was_seen_in_period || !is_overdue)
        return false;
    if (thread->has_exited)
        return candidate->period.end_ns + MAX_EXIT_DELAY_NS >= thread->known_until_ns;
    return candidate->period.end_ns + SAMPLE_REACH_NS >= end_ns;
}

/* Whether the idle time lasted until the recording ended, or until a signal ended the job. */
static bool lasted_to_the_end(const struct hang_search *search, const struct thread *thread,
                              const struct idle_time *idle)
{
    uint64_t end_ns = last_moment_ns(search, thread);

    if (!thread->has_exited)
        return idle->period.end_ns + SAMPLE_REACH_NS >= end_ns;
    if (idle->interrupted_ns + SAMPLE_REACH_NS >= idle->period.end_ns)
        return idle->period.end_ns + MAX_EXIT_DELAY_NS >= end_ns;
    return thread->exit_signal && idle->period.end_ns + SECOND >= end_ns;
}

/*
 * A loop has hung if its next step is overdue by OVERDUE_FACTOR times its longest step, whatever
 * its thread is waiting for.
 */
static void examine_overdue(struct hang_search *search, struct candidate candidate,
                            const struct idle_time *idle)
{
    enum hang_cause cause = hang_cause_of(&idle->wait);

    candidate.is_training = true;
    candidate.was_interrupted = candidate.thread->has_exited;
    candidate.period = clip_start(idle->period, last_step_end_ns(candidate.loop));
    candidate.wait = idle->wait;
    candidate.is_fetching = has_fetch(idle->wait.python);
    if (search->is_explained[candidate.thread->index] ||
        !lasted_to_the_end(search, candidate.thread, idle) ||
        idle->wait.seen_ns < candidate.period.start_ns ||
        period_length(candidate.period) < MIN_HANG_NS ||
        period_length(candidate.period) / OVERDUE_FACTOR < candidate.longest_step_ns)
        return;
    /* A server or a notebook that has finished training waits for requests, which is no hang. */
    if (cause == HANG_NOTHING || (is_multiplexing(idle->wait.syscall) && !idle->wait.resource) ||
        (idle->wait.python && !stack_user_frame(idle->wait.python) && cause != HANG_SLEEP))
        return;
    /* A busy helper may be doing the work that the thread waits for, unless the thread sleeps. */
    if (cause != HANG_SLEEP && survey_helpers(search, &candidate).busy)
        return;
    if (cause == HANG_SLEEP)
        cause = HANG_POLLING;
    else if (cause >= HANG_THREAD)
        cause = fallback_cause(&candidate);
    add_hang(search, &candidate, cause, candidate.thread, &idle->wait);
}

/*
 * Whether this is a process that the user launched or named, which should make progress. No process
 * qualifies in a host-wide recording, because most are idle there.
 */
static bool is_expected_to_run(const struct hang_search *search, const struct thread *thread)
{
    const struct start_record *settings = &search->recording->settings;

    return !scope_can_be_entered(settings->scope) &&
           (thread->has_exited ? thread->pid == settings->pid
                               : thread->has_execed || !thread->creator);
}

static void examine_thread(struct hang_search *search, const struct thread *thread,
                           bool wants_training)
{
    struct candidate candidate = {.thread = thread};

    fill_in_loop(search->loops, &candidate);
    if ((!candidate.loop && thread->leader != thread) || search->is_explained[thread->index] ||
        (wants_training && examine_spinning(search, candidate)))
        return;
    if (find_wait(search, &candidate) && candidate.is_training == wants_training &&
        (wants_training || is_expected_to_run(search, thread)))
        examine_waiting(search, &candidate);
    if (wants_training && candidate.loop) {
        const struct thread_progress *progress = progress_of(search->progress, thread);

        examine_overdue(search, candidate, &progress->idle);
        examine_overdue(search, candidate, &progress->earlier_idle);
    }
}

static bool is_in_a_job_that_steps(const struct hang_search *search, const struct thread *thread,
                                   uint64_t since_ns)
{
    vector_for_each (loop, search->loops)
        if (thread_is_within(thread, loop->loop->thread->pid) &&
            last_step_end_ns(loop) > since_ns + MIN_HANG_NS / 2)
            return true;
    return false;
}

/*
 * An idle thread does not wait long for a held lock or a disk, so any thread that does may be hung.
 */
static void examine_other_thread(struct hang_search *search, const struct thread *thread)
{
    const struct long_wait *wait = open_wait_of(search->progress, thread);
    struct period recorded = search->recording->period;

    if (!wait || search->is_explained[thread->index] || !is_long_at(search, wait, recorded.end_ns))
        return;
    enum hang_cause cause = hang_cause_of(wait);
    struct candidate candidate = {
        .thread = thread,
        .period = clip_start(recorded, sub_sat(wait->seen_ns, wait->waited_ns)),
        .wait = *wait,
    };

    if ((cause == HANG_OWNED_LOCK || cause == HANG_STORAGE) &&
        !is_in_a_job_that_steps(search, thread, candidate.period.start_ns))
        add_hang(search, &candidate, cause, thread, wait);
}

/* Operations queue behind each other, collectives included, so the oldest is the one to report. */
static const struct unfinished_op *oldest_unfinished(const struct gpu_process *process)
{
    const struct unfinished_op *oldest = NULL;

    vector_for_each (op, &process->unfinished)
        if (!oldest || op->launch.period.start_ns < oldest->launch.period.start_ns)
            oldest = op;
    return oldest;
}

static struct hang *hang_of_process(struct hang_search *search, uint32_t pid)
{
    vector_for_each (hang, &search->hangs)
        if (hang->stuck->pid == pid)
            return hang;
    return NULL;
}

static struct candidate candidate_of_process(const struct hang_search *search, uint32_t pid)
{
    struct candidate candidate = {.thread = thread_find(search->threads, pid), .is_training = true};

    vector_for_each (loop, search->loops)
        if (loop->loop->thread->pid == pid && !loop->loop->is_evaluation)
            candidate.thread = loop->loop->thread;
    if (!candidate.thread)
        return candidate;
    const struct thread_progress *progress = progress_of(search->progress, candidate.thread);

    fill_in_loop(search->loops, &candidate);
    candidate.wait = (struct long_wait){.python = progress->spin.python};
    if (progress->wait.end_ns > progress->spin.period.end_ns)
        candidate.wait = progress->wait;
    return candidate;
}

/*
 * Checks for GPU work that never finished. This works without probes, and is more specific than a
 * thread's wait, so it replaces the cause of a hang already found in the process.
 */
static void examine_gpu(struct hang_search *search, const struct gpu_process *process)
{
    const struct unfinished_op *op = oldest_unfinished(process);
    struct candidate candidate = candidate_of_process(search, process->pid);
    bool has_exited_cleanly = process->state == GPU_FINISHED && !process->detail;

    if (!op || !candidate.thread || has_exited_cleanly)
        return;
    candidate.was_interrupted = process->state == GPU_CUT_SHORT;
    candidate.period = (struct period){
        .start_ns = unfinished_op_start_ns(process, op),
        .end_ns =
            process->state == GPU_TRACING ? search->recording->period.end_ns : process->status_ns,
    };
    uint64_t length_ns = period_length(candidate.period);
    enum hang_cause cause = op->work == WORK_COLLECTIVE ? HANG_GPU_COLLECTIVE : HANG_GPU_KERNEL;

    if (length_ns <
            (candidate.loop || candidate.was_interrupted ? MIN_HANG_NS : MIN_STARTUP_HANG_NS) ||
        (!hang_of_process(search, process->pid) &&
         length_ns / OVERDUE_FACTOR < candidate.longest_step_ns))
        return;
    if (!hang_of_process(search, process->pid))
        add_hang(search, &candidate, cause, candidate.thread, &candidate.wait);
    struct hang *hang = hang_of_process(search, process->pid);

    hang->unfinished = op;
    hang->info = &hang_cause_info[cause];
}

static int compare_longest_first(const void *left, const void *right)
{
    const struct hang *a = left, *b = right;

    if (period_length(a->period) != period_length(b->period))
        return COMPARE(period_length(b->period), period_length(a->period));
    return COMPARE(a->stuck->index, b->stuck->index);
}

hang_list find_hangs(const struct model *model, const struct progress_table *progress,
                     const loop_list *loops)
{
    const struct thread_table *threads = &model->threads;
    AUTO_FREE bool *is_explained = allocate(threads->all.count, sizeof(*is_explained));
    struct hang_search search = {
        .loops = loops,
        .recording = &model->recording,
        .threads = threads,
        .progress = progress,
        .is_explained = is_explained,
    };

    /*
     * Pass 0 examines training threads, pass 1 other main threads, and pass 2 the rest, so that a
     * root cause is reported with the training thread that it blocks. Each pass starts at the
     * newest thread, so children come before the parents that wait for them.
     */
    for (int pass = 0; pass < 3; pass++) {
        for (size_t i = threads->all.count; i-- && search.hangs.count < MAX_HANGS;) {
            if (pass < 2)
                examine_thread(&search, threads->all.items[i], pass == 0);
            else
                examine_other_thread(&search, threads->all.items[i]);
        }
    }
    vector_for_each (process, &model->gpu.processes)
        examine_gpu(&search, process);
    vector_sort(&search.hangs, compare_longest_first);
    gather_hang_evidence(model, progress, &search.hangs);
    return search.hangs;
}

void hang_list_deinit(hang_list *hangs)
{
    vector_for_each (hang, hangs) {
        evidence_deinit(&hang->evidence);
        where_deinit(&hang->where);
    }
    vector_deinit(hangs);
}
