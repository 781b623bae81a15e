// SPDX-License-Identifier: BSD-2-Clause
#include "daemon/servers.h"

#include <string.h>

#include "daemon/log.h"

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

struct error *servers_apply(struct servers *servers, const struct daemon_settings *settings)
{
    bool has_new_user = strcmp(settings->user, servers->applied.user) != 0;
    struct error *of_metrics = apply_metrics(servers, settings, has_new_user);

    servers->applied = *settings;
    return of_metrics;
}

void servers_deinit(struct servers *servers)
{
    if (servers->metrics_server)
        metrics_server_destroy(servers->metrics_server);
}
