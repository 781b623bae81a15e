// SPDX-License-Identifier: BSD-2-Clause
/* Chooses the sampler's proxy, and changes the collector's ids. */
#include "collect/sampler/sampler_access.h"

#include <sys/socket.h>

#include "base/os/spawn.h"
#include "collect/files/process_files.h"
#include "collect/proc/proc_proxy.h"
#include "collect/proc/proxy_server.h"
#include "privilege/client_identity.h"
#include "privilege/process_identity.h"

/* Yama yields to CAP_SYS_PTRACE, so a child that keeps it can be the proxy. */
static struct error *start_privileged_proxy(const struct scope_request *scope,
                                            const struct identity *owner)
{
    int socket_fd = -1;
    pid_t pid = -1;
    struct error *error = spawn("the sampler's proxy", 0, &pid, &socket_fd);

    if (pid == 0) {
        if (keep_only_descriptors(&socket_fd, 1, STDIN_FILENO))
            proxy_serve(STDIN_FILENO, scope, owner);
        _exit(EXIT_SUCCESS);
    }
    if (!error)
        proc_proxy_connect(socket_fd);
    return error;
}

static void use_client_as_proxy(const struct scope_request *scope, int *proxy_fd)
{
    int ends[2];

    if (yama_ptrace_scope() == 1 && scope->kind == SCOPE_COMMAND &&
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0) {
        proc_proxy_connect(ends[0]);
        *proxy_fd = ends[1];
    }
}

struct error *sampler_get_access(const struct scope_request *scope, int *proxy_fd)
{
    if (!privilege_has_any()) {
        use_client_as_proxy(scope, proxy_fd);
        return NULL;
    }
    AUTO_CLOSE int directory_fd = process_directory_open(scope->pids[0]);
    CLEANUP(process_identity_deinit) struct process_identity job;
    bool is_known = process_identity_read_ids(directory_fd, &job);
    const struct identity *owner = client_identity() ?: &job.identity;
    struct error *error = NULL;

    if (!is_known && !client_identity())
        return error_new("process %u has ended, or /proc hides it from this user", scope->pids[0]);
    if (yama_ptrace_scope() && privilege_may_trace_any() && owner->uid != 0)
        error = start_privileged_proxy(scope, owner);
    else
        use_client_as_proxy(scope, proxy_fd);
    if (error)
        return error;
    return privilege_become_owner(owner);
}
