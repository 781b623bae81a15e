// SPDX-License-Identifier: BSD-2-Clause
/* Stores each thread's recent intervals and stacks, trims them, and searches them. */
#include "analyze/window/thread_window.h"

#define MAX_ITEMS (12 << 20)        /* ten seconds of a busy 8-GPU host, or a minute if packed */
#define FILLING_ITEMS (1 << 18)     /* above this, the window counts as filling */
#define PACKING_ITEMS (1 << 20)     /* above this, intervals are packed */
#define RECENT_INTERVALS 1024       /* a thread's last intervals, which are never packed */
#define MAX_STRING_BYTES (32 << 20) /* a job may read any number of files */
#define REASONS_SEARCHED 8

void thread_window_deinit(struct thread_window *window)
{
    vector_for_each (past, &window->by_index) {
        if (!*past)
            continue;
        vector_deinit(&(*past)->intervals);
        packed_intervals_deinit(&(*past)->packed);
        vector_deinit(&(*past)->reasons);
        vector_deinit(&(*past)->samples);
        vector_deinit(&(*past)->calls);
        vector_deinit(&(*past)->marks);
        vector_deinit(&(*past)->children);
        vector_deinit(&(*past)->waits);
        vector_deinit(&(*past)->writes);
        vector_deinit(&(*past)->jitted_ns);
        vector_deinit(&(*past)->pool);
        period_set_deinit(&(*past)->gpu_waits);
        free(*past);
    }
    vector_deinit(&window->by_index);
    vector_deinit(&window->with_past);
    string_pool_deinit(&window->strings);
    stack_table_deinit(&window->stacks);
    vector_deinit(&window->loaders);
    id_set_deinit(&window->worker_lines);
}

const struct thread_past *thread_recent_past_of(const struct thread_window *window,
                                                const struct thread *thread)
{
    static const struct thread_past empty;

    if (thread->index < window->by_index.count && window->by_index.items[thread->index])
        return window->by_index.items[thread->index];
    return &empty;
}

const struct thread_past *thread_past_of(const struct thread_window *window,
                                         const struct thread *thread)
{
    if (!thread_recent_past_of(window, thread)->thread)
        return thread_recent_past_of(window, thread);
    struct thread_past *past = window->by_index.items[thread->index];

    past->was_read = true;
    if (past->packed.blocks.count)
        intervals_unpack(&past->packed, &past->intervals);
    return past;
}

static struct thread_past *list_with_past(struct thread_window *window, const struct thread *thread)
{
    while (window->by_index.count <= thread->index)
        vector_push(&window->by_index, NULL);
    struct thread_past **past = &window->by_index.items[thread->index];

    *past = *past ?: allocate(1, sizeof(**past));
    (*past)->thread = thread;
    (*past)->is_listed_with_past = true;
    vector_push(&window->with_past, *past);
    return *past;
}

/* Returns the thread's past for modification, creating it if needed. Counts one more item. */
static inline struct thread_past *ensure_past(struct thread_window *window,
                                              const struct thread *thread)
{
    window->items++;
    return thread_recent_past_of(window, thread)->is_listed_with_past
               ? window->by_index.items[thread->index]
               : list_with_past(window, thread);
}

const char *thread_window_intern(struct thread_window *window, const char *text)
{
    if (window->strings.size_bytes < MAX_STRING_BYTES)
        return intern(&window->strings, text);
    const char *kept = intern_lookup(&window->strings, text);

    if (text && !kept)
        window->dropped_names++;
    return kept;
}

/*
 * Finds the thread that had this id at `time_ns`, or NULL. An exited thread's id may have been
 * reused. Kernel threads are ignored, because they belong to no job.
 */
static const struct thread *find_live_thread(const struct thread_window *window, uint32_t tid,
                                             uint64_t time_ns)
{
    const struct thread *thread = tid ? thread_find(window->threads, tid) : NULL;

    if (!thread || thread->is_kernel_thread)
        return NULL;
    return !thread->has_exited || thread->known_until_ns >= time_ns ? thread : NULL;
}

/* Adds to the thread's totals of waits. When the list is full, replaces the shortest. */
static void add_to_waits(struct thread_past *past, struct wait_sum wait)
{
    struct wait_sum *shortest = past->waits.items;

    vector_for_each (known, &past->waits) {
        if (known->syscall == wait.syscall && known->resource == wait.resource) {
            known->blocked_ns += wait.blocked_ns;
            return;
        }
        if (known->blocked_ns < shortest->blocked_ns)
            shortest = known;
    }
    if (past->waits.count < (size_t)2 * THREAD_WAITS)
        vector_push(&past->waits, wait);
    else if (shortest)
        *shortest = wait;
}

static int compare_longest_first(const void *left, const void *right)
{
    return COMPARE(((const struct wait_sum *)right)->blocked_ns,
                   ((const struct wait_sum *)left)->blocked_ns);
}

size_t longest_waits(const struct thread_past *past, struct wait_sum waits[THREAD_WAITS])
{
    struct wait_sum all[2 * THREAD_WAITS];
    size_t count = min_u64(past->waits.count, THREAD_WAITS);

    if (!count)
        return 0;
    memcpy(all, past->waits.items, past->waits.count * sizeof(*all));
    qsort(all, past->waits.count, sizeof(*all), compare_longest_first);
    memcpy(waits, all, count * sizeof(*all));
    return count;
}

static bool is_same_text(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static const struct cached_wait *classify_wait_cached(struct thread_window *window,
                                                      struct cached_wait *known,
                                                      const struct cycle_record *cycle)
{
    uint32_t flags = cycle->flags & (CYCLE_ON_STREAM | CYCLE_IOWAIT | CYCLE_STOPPED);

    if (known->syscall && flags == known->flags && is_same_text(cycle->syscall, known->syscall) &&
        is_same_text(cycle->resource, known->resource))
        return known;
    known->syscall = thread_window_intern(window, cycle->syscall);
    known->resource = thread_window_intern(window, cycle->resource);
    /*
     * A dropped name is stored as NULL, so spoil the flags: a later wait with no resource must not
     * match this entry.
     */
    known->flags = cycle->resource && !known->resource ? UINT32_MAX : flags;
    known->kind = wait_kind_of(cycle->syscall, cycle->resource, flags & CYCLE_ON_STREAM,
                               flags & CYCLE_IOWAIT);
    if (flags & CYCLE_STOPPED)
        known->kind = WAIT_STOPPED;
    known->is_delivery = (known->kind == WAIT_PIPE || known->kind == WAIT_LOCAL_SOCKET) &&
                         !strstr(known->syscall ?: "", "write");
    return known;
}

/* Sets the interval's reason, reusing a recent identical one if possible. */
static inline void set_reason(struct thread_past *past, struct past_interval *interval,
                              struct wait_reason reason)
{
    size_t i = past->reasons.count, oldest = sub_sat(i, REASONS_SEARCHED);

    for (; i > oldest; i--) {
        const struct wait_reason *known = &past->reasons.items[i - 1];

        if (known->syscall == reason.syscall && known->resource == reason.resource &&
            known->other == reason.other && known->number == reason.number)
            break;
    }
    if (i == oldest) {
        vector_push(&past->reasons, reason);
        i = past->reasons.count;
    }
    interval->has_reason = true;
    interval->reason = past->reasons_forgotten + (uint32_t)(i - 1);
}

static void describe_wait(struct thread_window *window, struct thread_past *past,
                          const struct cycle_record *cycle, struct past_interval *wait)
{
    static const uint8_t woken_by_context[] = {[WAKE_TASK] = WOKEN_BY_THREAD,
                                               [WAKE_SOFTIRQ] = WOKEN_BY_SOFTIRQ,
                                               [WAKE_HARDIRQ] = WOKEN_BY_INTERRUPT};
    const struct cached_wait *known = classify_wait_cached(window, &past->last_wait, cycle);
    uint8_t woken_by = cycle->wake_context < ARRAY_LENGTH(woken_by_context)
                           ? woken_by_context[cycle->wake_context]
                           : 0;
    const struct thread *waker =
        woken_by == WOKEN_BY_THREAD
            ? find_live_thread(window, cycle->waker_tid, wait->period.end_ns)
            : NULL;

    wait->kind = known->kind;
    wait->woken_by = woken_by;
    if (known->kind == WAIT_PEER)
        past->peer_waits++;
    set_reason(past, wait,
               (struct wait_reason){
                   .syscall = known->syscall,
                   .resource = known->resource,
                   .other = waker,
               });
    /* Workers deliver no batches to each other, although the sampler may infer such a wake. */
    if (known->is_delivery && waker && waker->pid != past->thread->pid &&
        !thread_recent_past_of(window, past->thread->leader)->is_loader_worker &&
        !thread_recent_past_of(window, waker->leader)->first_delivery_ns)
        ensure_past(window, waker->leader)->first_delivery_ns = wait->period.end_ns;
}

static inline struct past_interval *append_interval(struct thread_past *past,
                                                    enum thread_state state, uint64_t start_ns,
                                                    uint64_t end_ns)
{
    struct past_interval *added = vector_append(&past->intervals);

    *added = (struct past_interval){.period = {start_ns, end_ns}, .state = state};
    return added;
}

static void add_runnable(struct thread_window *window, struct thread_past *past,
                         const struct cycle_record *cycle, uint64_t start_ns, uint64_t end_ns)
{
    uint64_t unthrottled_ns = start_ns + min_u64(cycle->throttled_ns, end_ns - start_ns);

    if (unthrottled_ns > start_ns) {
        struct past_interval *throttled =
            append_interval(past, STATE_RUNNABLE, start_ns, unthrottled_ns);

        throttled->is_throttled = true;
        set_reason(past, throttled,
                   (struct wait_reason){.resource = thread_window_intern(window, cycle->cgroup),
                                        .number = cycle->quota_millicpus});
    }
    if (unthrottled_ns == end_ns)
        return;
    struct past_interval *rest = append_interval(past, STATE_RUNNABLE, unthrottled_ns, end_ns);

    if (cycle->rival || cycle->rival_pid || cycle->rival_tid)
        set_reason(past, rest,
                   (struct wait_reason){
                       .resource = thread_window_intern(window, cycle->rival),
                       .other = find_live_thread(window, cycle->rival_tid, unthrottled_ns),
                       .number = cycle->rival_pid,
                   });
}

void thread_window_add_interval(struct thread_window *window, const struct thread *thread,
                                const struct interval *interval)
{
    struct thread_past *past = ensure_past(window, thread);
    uint64_t start_ns = interval->period.start_ns, end_ns = interval->period.end_ns;

    /*
     * Merge in the parts that were reported before the interval ended. Only the final report says
     * who woke the thread.
     */
    for (; interval->continues && past->intervals.count; past->intervals.count--) {
        const struct past_interval *last = vector_last(&past->intervals);

        if (last->state != interval->state || last->period.end_ns != start_ns)
            break;
        start_ns = last->period.start_ns;
    }
    if (interval->state == STATE_RUNNABLE) {
        add_runnable(window, past, interval->cycle, start_ns, end_ns);
        return;
    }
    struct past_interval *added = append_interval(past, interval->state, start_ns, end_ns);

    if (interval->state == STATE_BLOCKED) {
        describe_wait(window, past, interval->cycle, added);
        add_to_waits(past, (struct wait_sum){
                               .syscall = past->last_wait.syscall,
                               .resource = past->last_wait.resource,
                               .blocked_ns = period_length(interval->period),
                           });
    }
}

/* Attributes a wait on several descriptors to the peer that the thread uses right afterwards. */
static void name_polled_peer(struct thread_window *window, const struct thread *thread,
                             const struct record *record)
{
    const struct thread_past *past = thread_recent_past_of(window, thread);

    for (size_t i = past->intervals.count; i--;) {
        struct past_interval *wait = &past->intervals.items[i];

        if (wait->period.end_ns + 2 * BRIEF_NS < record->time_ns)
            return;
        if (wait->state != STATE_BLOCKED || wait->kind == WAIT_GIL)
            continue;
        struct wait_reason reason = *wait_reason_of(past, wait);

        if (wait->kind == WAIT_OTHER_THREAD && wait->woken_by == WOKEN_BY_SOFTIRQ &&
            is_multiplexing(reason.syscall)) {
            wait->kind = WAIT_PEER;
            reason.resource = thread_window_intern(window, record->syscall.resource);
            set_reason(ensure_past(window, thread), wait, reason);
            ensure_past(window, thread)->peer_waits++;
        }
        return;
    }
}

void thread_window_add_syscall(struct thread_window *window, const struct thread *thread,
                               const struct record *record)
{
    const struct syscall_record *call = &record->syscall;

    if (is_peer(call->resource)) {
        name_polled_peer(window, thread, record);
    } else if (call->result > 0 && is_write(call->name) && is_path(call->resource)) {
        struct thread_past *past = ensure_past(window, thread);

        vector_push(&past->writes, (struct file_write){
                                       .time_ns = record->time_ns,
                                       .size_bytes = (uint64_t)call->result,
                                   });
    }
}

void thread_window_add_gpu_wait(struct thread_window *window, const struct thread *thread,
                                struct period wait)
{
    struct thread_past *past = ensure_past(window, thread);

    past->gpu_wait_ns += period_set_add(&past->gpu_waits, wait);
}

void thread_window_add_thread(struct thread_window *window, const struct thread *thread)
{
    if (thread->creator && thread->leader == thread) {
        struct thread_past *past = ensure_past(window, thread->creator);

        vector_push(&past->children, thread);
    }
}

bool is_worker_process(const struct thread_window *window, const struct thread *leader)
{
    return !leader->has_execed || thread_recent_past_of(window, leader)->runs_python;
}

/*
 * The sampler has no native stacks. There, a pool's threads are taken to be those that run no
 * Python and keep the name that they inherited, as OpenMP's do.
 */
static bool is_pool_sample(const struct thread_window *window, const struct thread *thread,
                           const struct stack_sample *sample)
{
    if (recording_is_sampled(window->recording))
        return !sample->python && thread != thread->leader && thread->name == thread->leader->name;
    return spinning_pool(sample->native, sample->syscall);
}

/*
 * Records what a stack shows about its process: whether it is a loader's worker, which lines it
 * runs after its first batch, and which of its threads spin in a pool.
 */
static void update_process_info(struct thread_window *window, const struct thread *thread,
                                const struct stack_sample *sample)
{
    const struct thread_past *process = thread_recent_past_of(window, thread->leader);

    if (sample->python && sample->python->is_in_worker && !process->is_loader_worker) {
        ensure_past(window, thread->leader)->is_loader_worker = true;
        vector_push(&window->loaders, thread->leader);
    }
    if (sample->python && process->first_delivery_ns &&
        process->first_delivery_ns < sample->period.start_ns)
        id_set_add(&window->worker_lines, frame_line_id(stack_site(sample->python)));
    if (!thread_recent_past_of(window, thread)->is_in_pool &&
        is_pool_sample(window, thread, sample)) {
        struct thread_past *leader = ensure_past(window, thread->leader);

        ensure_past(window, thread)->is_in_pool = true;
        vector_push(&leader->pool, thread);
    }
}

struct stack_sample thread_window_add_stack(struct thread_window *window,
                                            const struct thread *thread,
                                            const struct record *record)
{
    const struct stack_record *stack = &record->stack;
    struct thread_past *past = ensure_past(window, thread);
    bool has_duration = stack->trigger == TRIGGER_SYSCALL || stack->trigger == TRIGGER_ASLEEP;
    uint64_t duration_ns = has_duration ? stack->duration_ns : 0;
    struct stack_sample sample = {
        .period = {sub_sat(record->time_ns, duration_ns), record->time_ns},
        .python = stack_parse(&window->stacks, stack->python),
        .native = stack_parse(&window->stacks, stack->native),
        .syscall = thread_window_intern(window, stack->syscall),
        .resource = thread_window_intern(window, stack->resource),
        .flags = (uint8_t)stack->flags,
        .generations = (uint8_t)stack->generations,
    };

    past->runs_python |= stack->python != NULL;
    if (stack->trigger == TRIGGER_CPU)
        vector_push(&past->samples, sample);
    else if (stack->trigger == TRIGGER_SYSCALL || stack->trigger == TRIGGER_FAULT)
        vector_push(&past->calls, sample);
    else if (stack->trigger == TRIGGER_BACKWARD || stack->trigger == TRIGGER_ITERATOR)
        vector_push(&past->marks, sample);
    else if (stack->trigger == TRIGGER_JITTED)
        vector_push(&past->jitted_ns, record->time_ns);
    update_process_info(window, thread, &sample);
    return sample;
}

void thread_window_add_awaited_work(struct thread_window *window, const struct thread *thread,
                                    bool is_input, uint64_t time_ns)
{
    if (thread_recent_past_of(window, thread)->thread)
        window->by_index.items[thread->index]->on_path_ns[is_input] += time_ns;
}

void thread_window_keep_from(struct thread_window *window, const struct thread *thread,
                             uint64_t time_ns)
{
    if (thread_recent_past_of(window, thread)->keep_from_ns != time_ns)
        ensure_past(window, thread)->keep_from_ns = time_ns;
}

/* Removes the leading items for which `is_old` is true. Returns how many items are left. */
#define forget_items(items, item, is_old)                                                          \
    ({                                                                                             \
        vector_remove(items, 0, vector_partition(items, item, is_old));                            \
        if (!(items)->count)                                                                       \
            vector_deinit(items);                                                                  \
        (items)->count;                                                                            \
    })

static void forget_unused_reasons(struct thread_past *past)
{
    size_t unused = past->reasons.count;

    vector_for_each (block, &past->packed.blocks)
        if (block->has_reasons)
            unused = min_u64(unused, block->first_reason - past->reasons_forgotten);
    for (size_t i = 0; unused && i < past->intervals.count; i++)
        if (past->intervals.items[i].has_reason)
            unused = min_u64(unused, past->intervals.items[i].reason - past->reasons_forgotten);
    vector_remove(&past->reasons, 0, unused);
    past->reasons_forgotten += (uint32_t)unused;
    if (!past->reasons.count)
        vector_deinit(&past->reasons);
}

/* Whether the thread is in a Python process, or in a helper that a Python process started. */
static bool is_python_related(const struct thread_window *window, const struct thread *thread)
{
    const struct thread *creator = thread->leader->creator;

    return thread_recent_past_of(window, thread->leader)->runs_python ||
           (creator && thread_recent_past_of(window, creator->leader)->runs_python);
}

/*
 * Forgets the past of Python-related threads before `python_ns`, and of the other threads before
 * `others_ns`.
 */
static void forget_before(struct thread_window *window, uint64_t python_ns, uint64_t others_ns,
                          bool honours_keep_from)
{
    size_t kept = 0;

    window->items = 0;
    vector_for_each (listed, &window->with_past) {
        struct thread_past *past = *listed;
        uint64_t time_ns = is_python_related(window, past->thread) ? python_ns : others_ns;

        if (past->keep_from_ns && honours_keep_from)
            time_ns = min_u64(time_ns, past->keep_from_ns);
        size_t items = forget_items(&past->jitted_ns, old, *old <= time_ns) +
                       forget_items(&past->writes, old, old->time_ns <= time_ns) +
                       forget_items(&past->gpu_waits.periods, old, old->end_ns <= time_ns) +
                       forget_items(&past->intervals, old, old->period.end_ns <= time_ns) +
                       forget_items(&past->samples, old, old->period.end_ns <= time_ns) +
                       forget_items(&past->calls, old, old->period.end_ns <= time_ns) +
                       forget_items(&past->marks, old, old->period.end_ns <= time_ns) +
                       forget_items(&past->children, old, (*old)->born_ns <= time_ns);

        size_t packed_bytes = packed_intervals_forget_before(&past->packed, time_ns);

        /* The cap is on memory, so count packed intervals by their size. */
        items += packed_bytes / sizeof(struct past_interval);
        forget_unused_reasons(past);
        window->items += items;
        past->is_listed_with_past = items > 0;
        if (items)
            window->with_past.items[kept++] = past;
    }
    window->with_past.count = kept;
}

void thread_window_pack(struct thread_window *window)
{
    vector_for_each (listed, &window->with_past) {
        struct thread_past *past = *listed;
        size_t older = sub_sat(past->intervals.count, RECENT_INTERVALS);

        if (window->items > PACKING_ITEMS && !past->was_read && older >= RECENT_INTERVALS)
            intervals_pack(&past->intervals, older, past->reasons_forgotten, &past->packed);
        past->was_read = false;
    }
}

bool thread_window_is_filling(const struct thread_window *window)
{
    return window->items > FILLING_ITEMS;
}

bool thread_window_is_full(const struct thread_window *window)
{
    return window->items > MAX_ITEMS;
}

/* The time that is this many eighths of the way through the period, or UINT64_MAX past its end. */
static uint64_t eighths_into(struct period period, uint64_t eighths)
{
    return eighths > 8 ? UINT64_MAX : period.start_ns + period_length(period) / 8 * eighths;
}

void thread_window_forget_before(struct thread_window *window, uint64_t time_ns, uint64_t walked_ns)
{
    struct period stored = {UINT64_MAX, 0};

    forget_before(window, time_ns, time_ns, true);
    size_t needed = window->items;

    if (window->items <= (size_t)MAX_ITEMS / 4 * 3)
        return;
    vector_for_each (past, &window->with_past) {
        if (!(*past)->intervals.count)
            continue;
        stored.start_ns = min_u64(stored.start_ns, (*past)->intervals.items[0].period.end_ns);
        if ((*past)->packed.blocks.count)
            stored.start_ns =
                min_u64(stored.start_ns, (*past)->packed.blocks.items[0].period.start_ns);
        stored.end_ns = max_u64(stored.end_ns, vector_last(&(*past)->intervals)->period.end_ns);
    }
    /*
     * Drop more until the window fits. First drop the past of programs unrelated to Python, an
     * eighth at a time. Then drop everything before `walked_ns`, and finally every thread's past,
     * again an eighth at a time.
     */
    for (uint64_t eighths = 1; window->items > (size_t)MAX_ITEMS / 4 * 3; eighths++) {
        if (eighths < 8)
            forget_before(window, time_ns, eighths_into(stored, eighths), true);
        else if (eighths == 8)
            forget_before(window, walked_ns, walked_ns, false);
        else
            forget_before(window, eighths_into(stored, eighths - 8),
                          eighths_into(stored, max_u64(eighths - 8, 7)), false);
    }
    window->dropped_items += needed - window->items;
}

static size_t calls_ended_before(const struct thread_past *past, uint64_t time_ns)
{
    return vector_partition(&past->calls, call, call->period.end_ns < time_ns);
}

const struct stack_sample *sample_of_wait(const struct thread_past *past,
                                          const struct past_interval *wait)
{
    size_t next = calls_ended_before(past, wait->period.end_ns);

    if (next < past->calls.count &&
        past->calls.items[next].period.start_ns <= wait->period.start_ns)
        return &past->calls.items[next];
    return NULL;
}

static const struct stack_sample *nearer(const struct stack_sample *best,
                                         const struct stack_sample *other, uint64_t time_ns)
{
    uint64_t best_ns = best ? sample_distance_ns(best, time_ns) : SAMPLE_REACH_NS;

    return sample_distance_ns(other, time_ns) < best_ns ? other : best;
}

const struct stack_sample *sample_of_similar_wait(const struct thread_past *past,
                                                  const struct past_interval *wait)
{
    size_t next = calls_ended_before(past, wait->period.end_ns);
    size_t end = min_u64(next + SAMPLES_SEARCHED / 2, past->calls.count);
    const struct wait_reason *reason = wait_reason_of(past, wait);
    const struct stack_sample *same = NULL, *similar = NULL;

    for (size_t i = sub_sat(next, SAMPLES_SEARCHED / 2); i < end; i++) {
        const struct stack_sample *call = &past->calls.items[i];

        if (call->syscall != reason->syscall)
            continue;
        if (call->resource == reason->resource && reason->resource)
            same = nearer(same, call, wait->period.end_ns);
        else if (!reason->resource ||
                 wait_kind_of(call->syscall, call->resource, call->flags & STACK_ON_STREAM,
                              false) == wait->kind)
            similar = nearer(similar, call, wait->period.end_ns);
    }
    return same ?: similar;
}

const struct stack_sample *cpu_sample_near(const struct thread_past *past, uint64_t time_ns)
{
    size_t next = vector_partition(&past->samples, other, other->period.end_ns < time_ns);
    const struct stack_sample *best = NULL;

    for (size_t i = sub_sat(next, 1); i <= next && i < past->samples.count; i++)
        best = nearer(best, &past->samples.items[i], time_ns);
    return best;
}

const struct stack_sample *sample_near(const struct thread_past *past, uint64_t time_ns)
{
    size_t call = calls_ended_before(past, time_ns);
    size_t begun = intervals_begun_by(past, time_ns);

    if (call < past->calls.count && past->calls.items[call].period.start_ns <= time_ns)
        return &past->calls.items[call];
    if (begun && past->intervals.items[begun - 1].state == STATE_BLOCKED &&
        past->intervals.items[begun - 1].kind != WAIT_GIL)
        return sample_of_similar_wait(past, &past->intervals.items[begun - 1]);
    return cpu_sample_near(past, time_ns);
}
