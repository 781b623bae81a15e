// SPDX-License-Identifier: BSD-2-Clause
/* Remembers the collector's client, and confines the collector. */
#include "privilege/client_identity.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/os/local_socket.h"
#include "privilege/sandbox.h"

/*
 * How long the collector may still run after its client has hung up. Finishing a capture takes at
 * most 3 s, and unloading probes 1 or 2 s.
 */
#define GRACE_S 10
#define MAX_HEAP_GROWTH_BYTES (1U << 30)

static struct {
    enum client_trust trust;
    struct identity identity;
} client;

struct error *client_identity_set(int control_fd, enum client_trust trust)
{
    if (trust == CLIENT_TRUSTED)
        return NULL;
    struct peer peer = socket_peer(control_fd);
    AUTO_FREE gid_t *groups = allocate(NGROUPS_MAX, sizeof(*groups));
    socklen_t size = NGROUPS_MAX * sizeof(*groups);

    if (getsockopt(control_fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) < 0)
        return error_system(errno, "the collector cannot tell who you are");
    client.trust = trust;
    client.identity = (struct identity){.uid = peer.uid, .gid = peer.gid};
    for (size_t i = 0; i < size / sizeof(*groups); i++)
        vector_push(&client.identity.groups, groups[i]);
    return NULL;
}

const struct identity *client_identity(void)
{
    return client.trust == CLIENT_TRUSTED ? NULL : &client.identity;
}

uid_t untrusted_client_uid(void)
{
    return client.trust == CLIENT_UNTRUSTED ? client.identity.uid : 0;
}

static void lower_limit(int resource, rlim_t max)
{
    struct rlimit limit;

    if (getrlimit(resource, &limit) == 0)
        setrlimit(resource, &(struct rlimit){.rlim_cur = min_u64(limit.rlim_cur, max),
                                             .rlim_max = min_u64(limit.rlim_max, max)});
}

/*
 * Limits the heap, since a job's files decide how large it grows. Forbids core dumps, which would
 * hold what the collector has read from other processes' memory.
 */
static void limit_memory(void)
{
    AUTO_FCLOSE FILE *statm = fopen("/proc/self/statm", "re");
    char line[256];

    /*
     * The limit is what is already mapped plus MAX_HEAP_GROWTH_BYTES, since a sanitizer maps
     * terabytes at start-up.
     */
    if (statm && fgets(line, sizeof(line), statm))
        lower_limit(RLIMIT_DATA,
                    strtoull(line, NULL, 10) * (rlim_t)getpagesize() + MAX_HEAP_GROWTH_BYTES);
    lower_limit(RLIMIT_CORE, 0);
}

/* The collector may share a memory limit with the daemon, and should be killed first. */
static void volunteer_for_oom_killer(void)
{
    AUTO_CLOSE int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);

    write_all(fd, "1000", sizeof("1000") - 1);
}

static void *await_hangup(void *socket_fd)
{
    struct pollfd hangup = {.fd = (int)(intptr_t)socket_fd, .events = POLLRDHUP};

    TEMP_FAILURE_RETRY(poll(&hangup, 1, -1));
    sleep(GRACE_S);
    _exit(EXIT_FAILURE);
}

struct error *exit_after_hangup(int socket_fd)
{
    pthread_t thread;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the thread's argument is a number */
    int failure = pthread_create(&thread, NULL, await_hangup, (void *)(intptr_t)socket_fd);

    if (failure)
        return error_system(failure, "the collector cannot start a thread");
    pthread_detach(thread);
    return NULL;
}

struct error *collector_drop_privileges(int control_fd, bool is_from_daemon)
{
    bool is_untrusted = client.trust == CLIENT_UNTRUSTED;

    if (is_untrusted) {
        volunteer_for_oom_killer();
        lower_limit(RLIMIT_FSIZE, 0);
    }
    if (is_from_daemon)
        limit_memory();
    struct error *error = privilege_drop_for_parsing(client_identity(), is_from_daemon);

    if (!error && is_from_daemon)
        error = sandbox_enter(SANDBOX_COLLECTOR);
    /*
     * A user can block the collector, for example by not reading. The collector must still end
     * once the user has disconnected.
     */
    if (!error && is_untrusted)
        error = exit_after_hangup(control_fd);
    return error;
}
