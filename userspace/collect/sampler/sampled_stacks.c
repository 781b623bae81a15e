// SPDX-License-Identifier: BSD-2-Clause
/* Matches threads to Python's thread states, and turns their frames into stack records. */
#include "collect/sampler/sampled_stacks.h"

#include "base/files.h"
#include "base/text.h"
#include "collect/proc/lock_holders.h"
#include "collect/sampler/wait_reasons.h"

#define MAX_PYTHON_THREADS 4096
#define NEWEST_STATES 4 /* stop listing thread states after this many that were already known */
#define READ_ALL_PERIOD_NS (500 * MILLISECOND)
#define LOCKS_PERIOD_NS (500 * MILLISECOND)
#define WALK_TRIES 2
#define PTHREAD_BYTES 768
#define MAX_UNASSIGNED_NS (20 * MILLISECOND) /* /proc gives system time in steps of 10 ms */
#define KERNEL_WORK_DECAY 0.75
/* With more system time than this for each fault, the kernel was doing other work. */
#define MAX_NS_PER_FAULT 20000
#define MAX_NS_PER_BYTE 10 /* to fill the page cache, even on a slow machine */

/* Where a thread's id is in its struct pthread: in glibc and in musl, on x86-64 and on arm64. */
static const uint16_t tid_offsets[] = {720, 208, 48, 32};

/* The standard library's modules in which a thread waits for another thread or process. */
static const char *const waiting_modules[] = {
    "threading.py",     "queue.py",    "selectors.py", "subprocess.py",
    "multiprocessing/", "concurrent/", NULL,
};
static const char *const socket_modules[] = {"socket.py", "ssl.py", NULL};

static struct python_memory memory_of(struct sampled_stacks *stacks,
                                      const struct sampled_process *process,
                                      const struct python_reader *reader)
{
    return (struct python_memory){
        .python = python_reader_process(reader),
        .pid = (pid_t)process->key,
        .fd = process->memory_fd,
        .cache = &stacks->cache,
    };
}

static struct sampled_thread *thread_with_id(const struct sampled_process *process, uint32_t id)
{
    struct sampled_thread *thread = hash_find(process->job->threads, id);

    if (!process->is_nested)
        return thread && thread->process == process ? thread : NULL;
    vector_for_each (each, &process->threads)
        if ((*each)->inner_tid == id)
            return *each;
    return NULL;
}

static struct sampled_thread *thread_of_pthread(const struct sampled_process *process,
                                                uint64_t pthread)
{
    uint32_t words[PTHREAD_BYTES / sizeof(uint32_t)] = {0};
    struct sampled_thread *thread = NULL;

    if (pread(process->memory_fd, words, sizeof(words), (off_t)pthread) <= 0)
        return NULL;
    for (size_t i = 0; !thread && i < ARRAY_LENGTH(tid_offsets); i++)
        thread = thread_with_id(process, words[tid_offsets[i] / sizeof(uint32_t)]);
    return thread;
}

static struct sampled_thread *thread_with_state(const struct sampled_process *process,
                                                struct python_thread wanted)
{
    vector_for_each (thread, &process->threads)
        if ((*thread)->python_state == wanted.state && (*thread)->python_id == wanted.id &&
            !(*thread)->has_exited)
            return *thread;
    return NULL;
}

/*
 * New states are first in Python's list, so usually the rest need not be read again. A thread
 * that is known to run Python is looked for in the whole list now and then, until it is found.
 */
static void match_python_threads(const struct sampled_thread *wanted,
                                 const struct python_memory *memory)
{
    struct sampled_process *process = wanted->process;
    uint64_t sweep_ns = process->job->sweep_ns;
    bool reads_all = (is_main_thread(wanted) || wanted->python_id) &&
                     process->python_read_all_ns + READ_ALL_PERIOD_NS < sweep_ns;
    size_t known = 0;

    if (process->python_listed_ns == sweep_ns && !reads_all)
        return;
    process->python_listed_ns = sweep_ns;
    if (reads_all)
        process->python_read_all_ns = sweep_ns;
    uint64_t state = python_first_thread(memory);

    for (size_t i = 0; state && i < MAX_PYTHON_THREADS && (reads_all || known < NEWEST_STATES);
         i++) {
        struct python_thread each = python_thread_read(memory, &state);

        if (thread_with_state(process, each)) {
            known++;
            continue;
        }
        struct sampled_thread *thread = thread_of_pthread(process, each.id);

        /* Until a new thread runs, its state has the id of the thread that created it. */
        if (thread && !thread->python_state) {
            thread->python_state = each.state;
            thread->python_id = each.id;
        }
    }
}

static bool are_frames_valid(struct sampled_stacks *stacks, struct python_reader *reader, pid_t pid,
                             size_t depth)
{
    python_reader_trim(reader);
    for (size_t i = 0; i < depth; i++) {
        struct python_location location = python_reader_locate(reader, pid, &stacks->frames[i]);

        if (!location.function && !location.is_trampoline)
            return false;
    }
    return true;
}

/* Stores the thread's frames, and returns how many there are. */
static size_t walk_python(struct sampled_stacks *stacks, struct sampled_thread *thread,
                          struct python_reader *reader)
{
    struct python_memory memory = memory_of(stacks, thread->process, reader);
    size_t depth = 0;

    for (int i = 0; i < WALK_TRIES; i++) {
        if (!thread->python_state)
            match_python_threads(thread, &memory);
        if (!thread->python_state)
            return 0;
        enum python_walk_result result = python_thread_sample(
            &memory, (struct python_thread){.id = thread->python_id, .state = thread->python_state},
            PROBE_PYTHON_DEPTH, stacks->frames, &depth);

        if (result == PYTHON_WALK_WHOLE && depth &&
            are_frames_valid(stacks, reader, memory.pid, depth))
            return depth;
        /* A thread that Python did not create gets a new state for each call into Python. */
        if (result == PYTHON_WALK_NO_THREAD || (!depth && !is_main_thread(thread)))
            thread->python_state = 0;
    }
    return 0;
}

/* Returns a record with the thread's Python stack, which is valid until the next call. */
static struct stack_record take_python_stack(struct sampled_stacks *stacks,
                                             struct sampled_thread *thread,
                                             enum stack_trigger trigger, bool copies_native)
{
    struct python_reader *reader = sampled_process_python(thread->process);
    struct stack_record record = {.tid = thread->key, .trigger = trigger};
    struct stack_event event = {
        .header = {.time_ns = thread->read_ns, .tid = thread->key},
        .pid = thread->process->key,
        .trigger = trigger,
    };

    event.python.depth = reader ? (uint32_t)walk_python(stacks, thread, reader) : 0;
    event.python.is_cut = event.python.depth == PROBE_PYTHON_DEPTH;
    if (event.python.depth)
        name_user_stacks(&stacks->names, &event, stacks->frames, NULL, &record);
    else if (copies_native)
        name_user_stacks(&stacks->names, &event, stacks->frames, &stacks->copy, &record);
    if (record.python)
        thread->is_importing = stacks->names.is_importing;
    return record;
}

/*
 * Nothing shows whether a running thread is in the kernel. But its total of system time shows how
 * many of its samples should be, and its counts of faults and of disk traffic show why.
 */
static void describe_kernel_work(struct sampled_thread *thread, struct stack_record *record,
                                 char **file)
{
    const struct task_stat *stat = sampled_thread_stat(thread);
    struct kernel_work *work = &thread->kernel;
    char io[512];

    if (!stat)
        return;
    uint64_t system_ns = sub_sat(stat->system_ns, work->system_ns);
    int64_t sample_ns = (int64_t)min_u64(record->duration_ns, MAX_UNASSIGNED_NS);

    /* A sample that stands for a long time stands for the same share of its system time. */
    work->unassigned_ns +=
        (int64_t)((double)system_ns * (double)sample_ns / (double)max_u64(record->duration_ns, 1));
    work->unassigned_ns = work->unassigned_ns > (int64_t)MAX_UNASSIGNED_NS
                              ? (int64_t)MAX_UNASSIGNED_NS
                              : work->unassigned_ns;
    work->recent_system_ns = work->recent_system_ns * KERNEL_WORK_DECAY + (double)system_ns;
    work->recent_faults =
        work->recent_faults * KERNEL_WORK_DECAY + (double)sub_sat(stat->minor_faults, work->faults);
    work->system_ns = stat->system_ns;
    work->faults = stat->minor_faults;
    if (work->unassigned_ns <= sample_ns / 2)
        return;
    work->unassigned_ns -= sample_ns;
    task_read(&thread->files, TASK_IO, sizeof(io), io);
    uint64_t dirtied_bytes = labelled_number(io, "\nwrite_bytes:");

    if (sub_sat(dirtied_bytes, work->dirtied_bytes) * MAX_NS_PER_BYTE >= (uint64_t)sample_ns)
        *file = file_being_written(thread->process);
    uint64_t read_bytes = labelled_number(io, "\nread_bytes:");
    bool has_read_disk =
        sub_sat(read_bytes, work->read_bytes) * MAX_NS_PER_BYTE >= (uint64_t)sample_ns;

    work->dirtied_bytes = dirtied_bytes;
    work->read_bytes = read_bytes;
    if (*file) {
        record->syscall = "write";
        record->resource = *file;
    } else if (has_read_disk) {
        record->syscall = "read";
    } else if (work->recent_faults * MAX_NS_PER_FAULT >= work->recent_system_ns) {
        record->flags |= STACK_IN_FAULT;
    }
}

void take_cpu_sample(struct sampled_stacks *stacks, struct sampled_thread *thread)
{
    struct record record = {
        .kind = RECORD_STACK,
        .time_ns = thread->read_ns,
        .stack = take_python_stack(stacks, thread, TRIGGER_CPU, false),
    };
    AUTO_FREE char *file = NULL;

    /* A Python thread's next whole stack will stand for this time too. */
    if (!record.stack.python && thread->python_state)
        return;
    record.stack.duration_ns = sub_sat(thread->counters.run_ns, thread->stack_run_ns);
    thread->stack_run_ns = thread->counters.run_ns;
    if (record.stack.python) {
        struct python_memory memory =
            memory_of(stacks, thread->process, sampled_process_python(thread->process));

        if (python_is_collecting(&memory, thread->python_state, &record.stack.generations))
            record.stack.flags |= STACK_COLLECTING;
    }
    if (thread->process->job->has_schedstat && record.stack.duration_ns)
        describe_kernel_work(thread, &record.stack, &file);
    capture_add(thread->process->job->writer, &record);
}

/* Whether the innermost frame is in one of these modules of the standard library. */
static bool is_in_module(const char *python, const char *const *modules)
{
    const char *file = strstr(python, " (" LIBRARY_PREFIX);

    if (!file || file > strchrnul(python, ';'))
        return false;
    for (; *modules; modules++)
        if (starts_with(file + strlen(" (" LIBRARY_PREFIX), *modules))
            return true;
    return false;
}

/* With no syscall to go by, only the innermost frame shows what can end a wait. */
static void describe_wait_by_stack(struct sampled_stacks *stacks, struct sampled_thread *thread)
{
    struct sampled_process *process = thread->process;
    struct sampled_wait *wait = &thread->wait;

    if (!is_in_module(wait->python, waiting_modules))
        wait->ender = ENDED_OUTSIDE;
    if (!is_in_module(wait->python, socket_modules))
        return;
    if (budget_allows(&stacks->holder_budget, thread->read_ns)) {
        uint64_t began_ns = budget_clock_ns();

        list_channels(process);
        free(thread->last_peer);
        thread->last_peer =
            only_tcp_peer(process->key, process->channels.items, process->channels.count);
        budget_charge(&stacks->holder_budget, began_ns);
    }
    wait->has_peer = true;
    replace_string(&wait->resource, thread->last_peer ?: RESOURCE_PREFIX_SOCKET "unknown]");
}

void take_wait_stack(struct sampled_stacks *stacks, struct sampled_thread *thread)
{
    struct stack_record record = take_python_stack(stacks, thread, TRIGGER_SYSCALL, false);
    struct sampled_wait *wait = &thread->wait;

    wait->has_stack = true;
    wait->python = copy_string(record.python);
    wait->lap = record.lap;
    if (is_listed(" " SYSCALL_NAME_UNKNOWN " ", wait->syscall) && wait->python)
        describe_wait_by_stack(stacks, thread);
}

static const struct sampled_thread *gil_holder(struct sampled_stacks *stacks,
                                               struct sampled_process *process)
{
    const struct python_reader *reader = sampled_process_python(process);

    if (!reader)
        return NULL;
    struct python_memory memory = memory_of(stacks, process, reader);
    uint64_t state = python_last_gil_holder(&memory);
    struct python_thread holder = python_thread_read(&memory, &state);

    return thread_with_state(process, holder) ?: thread_of_pthread(process, holder.id);
}

static bool waits_for_gil(const struct sampled_wait *wait)
{
    return wait->resource && strcmp(wait->resource, RESOURCE_NAME_GIL) == 0;
}

static uint32_t holder_of_lock(const struct sampled_thread *thread)
{
    const struct sampled_wait *wait = &thread->wait;

    if (wait->resource && starts_with(wait->resource, RESOURCE_PREFIX_MUTEX))
        return holder_of_mutex(thread->process->key, wait->first_argument);
    if (is_for_file_lock(wait))
        return holder_of_file_lock(thread->process->key, (uint32_t)wait->inode);
    return 0;
}

void find_gil_holder(struct sampled_stacks *stacks, struct sampled_thread *thread)
{
    if (!waits_for_gil(&thread->wait))
        return;
    const struct sampled_thread *holder = gil_holder(stacks, thread->process);

    thread->wait.waker_tid = holder && holder != thread ? holder->key : 0;
}

static struct known_holder *known_holder_of(struct sampled_stacks *stacks, uint64_t inode)
{
    struct known_holder *known = &stacks->holders[inode % ARRAY_LENGTH(stacks->holders)];

    if (known->inode != inode)
        *known = (struct known_holder){.inode = inode};
    return known;
}

void note_lock_acquired(struct sampled_stacks *stacks, const struct sampled_thread *thread,
                        uint64_t inode)
{
    *known_holder_of(stacks, inode) =
        (struct known_holder){.inode = inode, .tid = thread->key, .seen_ns = thread->read_ns};
}

void assign_lock_holder(struct sampled_stacks *stacks, struct sampled_thread *thread)
{
    uint32_t holder_tid = known_holder_of(stacks, thread->wait.inode)->tid;

    thread->wait.waker_tid = holder_tid == thread->key ? 0 : holder_tid;
}

/* Reading /proc/locks holds up the sampler, and all locking on the host, for some milliseconds. */
void look_up_lock_holder(struct sampled_stacks *stacks, const struct sampled_thread *thread)
{
    struct known_holder *known = known_holder_of(stacks, thread->wait.inode);

    if (thread->read_ns < stacks->locks_read_ns + LOCKS_PERIOD_NS ||
        (known->tid != thread->key && thread->read_ns < known->seen_ns + LOCKS_PERIOD_NS))
        return;
    stacks->locks_read_ns = known->seen_ns = thread->read_ns;
    known->tid = acquirer_of_file_lock(thread->process->key, (uint32_t)thread->wait.inode);
}

static bool copy_native_stack(const struct sampled_thread *thread, struct stack_copy *copy)
{
    const struct sampled_wait *wait = &thread->wait;
    ssize_t size = pread(thread->process->memory_fd, copy->bytes, PROBE_COPY_BYTES,
                         (off_t)wait->stack_pointer);

    copy->registers =
        (struct user_registers){.pc = wait->program_counter, .sp = wait->stack_pointer};
    copy->size_bytes = size > 0 ? (uint64_t)size : 0;
    return size > 0;
}

void write_unfinished_wait(struct sampled_stacks *stacks, struct sampled_thread *thread)
{
    struct sampled_process *process = thread->process;
    struct sampled_wait *wait = &thread->wait;
    uint64_t began_ns = budget_clock_ns();
    bool may_search =
        is_main_thread(thread) || budget_allows(&stacks->holder_budget, monotonic_ns());
    uint32_t holder_tid = may_search ? holder_of_lock(thread) : 0;
    bool is_worth_unwinding = !thread->python_state && (holder_tid || is_main_thread(thread));
    struct process_status holder;

    if (may_search && wait->channel_count && is_listed(" write writev ", wait->syscall))
        holder_tid = reader_of_pipe(process->key, (uint32_t)wait->first_argument);
    if (holder_tid)
        budget_charge(&stacks->holder_budget, began_ns);
    if (is_worth_unwinding)
        address_spaces_refresh(&process->job->spaces, process->key);
    struct record record = {
        .kind = RECORD_STACK,
        .time_ns = thread->cycles.blocked_seen_ns,
        .stack = take_python_stack(stacks, thread, TRIGGER_ASLEEP,
                                   is_worth_unwinding && copy_native_stack(thread, &stacks->copy)),
    };
    const struct task_stat *stat = is_main_thread(thread) ? sampled_thread_stat(thread) : NULL;
    struct stack_record *stack = &record.stack;

    stack->duration_ns = sub_sat(record.time_ns, thread->cycles.placed_ns);
    stack->syscall = wait->syscall;
    stack->resource = wait->resource;
    stack->flags |= wait->is_on_stream ? STACK_ON_STREAM : 0;
    stack->flags |= wait->is_io ? STACK_IOWAIT : 0;
    if (wait->is_stopped || (stat && stat->state == 'T'))
        stack->flags |= STACK_STOPPED;
    if (stack->python && gil_holder(stacks, process) == thread)
        stack->flags |= STACK_HAD_GIL_LAST;
    if (holder_tid && process_read_status(holder_tid, &holder)) {
        stack->holder_tid = holder_tid;
        stack->holder = holder.name;
    }
    wait->is_reported = true;
    capture_add(process->job->writer, &record);
}
