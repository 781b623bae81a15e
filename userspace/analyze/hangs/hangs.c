// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/hangs/hangs.h"

#include <limits.h>

#include "analyze/hangs/hang_evidence.h"
#include "base/text.h"

#define HANG_NS (2 * SECOND)
#define FOUND_HANG_NS (HANG_NS / 2) /* for a wait that outlasts the recording at both ends */
/* Before any step, ranks wait for each other as a matter of course. */
#define STARTUP_HANG_NS (60 * SECOND)
/* Times the longest step. A wait on a lock, a file or a peer needs only twice. */
#define MANY_STEPS 10
#define DYING_NS (15 * SECOND) /* from a signal to the exit that it causes */
#define MAX_HANGS 20

struct hang_search {
    const loop_list *loops;
    hang_list hangs;
    const struct recording *recording;
    const struct thread_table *threads;
    const struct progress_table *progress;
    bool *is_explained; /* by thread index */
};

/* A thread that may be stuck, and what is expected of it. */
struct candidate {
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
    return stack && stack->is_in_worker;
}

static bool is_in_framework(const struct stack *stack)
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

static void find_loop(const loop_list *loops, struct candidate *candidate)
{
    vector_for_each (loop, loops) {
        if (loop->loop->thread != candidate->thread)
            continue;
        if (last_step_end_ns(loop) > last_step_end_ns(candidate->loop))
            candidate->loop = loop;
        candidate->longest_step_ns = max_u64(candidate->longest_step_ns, loop->timed.longest_ns);
        for (size_t i = loop->warm_up_steps ?: loop->steps.count > 1; i < loop->steps.count; i++)
            candidate->longest_step_ns =
                max_u64(candidate->longest_step_ns, step_whole_ns(&loop->steps.items[i]));
    }
}

/* Whether the wait was under way at this time, and long enough by then to be a hang. */
static bool is_long_at(const struct hang_search *search, const struct long_wait *wait,
                       uint64_t time_ns)
{
    uint64_t length_ns = long_wait_length(wait, time_ns);
    bool is_older = length_ns > sub_sat(time_ns, search->recording->period.start_ns);

    return wait->seen_ns && wait->end_ns >= sub_sat(time_ns, SAMPLE_REACH_NS) &&
           length_ns >= (is_older ? FOUND_HANG_NS : HANG_NS);
}

static bool is_busy_at(const struct hang_search *search, const struct thread *thread,
                       uint64_t time_ns)
{
    const struct thread_progress *progress = progress_of(search->progress, thread);
    uint64_t since_ns = sub_sat(time_ns, FOUND_HANG_NS);
    bool was_quiet =
        (progress->interrupted.end_ns > since_ns && progress->interrupted.start_ns <= since_ns) ||
        is_long_at(search, &progress->wait, time_ns);

    return !was_quiet && thread->state_ns[STATE_RUNNING] && thread->born_ns < time_ns &&
           progress->quiet.start_ns > max_u64(since_ns, thread->was_found ? thread->born_ns : 0);
}

/* What the candidate's other threads and its descendants are doing. */
struct helpers {
    const struct thread *blocked;
    enum hang_cause cause;
    unsigned priority;
    const struct thread *busy;
    const struct thread *gil_holder;
};

#define UNRELATED UINT_MAX

/*
 * How likely a helper's wait is to be what holds the candidate up; the lower, the likelier. Loggers
 * and monitors sleep and listen all the time, so those waits count only in whoever makes the input.
 */
static unsigned priority_of(const struct candidate *candidate, const struct thread *helper,
                            const struct long_wait *wait)
{
    enum hang_cause cause = hang_cause_of(wait);

    if (cause == HANG_FULL_PIPE &&
        (helper->leader == helper || helper->pid == candidate->thread->pid))
        return cause;
    /* A lock with no owner on record may be only a queue that is empty. */
    if ((cause < HANG_LOCK && cause != HANG_FULL_PIPE) ||
        (cause == HANG_LOCK && candidate->is_fetching))
        return cause;
    if (!candidate->is_fetching || cause > (candidate->is_training ? HANG_SLEEP : HANG_IN_FETCH))
        return UNRELATED;
    if (has_fetch(wait->python) || is_in_loader_worker(wait->python))
        return cause;
    bool may_produce = helper->pid == candidate->thread->pid
                           ? cause == HANG_PEER && candidate->wait.kind == WAIT_SEMAPHORE
                           : helper->leader == helper && (!helper->has_execed || !wait->python);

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

static void explain_co_waiters(struct hang_search *search, struct hang *hang)
{
    search->is_explained[hang->stuck->index] = search->is_explained[hang->root_thread->index] =
        true;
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
        return; /* a launcher or a shell, which waits for the one that is stuck */
    hang.step_number = hang.has_step ? vector_last(&loop->steps)->number + 1 : 0;
    explain_co_waiters(search, &hang);
    vector_push(&search->hangs, hang);
}

static void attribute_to_helper(struct hang_search *search, const struct candidate *candidate,
                                enum hang_cause cause, const struct thread *helper, bool is_running)
{
    const struct thread_progress *progress = progress_of(search->progress, helper);
    struct long_wait place = {.python = progress->spin.python, .native = progress->spin.native};

    add_hang(search, candidate, cause, helper, is_running ? &place : &progress->wait);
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

/* A few seconds at a barrier, or in a framework's set-up, are only a wait. */
static bool may_be_starting(const struct hang_search *search, const struct candidate *candidate)
{
    uint64_t length_ns = long_wait_length(&candidate->wait, candidate->period.end_ns);
    bool is_older =
        candidate->thread->was_found && candidate->period.start_ns <= candidate->thread->born_ns;

    return candidate->is_training && !candidate->loop && !candidate->is_fetching && !is_older &&
           !candidate->was_interrupted &&
           max_u64(length_ns, period_length(candidate->period)) < STARTUP_HANG_NS;
}

static enum hang_cause cause_with_no_root(const struct candidate *candidate)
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
    bool is_long = period_length(candidate->period) >= HANG_NS ||
                   is_long_at(search, own, candidate->period.end_ns);
    /* A wait that is begun again and again hides its age, but a helper's may show it. */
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
        add_hang(search, candidate, cause_with_no_root(candidate), candidate->thread, own);
}

static uint64_t last_moment_ns(const struct hang_search *search, const struct thread *thread)
{
    return thread->has_exited ? thread->known_until_ns : search->recording->period.end_ns;
}

/* CUDA waits for the GPU by spinning, and so do some loops that poll. */
static bool examine_spinning(struct hang_search *search, struct candidate candidate)
{
    const struct spin *spin = &progress_of(search->progress, candidate.thread)->spin;

    candidate.is_training = true;
    candidate.was_interrupted = candidate.thread->has_exited;
    candidate.period =
        period_clip(spin->period, (struct period){last_step_end_ns(candidate.loop), UINT64_MAX});
    candidate.wait = (struct long_wait){.python = spin->python, .native = spin->native};
    if (!spin->python || (!candidate.loop && !spin->is_in_cuda) ||
        (candidate.thread->has_exited && !candidate.thread->exit_signal) ||
        spin->period.end_ns + SAMPLE_REACH_NS < last_moment_ns(search, candidate.thread) ||
        period_length(candidate.period) < HANG_NS ||
        period_length(candidate.period) / MANY_STEPS < candidate.longest_step_ns)
        return false;
    add_hang(search, &candidate, spin->is_in_cuda ? HANG_GPU : HANG_CPU, candidate.thread,
             &candidate.wait);
    return true;
}

/* A job that we saw end counts only if a signal had just broken its wait. */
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
    /* A loader's worker is idle whenever its trainer is not asking. */
    candidate->is_training = candidate->loop || (is_in_framework(candidate->wait.python) &&
                                                 !is_in_loader_worker(candidate->wait.python));
    candidate->is_fetching = has_fetch(candidate->wait.python);

    return candidate->wait.seen_ns && candidate->wait.seen_ns >= candidate->period.start_ns &&
           period_length(candidate->period) / 2 >= candidate->longest_step_ns &&
           (thread->has_exited ? candidate->period.end_ns + DYING_NS >= thread->known_until_ns
                               : candidate->period.end_ns + SAMPLE_REACH_NS >= end_ns);
}

/* Whether it lasted until the recording ended, or until a signal ended the job. */
static bool lasted_to_the_end(const struct hang_search *search, const struct thread *thread,
                              const struct idle_time *idle)
{
    uint64_t end_ns = last_moment_ns(search, thread);

    if (!thread->has_exited)
        return idle->period.end_ns + SAMPLE_REACH_NS >= end_ns;
    if (idle->interrupted_ns + SAMPLE_REACH_NS >= idle->period.end_ns)
        return idle->period.end_ns + DYING_NS >= end_ns;
    return thread->exit_signal && idle->period.end_ns + SECOND >= end_ns;
}

/* A loop whose next step is many times overdue has hung, whatever it waits in. */
static void examine_overdue(struct hang_search *search, struct candidate candidate,
                            const struct idle_time *idle)
{
    enum hang_cause cause = hang_cause_of(&idle->wait);

    candidate.is_training = true;
    candidate.was_interrupted = candidate.thread->has_exited;
    candidate.period =
        period_clip(idle->period, (struct period){last_step_end_ns(candidate.loop), UINT64_MAX});
    candidate.wait = idle->wait;
    candidate.is_fetching = has_fetch(idle->wait.python);
    if (search->is_explained[candidate.thread->index] ||
        !lasted_to_the_end(search, candidate.thread, idle) ||
        idle->wait.seen_ns < candidate.period.start_ns ||
        period_length(candidate.period) < HANG_NS ||
        period_length(candidate.period) / MANY_STEPS < candidate.longest_step_ns)
        return;
    /* A server or a notebook that has done its training waits for requests. */
    if (cause == HANG_NOTHING || (is_multiplexing(idle->wait.syscall) && !idle->wait.resource) ||
        (idle->wait.python && !stack_users_frame(idle->wait.python) && cause != HANG_SLEEP))
        return;
    /* Others may be doing the work that it waits for. A sleep waits for nobody. */
    if (cause != HANG_SLEEP && survey_helpers(search, &candidate).busy)
        return;
    if (cause == HANG_SLEEP)
        cause = HANG_POLLING;
    else if (cause >= HANG_THREAD)
        cause = cause_with_no_root(&candidate);
    add_hang(search, &candidate, cause, candidate.thread, &idle->wait);
}

/* A user who names a process, or starts one, expects something of it. On a host, most are idle. */
static bool is_watched(const struct hang_search *search, const struct thread *thread)
{
    const struct start_record *settings = &search->recording->settings;

    return !scope_is_open(settings->scope) &&
           (thread->has_exited ? thread->pid == settings->pid
                               : thread->has_execed || !thread->creator);
}

static void examine_thread(struct hang_search *search, const struct thread *thread,
                           bool wants_training)
{
    struct candidate candidate = {thread};

    find_loop(search->loops, &candidate);
    if ((!candidate.loop && thread->leader != thread) || search->is_explained[thread->index] ||
        (wants_training && examine_spinning(search, candidate)))
        return;
    if (find_wait(search, &candidate) && candidate.is_training == wants_training &&
        (wants_training || is_watched(search, thread)))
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
            last_step_end_ns(loop) > since_ns + HANG_NS / 2)
            return true;
    return false;
}

/* No thread is idle on a file's lock or on a disk. */
static void examine_other_thread(struct hang_search *search, const struct thread *thread)
{
    const struct long_wait *wait = open_wait_of(search->progress, thread);
    struct period recorded = search->recording->period;

    if (!wait || search->is_explained[thread->index] || !is_long_at(search, wait, recorded.end_ns))
        return;
    enum hang_cause cause = hang_cause_of(wait);
    struct candidate candidate = {
        thread,
        .period = period_clip(recorded,
                              (struct period){sub_sat(wait->seen_ns, wait->waited_ns), UINT64_MAX}),
        .wait = *wait,
    };

    if ((cause == HANG_OWNED_LOCK || cause == HANG_STORAGE) &&
        !is_in_a_job_that_steps(search, thread, candidate.period.start_ns))
        add_hang(search, &candidate, cause, thread, wait);
}

/* A collective may be stuck behind other work, and other work behind a collective. */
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

    find_loop(search->loops, &candidate);
    candidate.wait = (struct long_wait){.python = progress->spin.python};
    if (progress->wait.end_ns > progress->spin.period.end_ns)
        candidate.wait = progress->wait;
    return candidate;
}

/* This needs no probes, and tells more than they do of a thread that waits for the GPU. */
static void examine_gpu(struct hang_search *search, const struct gpu_process *process)
{
    const struct unfinished_op *op = oldest_unfinished(process);
    struct candidate candidate = candidate_of_process(search, process->pid);
    bool has_exited_in_order = process->state == GPU_FINISHED && !process->detail;

    if (!op || !candidate.thread || has_exited_in_order)
        return;
    candidate.was_interrupted = process->state == GPU_CUT_SHORT;
    candidate.period = (struct period){
        unfinished_op_start_ns(process, op),
        process->state == GPU_TRACING ? search->recording->period.end_ns : process->status_ns,
    };
    uint64_t length_ns = period_length(candidate.period);
    enum hang_cause cause = op->work == WORK_COLLECTIVE ? HANG_GPU_COLLECTIVE : HANG_GPU_KERNEL;

    if (length_ns < (candidate.loop || candidate.was_interrupted ? HANG_NS : STARTUP_HANG_NS) ||
        (!hang_of_process(search, process->pid) &&
         length_ns / MANY_STEPS < candidate.longest_step_ns))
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

    /* Trainers claim their culprits first, and children before the parents that wait for them. */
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
