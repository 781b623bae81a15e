// SPDX-License-Identifier: BSD-2-Clause
/*
 * The collector's side of its broker; see broker.h. A process has at most one, which stands in for
 * its own privileges, so these take no handle. Only the main thread calls them.
 */
#pragma once

#include "collect/ipc/broker_protocol.h"
#include "collect/ipc/rings.h"

/* For broker_start. Takes the socket, and borrows the rings, which may be NULL. */
void broker_client_init(pid_t pid, int socket_fd, struct rings *rings);

/* Waits until the probes are gone. Does nothing if there is no broker. */
void broker_stop(void);

bool broker_is_admin(void);

/* Whether it was killed, and took the probes with it. */
bool broker_is_lost(void);

/*
 * Both use this process's own rights where they will do, and need no broker. They return a
 * descriptor, or -1 and an errno.
 */
int process_open(struct process_file file);
int process_open_code(const struct code_location *location);

/* BROKER_LIST_PROCESSES or BROKER_LIST_CGROUP. Gives a descriptor, or -1 to list them oneself. */
int broker_list(enum broker_verb verb, size_t *hidden);

/* As probes_start_iterator and rings_run_iterator. `tid` is for ITERATE_TO_FOLLOW. */
struct iterator_pass {
    enum iterator_purpose purpose;
    uint32_t tid;
    const uint32_t *pids;
    size_t pid_count;
};
MUST_CHECK struct error *broker_run_iterator(struct iterator_pass iterator, event_sink *sink,
                                             void *context);

/* As those of probes.h. */
void broker_set_argument_copy(uint32_t tid, const struct argument_copy *argument_copy);
void broker_set_path_copy(uint32_t tid, const struct path_copy *argument_copy);
void broker_set_python(uint32_t exec_pid, const struct python_process *python);
MUST_CHECK struct error *broker_set_sampling(struct sampling_request sampling);

#define SUM_BIT(index) (1U << (index))
#define UPROBE_SUM(uprobe) (PROBE_COUNTERS + (uprobe))
#define ALL_SUMS UINT32_MAX

/* The totals whose bits are in `wanted`. */
void broker_read_sums(uint32_t wanted, uint64_t sums[PROBE_SUMS]);

/* Also gives the CPU time that the broker has used. */
uint64_t broker_read_skipped_runs(uint64_t *cpu_ns);

/* Make these three in a row, with no other request between. The first returns 0 or an errno. */
int broker_select_code(const struct code_location *location, struct code_file_status *status);
MUST_CHECK struct error *broker_find_sites(enum framework framework, struct uprobe_sites *sites);
MUST_CHECK struct error *broker_attach(enum uprobe_group group, uint64_t library);

void broker_detach(enum uprobe_group group, uint64_t library);
bool broker_has_uprobes(void);
