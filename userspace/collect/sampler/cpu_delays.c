// SPDX-License-Identifier: BSD-2-Clause
/*
 * A quota shows in its cgroup's cpu.stat. Otherwise the preemptor is taken to be the thread that
 * ran most on the same CPU, in the job or outside it.
 */
#include "collect/sampler/cpu_delays.h"

#include <fcntl.h>
#include <sched.h>

#include "collect/proc/cgroup_limits.h"

#define MIN_EXPLAINED_NS (300 * MICROSECOND) /* waking up takes a moment even on an idle CPU */
#define QUOTA_CHECK_NS SECOND
#define MIN_THROTTLE_NS (10 * MILLISECOND) /* a wait this long may show a new quota */
/* Other processes are scanned again only once the job has waited this long for CPUs. */
#define MIN_SCAN_WAIT_NS (20 * MILLISECOND)
#define SCAN_PERIOD_NS (250 * MILLISECOND)
#define MIN_OUTSIDER_SHARE 0.05 /* of a CPU */
#define MAX_NAME_BYTES (1 << 20)

struct cpu_quota {
    const char *key; /* the cgroup's interned path */
    uint32_t millicpus;
    int stat_fd;
    uint64_t read_ns;
    uint64_t throttled_ns; /* the total, over all CPUs */
    UT_hash_handle hh;
};

struct outside_process {
    uint32_t key; /* pid */
    uint64_t seen_ns;
    uint64_t cpu_ns;
    double share; /* of a CPU, between the last two scans */
    uint32_t cpu;
    char name[16];
    double credit; /* spreads the blame among several, in proportion to their shares */
    UT_hash_handle hh;
};

static void quota_destroy(struct cpu_quota *quota)
{
    close_indirect(&quota->stat_fd);
    free(quota);
}

void cpu_delays_deinit(struct cpu_delays *delays)
{
    hash_destroy(delays->quotas, quota_destroy);
    hash_destroy(delays->outsiders, free);
}

static const char *keep_name(struct sampled_job *job, const char *name)
{
    return job->names.size_bytes < MAX_NAME_BYTES ? intern(&job->names, name)
                                                  : intern_lookup(&job->names, name);
}

static void read_throttling(struct cpu_quota *quota, uint64_t sweep_ns)
{
    char text[1024];
    ssize_t length =
        quota->read_ns == sweep_ns ? 0 : pread(quota->stat_fd, text, sizeof(text) - 1, 0);

    if (length <= 0)
        return;
    text[length] = '\0';
    quota->read_ns = sweep_ns;
    /* The first label is cgroup v2's, and the second v1's. */
    quota->throttled_ns = labelled_number(text, "\nthrottled_usec ") * MICROSECOND +
                          labelled_number(text, "\nthrottled_time ");
}

/* A process may be moved to another cgroup, or given a quota, at any time. */
static void find_quota(struct cpu_delays *delays, struct sampled_process *process)
{
    uint64_t began_ns = budget_clock_ns();
    AUTO_FREE char *cgroup = process_cgroup(process->key);
    uint32_t millicpus = cgroup ? cpu_quota_find(cgroup) : 0;
    const char *path = millicpus ? keep_name(process->job, *cgroup ? cgroup : "/") : NULL;

    process->quota_checked_ns = process->job->sweep_ns;
    process->quota = hash_find(delays->quotas, path);
    if (path && !process->quota) {
        process->quota = hash_ensure(delays->quotas, path);
        process->quota->stat_fd = cpu_stat_open(cgroup);
    }
    if (process->quota)
        process->quota->millicpus = millicpus;
    budget_charge(&delays->quota_budget, began_ns);
}

static void explain_by_quota(struct cpu_delays *delays, struct sampled_thread *thread,
                             uint64_t queued_ns, struct delay_cause *cause)
{
    struct sampled_process *process = thread->process;
    uint64_t sweep_ns = process->job->sweep_ns;
    uint64_t check_ns = queued_ns >= MIN_THROTTLE_NS ? QUOTA_CHECK_NS / 4 : QUOTA_CHECK_NS;

    if (sweep_ns > process->quota_checked_ns + check_ns &&
        budget_allows(&delays->quota_budget, sweep_ns))
        find_quota(delays, process);
    if (!process->quota)
        return;
    read_throttling(process->quota, sweep_ns);
    /* The first reading only sets the baseline: the cgroup may have been throttled long ago. */
    uint64_t total_ns = process->quota->throttled_ns + 1;
    uint64_t throttled_ns = sub_sat(total_ns, thread->throttled_seen_ns ?: total_ns);

    thread->throttled_seen_ns = total_ns;
    cause->throttled_share = (double)min_u64(throttled_ns, queued_ns) / (double)queued_ns;
    cause->cgroup = process->quota->key;
    cause->quota_millicpus = process->quota->millicpus;
}

static void scan_outsider(struct cpu_delays *delays, uint32_t pid, uint64_t now_ns)
{
    struct task_files files;
    struct task_stat stat;
    struct timespec used;
    clockid_t clock;

    if (clock_getcpuclockid((pid_t)pid, &clock) != 0 || clock_gettime(clock, &used) < 0)
        return;
    struct outside_process *process = hash_ensure(delays->outsiders, pid);
    uint64_t cpu_ns = (uint64_t)used.tv_sec * SECOND + (uint64_t)used.tv_nsec;

    if (process->seen_ns)
        process->share =
            (double)sub_sat(cpu_ns, process->cpu_ns) / (double)(now_ns - process->seen_ns);
    process->seen_ns = now_ns;
    process->cpu_ns = cpu_ns;
    task_files_init(&files, pid, pid, 0);
    if (process->share < MIN_OUTSIDER_SHARE || !task_read_stat(&files, &stat)) {
        process->share = 0;
        return;
    }
    process->cpu = stat.cpu;
    memcpy(process->name, stat.name, sizeof(process->name));
}

static int compare_busiest_first(const struct outside_process *a, const struct outside_process *b)
{
    return COMPARE(b->share, a->share);
}

static void scan_outsiders(struct cpu_delays *delays, const struct sampled_job *job)
{
    AUTO_IDS struct id_list pids = {0};
    uint64_t began_ns = budget_clock_ns();

    delays->scanned_ns = job->sweep_ns;
    delays->unexplained_ns = 0;
    list_processes(&pids);
    vector_for_each (pid, &pids.ids) {
        const struct sampled_process *own = hash_find(job->processes, *pid);

        if (!own && *pid != (uint32_t)getpid())
            scan_outsider(delays, *pid, job->sweep_ns);
    }
    /* NOLINTBEGIN(clang-analyzer-*): the analyser loses track of uthash's list */
    hash_for_each (process, delays->outsiders) {
        if (process->seen_ns != job->sweep_ns) {
            HASH_DEL(delays->outsiders, process);
            free(process);
        }
    }
    HASH_SORT(delays->outsiders, compare_busiest_first);
    /* NOLINTEND(clang-analyzer-*) */
    budget_charge(&delays->scan_budget, began_ns);
}

static bool may_share_cpus(const struct sampled_thread *thread,
                           const struct outside_process *process)
{
    cpu_set_t allowed;

    return process->cpu >= CPU_SETSIZE ||
           sched_getaffinity((pid_t)thread->key, sizeof(allowed), &allowed) < 0 ||
           CPU_ISSET(process->cpu, &allowed);
}

static const struct outside_process *
choose_outsider(struct cpu_delays *delays, const struct sampled_thread *thread, uint64_t queued_ns)
{
    const struct sampled_job *job = thread->process->job;
    struct outside_process *best = NULL;
    double total_share = 0;

    delays->unexplained_ns += queued_ns;
    if (delays->unexplained_ns >= MIN_SCAN_WAIT_NS &&
        job->sweep_ns > delays->scanned_ns + SCAN_PERIOD_NS &&
        budget_allows(&delays->scan_budget, job->sweep_ns))
        scan_outsiders(delays, job);
    for (struct outside_process *process = delays->outsiders; process && process->share > 0;
         process = process->hh.next) {
        if (!may_share_cpus(thread, process))
            continue;
        process->credit += process->share;
        total_share += process->share;
        if (!best || process->credit > best->credit)
            best = process;
    }
    if (best)
        best->credit -= total_share;
    return best;
}

static uint64_t recent_run_ns(const struct sampled_thread *thread)
{
    return thread->counters.run_ns - thread->before.run_ns;
}

/*
 * Returns the job's thread that ran most in this sweep's window, on the given thread's CPU or on
 * any. Returns NULL if those threads together ran too little to explain the wait.
 */
static struct sampled_thread *busiest_in_job(struct sampled_thread *thread, uint64_t queued_ns,
                                             bool must_share_cpu)
{
    const struct sampled_job *job = thread->process->job;
    const struct task_stat *own = sampled_thread_stat(thread);
    struct sampled_thread *busiest = NULL;
    uint64_t total_ns = 0;

    vector_for_each (each, &job->active) {
        if (*each == thread || recent_run_ns(*each) < MIN_EXPLAINED_NS)
            continue;
        const struct task_stat *stat = must_share_cpu ? sampled_thread_stat(*each) : NULL;

        if (must_share_cpu && (!own || !stat || stat->cpu != own->cpu))
            continue;
        total_ns += recent_run_ns(*each);
        if (!busiest || recent_run_ns(*each) > recent_run_ns(busiest))
            busiest = *each;
    }
    return total_ns >= min_u64(queued_ns, job->sweep_ns - job->previous_sweep_ns) / 4 ? busiest
                                                                                      : NULL;
}

/* Whether the job's own threads kept most of the thread's CPUs busy in this sweep's window. */
static bool is_crowded_by_job(const struct sampled_thread *thread)
{
    const struct sampled_job *job = thread->process->job;
    uint64_t total_ns = 0;

    vector_for_each (each, &job->active)
        total_ns += recent_run_ns(*each);
    return 2 * total_ns >= (job->sweep_ns - job->previous_sweep_ns) * thread->allowed_cpus;
}

struct delay_cause explain_delay(struct cpu_delays *delays, struct sampled_thread *thread)
{
    uint64_t queued_ns = thread->counters.queued_ns - thread->before.queued_ns;
    struct sampled_job *job = thread->process->job;
    struct delay_cause cause = {0};

    if (queued_ns < MIN_EXPLAINED_NS)
        return cause;
    explain_by_quota(delays, thread, queued_ns, &cause);
    if (cause.throttled_share > 0.9)
        return cause;
    const struct sampled_thread *preemptor = busiest_in_job(thread, queued_ns, true);
    const struct outside_process *outsider =
        preemptor ? NULL : choose_outsider(delays, thread, queued_ns);

    /* Either thread may have moved to another CPU since the wait. */
    if (!preemptor && !outsider && is_crowded_by_job(thread))
        preemptor = busiest_in_job(thread, queued_ns, false);
    if (preemptor) {
        cause.preemptor = keep_name(job, preemptor->name);
        cause.preemptor_pid = preemptor->process->key;
        cause.preemptor_tid = preemptor->key;
    } else if (outsider) {
        cause.preemptor = keep_name(job, outsider->name);
        cause.preemptor_pid = cause.preemptor_tid = outsider->key;
    }
    return cause;
}
