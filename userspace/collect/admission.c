// SPDX-License-Identifier: BSD-2-Clause
#include "collect/admission.h"

#define TERMINATE(text) ((text)[sizeof(text) - 1] = '\0')

/* A client with fewer privileges than ours may call only its own child its command. */
bool admission_allows(struct collector_request *request, struct peer client)
{
    struct scope_request *scope = &request->scope;
    struct process_status job;

    TERMINATE(request->title);
    TERMINATE(request->steps);
    TERMINATE(request->step_range);
    TERMINATE(request->no_gpu_reason);
    TERMINATE(request->notice);
    TERMINATE(scope->cgroup);
    return request->level >= LEVEL_LIGHT && request->level <= LEVEL_FULL &&
           scope->kind <= SCOPE_HOST && scope->pid_count <= SCOPE_MAX_PIDS &&
           (client.uid == geteuid() || scope->kind != SCOPE_COMMAND ||
            (scope->pid_count == 1 && process_read_status(scope->pids[0], &job) &&
             (pid_t)job.parent_pid == client.pid));
}
