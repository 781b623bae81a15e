// SPDX-License-Identifier: BSD-2-Clause
/*
 * The collector's requests to its broker; see broker.h. A process has at most one broker, so these
 * functions take no handle. Only the main thread may call them.
 */
#pragma once

#include "collect/ipc/broker_protocol.h"
#include "collect/ipc/rings.h"

/* Called by broker_start. Takes ownership of the socket, and borrows `rings`, which may be NULL. */
void broker_client_init(pid_t pid, int socket_fd, struct rings *rings);

/* Waits until the broker has exited and unloaded the probes. Does nothing if there is no broker. */
void broker_stop(void);

/* Whether the broker has CAP_SYS_ADMIN. */
bool broker_is_admin(void);

/* Whether the broker has died, which also unloads the probes. */
bool broker_is_lost(void);

/*
 * These two try this process's own rights first, and then ask the broker, if there is one. They
 * return a descriptor, or -1 with errno set.
 */
int process_open(struct process_file file);
int process_open_code(const struct code_location *location);

/*
 * `verb` is BROKER_LIST_PROCESSES or BROKER_LIST_CGROUP. Returns a descriptor for id_list_read, or
 * -1 if the caller must list the processes itself. Sets `hidden` to the number of processes that
 * are outside this PID namespace.
 */
int broker_list(enum broker_verb verb, size_t *hidden);

/* The arguments for probes_start_iterator. `tid` is only for ITERATE_TO_FOLLOW. */
struct iterator_pass {
    enum iterator_purpose purpose;
    uint32_t tid;
    const uint32_t *pids;
    size_t pid_count;
};
/* Has the broker start the task iterator, and then calls rings_run_iterator. */
MUST_CHECK struct error *broker_run_iterator(struct iterator_pass iterator, event_sink *sink,
                                             void *context);

/* Each of these makes the broker call the matching function in probes.h. */
void broker_set_argument_copy(uint32_t tid, const struct argument_copy *argument_copy);
void broker_set_path_copy(uint32_t tid, const struct path_copy *path_copy);
void broker_set_python(uint32_t exec_pid, const struct python_process *python);
MUST_CHECK struct error *broker_set_sampling(struct sampling_request sampling);

#define SUM_BIT(index) (1U << (index))
#define UPROBE_SUM(uprobe) (PROBE_COUNTERS + (uprobe))
#define ALL_SUMS UINT32_MAX

/* Reads the totals whose SUM_BIT is set in `wanted`; see probes_sum. The others become 0. */
void broker_read_sums(uint32_t wanted, uint64_t sums[PROBE_SUMS]);

/* Returns probes_skipped_runs. Also sets `cpu_ns` to the CPU time that the broker has used. */
uint64_t broker_read_skipped_runs(uint64_t *cpu_ns);

/*
 * To attach uprobes to a file, call these three in order, with no other request between them.
 * broker_attach may be repeated. `library` is the caller's number for the file. broker_select_code
 * returns 0 or an errno.
 */
int broker_select_code(const struct code_location *location, struct code_file_status *status);
MUST_CHECK struct error *broker_find_sites(enum framework framework, struct uprobe_sites *sites);
MUST_CHECK struct error *broker_attach(enum uprobe_group group, uint64_t library);

/* A `group` of GROUPS and a `library` of 0 match any. */
void broker_detach(enum uprobe_group group, uint64_t library);
bool broker_has_uprobes(void);
