// SPDX-License-Identifier: BSD-2-Clause
/* The BPF programs: loading, attaching, and asking things of them. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "collect/rings.h"
#include "formats/probe_events.h"

struct probes;
struct bpf_link;

/* Decides, once, whether libbpf may print what the verifier said. */
void probes_log_to_stderr(bool is_wanted);

/* Loads and attaches what `level` needs, and without perf a way to sample. No task is traced yet.
 */
MUST_CHECK struct error *probes_create(enum collector_role role, enum level level, bool has_perf,
                                       struct probes **probes);
void probes_destroy(struct probes *probes);

/* From then on, nothing here needs to load a program. */
void probes_finish_loading(struct probes *probes);

/*
 * Traces the threads of these processes from now on, and all that they start. At most
 * PROBE_MAX_WANTED. This and probes_snapshot drain the rings as they go, so as not to fill them.
 */
MUST_CHECK struct error *probes_adopt(struct probes *probes, const uint32_t *pids, size_t count,
                                      enum level level, event_sink *sink, void *context);
void probes_set_peek(struct probes *probes, uint32_t tid, const struct peek *peek);
void probes_set_path_peek(struct probes *probes, uint32_t tid, const struct path_peek *peek);

/* Has a traced thread report every cycle, whatever its level. */
MUST_CHECK struct error *probes_detail_thread(struct probes *probes, uint32_t tid);

/* Has traced threads report their sums and open cycles. Idle ones skip some, but not the last. */
MUST_CHECK struct error *probes_snapshot(struct probes *probes, bool is_last, event_sink *sink,
                                         void *context);

MUST_CHECK struct error *probes_set_sampling(struct probes *probes, enum sampling_mode mode,
                                             bool has_many_jobs, bool has_step_function);

/* Has the Python frames walked in the process that made this exec, and in all that it forks. */
void probes_set_python(struct probes *probes, uint32_t founder_pid,
                       const struct python_process *python);

int probes_program_fd(const struct probes *probes, const char *name);

size_t probes_drain(struct probes *probes, event_sink *sink, void *context);
int probes_wake_fd(const struct probes *probes); /* as rings_wake_fd */

/* Whether a wake-up by an interrupt can be told from one by a thread. */
bool probes_know_wakers(const struct probes *probes);

/* Totals since loading. */
uint64_t probes_counter(const struct probes *probes, enum probe_counter counter);
uint64_t probes_uprobe_hits(const struct probes *probes, enum uprobe_id uprobe);
uint64_t probes_stack_cost_ns(const struct probes *probes);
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
