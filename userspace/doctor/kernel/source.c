// SPDX-License-Identifier: BSD-2-Clause
/* Tries the sampler's reads on a child, and works out which source `record` would use. */
#include "doctor/kernel/source.h"

#include <sys/prctl.h>

#include "base/clock.h"
#include "base/os/spawn.h"
#include "collect/proc/proc_proxy.h"
#include "collect/proc/procfs.h"
#include "collect/sampler/task_files.h"
#include "doctor/core/subprocess.h"

#define TIMEOUT_NS (10 * SECOND)
#define PROBES_WOULD_ADD "exact wakers, short waits, syscall counts and native stacks"

struct sampler_trial {
    bool was_made;
    bool reads_memory;
    bool reads_waits; /* the scheduler's totals, and the syscall in which a thread is blocked */
};

/* Runs in a child, whose own child stands in for the job. Both are killed afterwards. */
static void try_sampling(const void *context, void *result)
{
    struct sampler_trial *trial = result;
    struct task_counters counters;
    struct task_files files;
    char text[PROXY_TEXT_BYTES];
    pid_t job = -1;
    AUTO_ERROR struct error *error =
        spawn("a process to sample", SPAWN_DIES_WITH_PARENT, &job, NULL);

    if (error)
        return;
    while (job == 0)
        pause();
    AUTO_CLOSE int memory_fd = process_open_memory((uint32_t)job);

    task_files_init(&files, (uint32_t)job, (uint32_t)job, 0);
    *trial = (struct sampler_trial){
        .was_made = true,
        .reads_memory = memory_fd >= 0,
        .reads_waits = task_read_counters(&files, &counters) &&
                       task_read(&files, TASK_SYSCALL, sizeof(text), text),
    };
}

static void explain_unreadable_memory(struct check *check, int scope)
{
    check_set_impact(check, "Python stacks and the reasons for waits, and so most causes");
    if (scope < 2) {
        check_set_result(check, CHECK_WARNING, "may not read the memory of its own child");
        check_set_remedy(check, "see what SELinux, AppArmor or a sandbox denies");
        return;
    }
    check_set_result(check, CHECK_WARNING, "ptrace_scope is %d, so it may not read a job", scope);
    check_set_remedy(check, "have an administrator set kernel.yama.ptrace_scope to 1");
}

/* Returns whether the sampler would record at least when each thread runs. */
static bool check_sampler(struct check *check)
{
    struct sampler_trial trial = {0};
    int scope = yama_ptrace_scope();

    if (!procfs_matches_pid_namespace()) {
        check_set_result(check, CHECK_SKIPPED, "needs this PID namespace's /proc");
        return false;
    }
    /* File capabilities make a child unreadable until it calls exec, so it is a poor stand-in. */
    if (prctl(PR_GET_DUMPABLE) == 1)
        error_destroy(subprocess_call(try_sampling, NULL, TIMEOUT_NS, &trial, sizeof(trial)));
    if (!trial.was_made) {
        check_set_result(check, CHECK_SKIPPED, "found no child that could stand in for a job");
    } else if (!trial.reads_memory) {
        explain_unreadable_memory(check, scope);
    } else if (!trial.reads_waits) {
        check_set_result(check, CHECK_WARNING,
                         "reads Python stacks, but /proc has no schedstat or syscall files");
        check_set_impact(check, "the file, peer or lock of each wait, and waits for a CPU");
        check_set_remedy(
            check, "if this is gVisor, run the job in an ordinary container or a virtual machine");
    } else {
        check_set_result(check, CHECK_OK, "reads a child's Python stacks and waits");
    }
    if (check->status == CHECK_OK && scope == 1) {
        check_set_impact(check, "--pid, because ptrace_scope is 1");
        check_set_remedy(
            check,
            "start the job with `stallplane record -- COMMAND`, or call stallplane.start() in it");
    }
    return true;
}

void check_source(struct checks *checks, struct check *source, struct check *sampler,
                  const struct host *host)
{
    bool has_probes = !checks_count(checks, CHECK_FAILED);

    if (has_probes && attempt_worked(&host->trial.probes)) {
        checks->source = SOURCE_NAME_PROBES;
        check_set_result(source, CHECK_OK, "the probes");
        check_set_result(sampler, CHECK_OK, "not needed while the probes load");
        return;
    }
    bool can_sample = check_sampler(sampler);

    if (has_probes && (host->daemon || host->sudo.answer == SUDO_ALLOWS)) {
        checks->source = SOURCE_NAME_PROBES;
        check_set_result(source, CHECK_OK, "the probes, through %s",
                         host->daemon ? "the daemon" : "sudo");
    } else if (has_probes) {
        check_set_result(source, CHECK_SKIPPED,
                         "the probes if sudo allows them, and otherwise the sampler");
    } else if (can_sample) {
        checks->source = SOURCE_NAME_SAMPLED;
        check_set_result(source, CHECK_WARNING,
                         "the sampler, which reads /proc and needs no privileges");
        check_set_impact(source,
                         "what the probes would add: " PROBES_WOULD_ADD ", and --cgroup and --all");
        check_set_remedy(
            source, "none is needed to record. For the probes, fix the checks that failed below");
    } else {
        checks->source = SOURCE_NAME_NONE;
        check_set_result(source, CHECK_WARNING, "neither the probes nor the sampler");
        check_set_impact(source, "everything but GPU work and marked steps");
        check_set_remedy(source, "fix the /proc check, below");
    }
}
