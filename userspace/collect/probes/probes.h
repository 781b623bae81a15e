// SPDX-License-Identifier: BSD-2-Clause
/* The BPF programs: loading, attaching, and asking things of them. A collector asks its broker. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "collect/ipc/rings.h"
#include "formats/probe_events.h"

struct probes;
struct bpf_link;

/* Decides, once, whether libbpf may print what the verifier said. */
void probes_log_to_stderr(bool is_wanted);

/* Loads and attaches what `level` needs, and without perf a way to sample. No task is traced yet.
 */
MUST_CHECK struct error *probes_create(enum collector_role role, enum level level, bool has_perf,
                                       uint64_t buffer_bytes, struct probes **probes);
void probes_destroy(struct probes *probes);

/* Reading them takes no privilege. The caller destroys them. */
struct rings *probes_take_rings(struct probes *probes);

/*
 * Starts a pass of the task iterator (see enum iterator_purpose), and gives the descriptor for
 * rings_run_iterator. `pids` are the processes to attach to: at most PROBE_MAX_ATTACH_PIDS.
 */
MUST_CHECK struct error *probes_start_iterator(struct probes *probes,
                                               struct iterator_request request,
                                               const uint32_t *pids, size_t pid_count, int *fd);

bool probes_is_tracing(const struct probes *probes, uint32_t pid);

void probes_set_argument_copy(struct probes *probes, uint32_t tid,
                              const struct argument_copy *argument_copy);
void probes_set_path_copy(struct probes *probes, uint32_t tid,
                          const struct path_copy *argument_copy);

MUST_CHECK struct error *probes_set_sampling(struct probes *probes, enum sampling_mode mode,
                                             bool has_many_jobs, bool has_step_function);

/* Has the Python frames walked in the process that made this exec, and in all that it forks. */
void probes_set_python(struct probes *probes, uint32_t exec_pid,
                       const struct python_process *python);

int probes_program_fd(const struct probes *probes, const char *name);

/* False at `full` if the verifier gave up, and the probes were loaded without that part. */
bool probes_copy_stacks(const struct probes *probes);

/* Whether a wake-up by an interrupt can be told from one by a thread. */
bool probes_can_identify_wakers(const struct probes *probes);

/* Totals since loading. `index` is of a counter, a uprobe or a sum; see probe_events.h. */
uint64_t probes_sum(const struct probes *probes, uint32_t index);
uint64_t probes_skipped_runs(const struct probes *probes);

static inline bool is_return_probe(enum uprobe_id uprobe)
{
    return uprobe == UPROBE_TF_FETCHED || uprobe == UPROBE_CUDA_WAITED;
}

/* In every process that maps the file: a uprobe for one pid would miss its forked children. */
MUST_CHECK struct error *probes_attach_uprobe(struct probes *probes, enum uprobe_id uprobe,
                                              int file_fd, uint64_t offset, uint64_t cookie,
                                              struct bpf_link **link);

/* Takes a tenth of a second for a uprobe. Any thread may call it. */
void probes_detach(struct bpf_link *link);
