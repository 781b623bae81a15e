// SPDX-License-Identifier: BSD-2-Clause
/* Starts, restarts and stops the metrics and gRPC servers as the settings change. */
#include "daemon/serve/servers.h"

#include <string.h>

#include "daemon/core/log.h"

static struct error *apply_metrics(struct servers *servers, const struct daemon_settings *settings,
                                   bool has_new_user)
{
    const char *address = settings->metrics_address;

    if (servers->metrics_server &&
        (has_new_user || strcmp(address, servers->applied.metrics_address) != 0))
        metrics_server_destroy(take(servers->metrics_server));
    if (servers->metrics_server || !*address)
        return NULL;
    return error_context(metrics_server_create(servers->base, servers->children, address,
                                               settings->user, servers->metrics,
                                               &servers->metrics_server),
                         "metrics");
}

static bool is_same_remote(const struct remote_settings *a, const struct remote_settings *b)
{
    return strcmp(a->address, b->address) == 0 && strcmp(a->group, b->group) == 0 &&
           a->max_duration_ns == b->max_duration_ns && a->max_bytes == b->max_bytes &&
           a->max_captures == b->max_captures;
}

static struct error *apply_remote(struct servers *servers, const struct daemon_settings *settings,
                                  bool has_new_user)
{
    if (servers->remote &&
        (has_new_user || !is_same_remote(&settings->remote, &servers->applied.remote)))
        remote_supervisor_destroy(take(servers->remote));
    if (servers->remote || !settings->remote.address[0])
        return NULL;
    return error_context(remote_supervisor_create(servers->base, servers->children,
                                                  &settings->remote, settings->user,
                                                  &servers->remote),
                         "grpc");
}

struct error *servers_apply(struct servers *servers, const struct daemon_settings *settings)
{
    bool has_new_user = strcmp(settings->user, servers->applied.user) != 0;
    struct error *metrics_error = apply_metrics(servers, settings, has_new_user);
    struct error *remote_error = apply_remote(servers, settings, has_new_user);

    servers->applied = *settings;
    if (metrics_error)
        log_error(LOG_ERR, take(remote_error));
    return metrics_error ?: remote_error;
}

void servers_deinit(struct servers *servers)
{
    if (servers->metrics_server)
        metrics_server_destroy(servers->metrics_server);
    if (servers->remote)
        remote_supervisor_destroy(servers->remote);
}
