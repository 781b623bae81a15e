// SPDX-License-Identifier: BSD-2-Clause
/*
 * Loads, attaches and controls the BPF programs. Once they are loaded, a collector calls these
 * functions through its broker.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "collect/ipc/rings.h"
#include "formats/probe_events.h"

struct probes;
struct bpf_link;

/* Call once, to choose whether libbpf may print its messages and the verifier's log. */
void probes_log_to_stderr(bool is_wanted);

/*
 * Loads and attaches the probes that `level` needs. If perf events are unavailable (`has_perf` is
 * false), a timer probe takes the samples. No task is traced yet.
 */
MUST_CHECK struct error *probes_create(enum collector_role role, enum level level, bool has_perf,
                                       uint64_t buffer_bytes, struct probes **probes);
void probes_destroy(struct probes *probes);

/* Passes ownership of the rings to the caller. Reading them needs no privilege. */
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
void probes_set_path_copy(struct probes *probes, uint32_t tid, const struct path_copy *path_copy);

MUST_CHECK struct error *probes_set_sampling(struct probes *probes, enum sampling_mode mode,
                                             bool has_many_jobs, bool has_step_function);

/*
 * Makes the probes walk Python frames in the process `exec_pid`, and in the processes that it
 * forks.
 */
void probes_set_python(struct probes *probes, uint32_t exec_pid,
                       const struct python_process *python);

int probes_program_fd(const struct probes *probes, const char *name);

/*
 * Whether the probes copy native stacks. They do at `full`, unless the verifier rejected that code.
 */
bool probes_can_copy_stacks(const struct probes *probes);

/* Whether a wake-up by an interrupt can be told from one by a thread. */
bool probes_can_identify_wakers(const struct probes *probes);

/*
 * Returns a total since loading. `index` selects a counter, a uprobe or a sum; see probe_events.h.
 */
uint64_t probes_sum(const struct probes *probes, uint32_t index);
/* Returns how often the kernel skipped a probe to prevent recursion. */
uint64_t probes_skipped_runs(const struct probes *probes);

static inline bool is_return_probe(enum uprobe_id uprobe)
{
    return uprobe == UPROBE_TF_FETCHED || uprobe == UPROBE_CUDA_WAITED;
}

/*
 * The uprobe applies to every process that maps the file: a uprobe for one pid would miss forked
 * children.
 */
MUST_CHECK struct error *probes_attach_uprobe(struct probes *probes, enum uprobe_id uprobe,
                                              int file_fd, uint64_t offset, uint64_t cookie,
                                              struct bpf_link **link);

/* Detaching a uprobe takes a tenth of a second. Any thread may call this. */
void probes_detach(struct bpf_link *link);
