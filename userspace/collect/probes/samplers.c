// SPDX-License-Identifier: BSD-2-Clause
/* Opens a CPU clock event and a major fault event on each CPU, and attaches the probes to them. */
#include "collect/probes/samplers.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/vector.h"

/* The rates are prime, so that sampling does not synchronise with a periodic job. */
#define SPARSE_PERIOD_NS (SECOND / 43)
#define DENSE_PERIOD_NS (SECOND / 499)

struct samplers {
    VECTOR(int) fds;
};

DEFINE_GUARD(struct samplers *, samplers_destroy)

/* Returns 0 or an errno. */
static int add_event(struct samplers *samplers, int cpu, uint64_t config, uint64_t period,
                     int program_fd)
{
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .config = config,
        .size = sizeof(attributes),
        .sample_period = period,
        .sample_type = PERF_SAMPLE_ADDR,
        .exclude_idle = 1,
    };
    int fd = (int)syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);

    if (fd < 0)
        return errno;
    vector_push(&samplers->fds, fd);
    return ioctl(fd, PERF_EVENT_IOC_SET_BPF, program_fd) < 0 ? errno : 0;
}

struct error *samplers_create(struct probes *probes, bool is_dense, struct samplers **out)
{
    CLEANUP(samplers_destroy_indirect) struct samplers *samplers = allocate(1, sizeof(*samplers));

    for (int cpu = 0; cpu < libbpf_num_possible_cpus(); cpu++) {
        int failure = add_event(samplers, cpu, PERF_COUNT_SW_CPU_CLOCK,
                                is_dense ? DENSE_PERIOD_NS : SPARSE_PERIOD_NS,
                                probes_program_fd(probes, "on_cpu_sample"));

        if (!failure)
            failure = add_event(samplers, cpu, PERF_COUNT_SW_PAGE_FAULTS_MAJ, 1,
                                probes_program_fd(probes, "on_major_fault"));
        if (failure && failure != ENODEV) /* ENODEV means that the CPU is offline */
            return error_system(failure, "cannot open a perf event");
    }
    *out = take(samplers);
    return NULL;
}

void samplers_destroy(struct samplers *samplers)
{
    vector_for_each (fd, &samplers->fds)
        close(*fd);
    vector_deinit(&samplers->fds);
    free(samplers);
}
