// SPDX-License-Identifier: BSD-2-Clause
/* Polls /proc/PID/status, and without probes also searches for the job's new children. */
#include "collect/sources/memory_source.h"

#include <sys/resource.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/hash.h"
#include "collect/ipc/broker_client.h"
#include "collect/sources/memory_log.h"

/*
 * The longest pause between polls, if polling is the only source of each step's memory. A pause
 * half as long would cost over 1% of a CPU, mostly in wake-ups.
 */
#define STEP_PAUSE_MS 20
#define MAX_FOLLOWED_THREADS 4096 /* the job controls how many threads make marks */
/* Use an eighth of the descriptor limit, leaving the rest for agents. */
#define DESCRIPTOR_DIVISOR 8

/*
 * After work whose cost grows with the number of processes, wait this many times its CPU time. It
 * then takes a thousandth of a CPU.
 */
#define WORK_DELAY_FACTOR 1000
#define MIN_DELAY_NS (100 * MILLISECOND)
#define MAX_DELAY_NS SECOND
#define MAX_FOLLOWED_DELAY_NS (60 * MILLISECOND)

struct polled_process {
    uint32_t key;     /* pid */
    int status_fd;    /* still refers to this process if its pid is reused */
    bool is_followed; /* see memory_source_follow */
    char name[64];    /* as last recorded */
    UT_hash_handle hh;
};

struct followed_thread {
    uint32_t key; /* tid */
    UT_hash_handle hh;
};

struct memory_source {
    uid_t owner;
    bool has_probes;
    bool should_poll;
    bool has_overflowed; /* max_processes has been reached */
    struct memory_log log;
    struct polled_process *processes;
    size_t max_processes;
    size_t followed_processes;
    struct followed_thread *threads;
    struct id_list known;       /* the host's processes at the last search, sorted */
    uint64_t search_due_ns;     /* when to search for new children next */
    uint64_t followed_due_ns;   /* when the followed processes are next read */
    uint64_t unfollowed_due_ns; /* likewise, the others */
};

/* Starts polling the process. Returns its entry, or NULL if it cannot be polled. */
static struct polled_process *start_polling(struct memory_source *source, uint32_t pid)
{
    struct polled_process *process = hash_find(source->processes, pid);

    if (process || !pid || pid == (uint32_t)getpid())
        return process;
    if (HASH_COUNT(source->processes) >= source->max_processes) {
        if (!source->has_overflowed)
            capture_notice(source->log.writer,
                           "Memory is missing for some processes: over %zu ran at once (raise "
                           "\"ulimit -Hn\").",
                           source->max_processes);
        source->has_overflowed = true;
        return NULL;
    }
    AUTO_CLOSE int fd = process_open((struct process_file){.kind = PROC_STATUS, .pid = pid});
    struct stat file;

    /*
     * Check the owner: an agent may name any thread, and the collector may be able to read
     * processes that its client cannot.
     */
    if (fd < 0 || fstat(fd, &file) < 0 ||
        (source->owner && source->owner != geteuid() && file.st_uid != source->owner))
        return NULL;
    process = hash_ensure(source->processes, pid);
    process->status_fd = take_fd(&fd);
    return process;
}

static void polled_process_destroy(struct polled_process *process)
{
    close(process->status_fd);
    free(process);
}

struct memory_source *memory_source_create(const struct memory_settings *settings,
                                           struct capture_writer *writer)
{
    struct memory_source *source = allocate(1, sizeof(*source));
    struct rlimit limit = {0};

    getrlimit(RLIMIT_NOFILE, &limit);
    source->max_processes = limit.rlim_cur / DESCRIPTOR_DIVISOR;
    source->owner = settings->owner;
    source->has_probes = settings->has_probes;
    source->should_poll =
        settings->has_probes ? settings->level == LEVEL_LIGHT : procfs_matches_pid_namespace();
    source->log.writer = writer;
    for (size_t i = 0; source->should_poll && !source->has_probes && i < settings->scope->pid_count;
         i++)
        start_polling(source, settings->scope->pids[i]);
    return source;
}

void memory_source_destroy(struct memory_source *source)
{
    hash_destroy(source->processes, polled_process_destroy);
    hash_destroy(source->threads, free);
    id_list_deinit(&source->known);
    memory_log_deinit(&source->log);
    free(source);
}

void memory_source_follow(struct memory_source *source, uint32_t tid)
{
    const struct followed_thread *known = hash_find(source->threads, tid);

    if (known || !source->should_poll || HASH_COUNT(source->threads) == MAX_FOLLOWED_THREADS)
        return;
    hash_ensure(source->threads, tid);
    struct polled_process *process = start_polling(source, process_of_thread(tid));

    if (process && !process->is_followed) {
        process->is_followed = true;
        source->followed_processes++;
    }
}

void memory_source_list_processes(const struct memory_source *source, struct id_list *pids)
{
    hash_for_each (process, source->processes)
        vector_push(&pids->ids, process->key);
}

int memory_source_limit_pause(const struct memory_source *source, int pause_ms)
{
    bool polls_for_steps = !source->has_probes && source->followed_processes;

    return polls_for_steps && pause_ms > STEP_PAUSE_MS ? STEP_PAUSE_MS : pause_ms;
}

/* The kernel escapes newlines in a process's name, so a name cannot fake a line. */
static uint64_t number_after(const char *status, const char *label)
{
    const char *line = strstr(status, label);

    return line ? strtoull(line + strlen(label), NULL, 10) : 0;
}

/*
 * Returns false if the process has exited or is a zombie. Reading statm instead of status would be
 * faster, but statm lacks the peak.
 */
static bool read_process(struct memory_source *source, struct polled_process *process)
{
    char status[8192], name[sizeof(process->name)] = "";
    ssize_t size = pread(process->status_fd, status, sizeof(status) - 1, 0);

    status[size > 0 ? size : 0] = '\0';
    struct memory_record reading = {
        .pid = process->key,
        .resident_bytes = number_after(status, "\nVmRSS:") << 10,
        .peak_bytes = number_after(status, "\nVmHWM:") << 10,
    };

    if (!source->has_probes && sscanf(status, "Name:\t%63[^\n]", name) == 1 &&
        strcmp(name, process->name) != 0) {
        reading.name = memcpy(process->name, name, sizeof(name));
        reading.parent_pid = (uint32_t)number_after(status, "\nPPid:");
    }
    memory_log_add(&source->log, monotonic_ns(), &reading,
                   process->is_followed ? KEEP_REPEATS : DROP_REPEATS);
    return strstr(status, "\nVmRSS:") != NULL;
}

/* Reads either the followed processes or the others, and stops polling those that have exited. */
static void read_processes(struct memory_source *source, bool followed)
{
    hash_for_each (process, source->processes) {
        if (process->is_followed != followed || read_process(source, process))
            continue;
        if (!source->has_probes)
            memory_log_end(&source->log, monotonic_ns(), process->key);
        if (process->is_followed)
            source->followed_processes--;
        HASH_DEL(source->processes, process);
        polled_process_destroy(process);
    }
}

static int compare_ids(const void *left, const void *right)
{
    return COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

static bool contains_pid(const struct id_list *sorted, uint32_t pid)
{
    size_t index = vector_partition(&sorted->ids, id, *id < pid);

    return index < sorted->ids.count && sorted->ids.items[index] == pid;
}

/*
 * Starts polling the new children of polled processes. Only a new process's parent is looked up, so
 * that on a host with many processes a search costs little more than one listing.
 */
static void search_for_children(struct memory_source *source)
{
    AUTO_IDS struct id_list all = {0};
    AUTO_IDS struct id_list new_pids = {0};
    AUTO_IDS struct id_list parents = {0};
    struct process_status status;

    list_processes(&all);
    vector_sort(&all.ids, compare_ids);
    vector_for_each (pid, &all.ids) {
        if (!contains_pid(&source->known, *pid) && process_read_status(*pid, &status)) {
            vector_push(&new_pids.ids, *pid);
            vector_push(&parents.ids, status.parent_pid);
        }
    }
    /*
     * Repeat until nothing is added: pids wrap around, so a child may be listed before its parent.
     */
    for (unsigned before = 0; before != HASH_COUNT(source->processes);) {
        before = HASH_COUNT(source->processes);
        for (size_t i = 0; i < parents.ids.count; i++) {
            const struct polled_process *parent =
                hash_find(source->processes, parents.ids.items[i]);

            if (parent)
                start_polling(source, new_pids.ids.items[i]);
        }
    }
    id_list_deinit(&source->known);
    source->known = all;
    all = (struct id_list){0};
}

static void read_followed(struct memory_source *source)
{
    read_processes(source, true);
}

static void read_unfollowed(struct memory_source *source)
{
    read_processes(source, false);
}

/* Runs `work`, and returns the time at which it is next due. */
static uint64_t run_and_schedule(struct memory_source *source, void (*work)(struct memory_source *),
                                 uint64_t min_delay_ns)
{
    uint64_t began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

    work(source);
    uint64_t delay_ns = (clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns) * WORK_DELAY_FACTOR;

    return monotonic_ns() + min_u64(max_u64(delay_ns, min_delay_ns), MAX_DELAY_NS);
}

void memory_source_poll(struct memory_source *source, bool is_last)
{
    if (!source->processes)
        return;
    uint64_t now_ns = is_last ? UINT64_MAX : monotonic_ns();

    if (source->has_probes) {
        read_followed(source);
        return;
    }
    if (now_ns >= source->followed_due_ns)
        source->followed_due_ns = min_u64(run_and_schedule(source, read_followed, 0),
                                          monotonic_ns() + MAX_FOLLOWED_DELAY_NS);
    if (now_ns >= source->search_due_ns)
        source->search_due_ns = run_and_schedule(source, search_for_children, MIN_DELAY_NS);
    if (now_ns >= source->unfollowed_due_ns)
        source->unfollowed_due_ns = run_and_schedule(source, read_unfollowed, MIN_DELAY_NS);
}
