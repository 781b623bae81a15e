// SPDX-License-Identifier: BSD-2-Clause
/* Tries each of the collector's privileged operations in a child process. */
#include "doctor/kernel/probe_trial.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "base/clock.h"
#include "collect/probes/kernel_features.h"
#include "collect/probes/probes.h"
#include "collect/probes/samplers.h"
#include "collect/stacks/mapping_events.h"
#include "doctor/core/proc.h"
#include "doctor/core/subprocess.h"
#include "privilege/privilege.h"
#include "symbols/elf_file.h"
#include "symbols/kallsyms.h"

#define TIMEOUT_NS (60 * SECOND) /* the verifier is slow on an emulated or starved CPU */

/*
 * Marks the attempt as begun before evaluating `operation`. If the child dies in it, errnum stays
 * -1.
 */
#define ATTEMPT(attempt, operation) (begin(attempt), finish(attempt, operation))

static void begin(struct attempt *attempt)
{
    *attempt = (struct attempt){.was_made = true, .errnum = -1};
}

static bool finish(struct attempt *attempt, struct error *outcome)
{
    AUTO_ERROR struct error *error = outcome;

    attempt->errnum = error ? error->errnum : 0;
    snprintf(attempt->failure, sizeof(attempt->failure), "%s", error ? error->message : "");
    return !error;
}

static struct error *read_kernel_symbols(void)
{
    struct kallsyms *symbols;

    return kallsyms_load("/proc/kallsyms", &symbols);
}

/*
 * The parent process stands in for the job. That is a fair test of Yama, which asks whether the
 * target descends from the reader: the parent does not descend from this child, and a job does not
 * descend from the collector.
 */
static struct error *open_job_memory(void)
{
    AUTO_FREE char *path = format_string("/proc/%d/mem", getppid());
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);

    return fd < 0 ? error_system(errno, "cannot read another process's memory") : NULL;
}

static struct error *load_probes(struct probes **probes)
{
    struct iterator_request request = {.purpose = ITERATE_TO_ATTACH, .level = LEVEL_NORMAL};
    AUTO_CLOSE int fd = -1;

    probes_log_to_stderr(false);
    struct error *error = probes_create(ROLE_RECORDING, LEVEL_NORMAL, true, 0, probes);

    if (!error)
        error = probes_start_iterator(*probes, request, &(uint32_t){(uint32_t)getpid()}, 1, &fd);
    if (error)
        return error;
    return rings_run_iterator(fd, NULL, NULL, NULL);
}

static struct error *open_perf_events(struct probes *probes)
{
    struct mapping_events *mapping_events;
    struct samplers *samplers;
    struct error *error = samplers_create(probes, false, &samplers);

    if (error)
        return error;
    return mapping_events_create(&mapping_events);
}

static void uprobe_target(void)
{
    __asm__ volatile("nop");
}

static int save_load_bias(struct dl_phdr_info *program, size_t size, void *bias)
{
    *(uint64_t *)bias = program->dlpi_addr;
    return 1;
}

/* Attaching is not proof: without CAP_SYS_ADMIN, some kernels attach a uprobe that never fires. */
static struct error *hit_uprobe(struct probes *probes)
{
    void (*volatile target)(void) = uprobe_target;
    AUTO_ELF struct elf_file *self = NULL;
    struct bpf_link *link;
    uint64_t bias = 0, offset;
    struct error *error = elf_file_open(open("/proc/self/exe", O_RDONLY | O_CLOEXEC), &self);

    dl_iterate_phdr(save_load_bias, &bias);
    if (error || !elf_offset_of(self, (uintptr_t)target - bias, &offset))
        return error_context(error ?: error_new("no such address"), "cannot read /proc/self/exe");
    error = probes_attach_uprobe(probes, UPROBE_TORCH_RANGE_END, self->fd, offset, 0, &link);
    if (error)
        return error;
    target();
    if (!probes_sum(probes, PROBE_COUNTERS + UPROBE_TORCH_RANGE_END))
        return error_new("a uprobe was attached, but never fired");
    return NULL;
}

/* Runs in the child, and frees nothing because the child exits afterwards. */
static void try_everything(const void *context, void *result)
{
    struct probe_trial *trial = result;
    struct probes *probes = NULL;

    ATTEMPT(&trial->kernel_symbols, read_kernel_symbols());
    /*
     * Skip this attempt if the parent is a poor stand-in for a job: file capabilities make its
     * memory unreadable, and another PID namespace's /proc does not have its pid.
     */
    if (prctl(PR_GET_DUMPABLE) == 1 && procfs_matches_pid_namespace())
        ATTEMPT(&trial->job_memory, open_job_memory());
    if (!ATTEMPT(&trial->probes, load_probes(&probes)))
        return;
    trial->knows_wakers = probes_can_identify_wakers(probes);
    /* These attempts come last, because a seccomp filter may kill the child at perf_event_open. */
    trial->has_safe_return_probes = kernel_return_probes_are_safe();
    ATTEMPT(&trial->perf_events, open_perf_events(probes));
    ATTEMPT(&trial->uprobes, hit_uprobe(probes));
}

void probe_trial_run(struct probe_trial *trial)
{
    struct attempt *attempts[] = {&trial->kernel_symbols, &trial->job_memory, &trial->probes,
                                  &trial->perf_events, &trial->uprobes};
    AUTO_ERROR struct error *missing = privilege_check();

    *trial = (struct probe_trial){0};
    if (missing)
        return;
    AUTO_ERROR struct error *error =
        subprocess_call(try_everything, NULL, TIMEOUT_NS, trial, sizeof(*trial));

    trial->is_privileged = true;
    for (size_t i = 0; error && i < ARRAY_LENGTH(attempts); i++)
        if (attempts[i]->errnum < 0)
            finish(attempts[i], error_new("the process that tried it %s", error->message));
}
