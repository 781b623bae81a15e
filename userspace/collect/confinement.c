// SPDX-License-Identifier: BSD-2-Clause
#include "collect/confinement.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <sys/capability.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/files.h"
#include "collect/local_socket.h"

#define GRACE_S 10 /* finishing takes three at most, and taking the probes away one or two */

/* An invalid id changes nothing, and both calls return the one in force. */
uid_t confined_uid(void)
{
    uid_t uid = (uid_t)setfsuid((uid_t)-1);

    return uid == geteuid() || uid == (uid_t)-1 ? 0 : uid;
}

gid_t confined_gid(void)
{
    return (gid_t)setfsgid((gid_t)-1);
}

static bool take_ids(int control_fd)
{
    struct peer user = socket_peer(control_fd);
    AUTO_FREE gid_t *groups = allocate(NGROUPS_MAX, sizeof(*groups));
    socklen_t size = NGROUPS_MAX * sizeof(*groups);

    if (getsockopt(control_fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) < 0 ||
        setgroups(size / sizeof(*groups), groups) < 0)
        return false;
    setfsgid(user.gid);
    setfsuid(user.uid);
    errno = EPERM;
    return user.uid && confined_uid() == user.uid && confined_gid() == user.gid;
}

/* Yama asks for CAP_SYS_PTRACE even of the user. The modes of the files in /proc still apply. */
static bool keep_only_tracing_capabilities(void)
{
    static const cap_value_t kept[] = {CAP_BPF,        CAP_PERFMON, CAP_SYS_ADMIN,
                                       CAP_SYS_PTRACE, CAP_SYSLOG,  CAP_IPC_LOCK};
    cap_t held = cap_get_proc(), wanted = cap_init();

    for (size_t i = 0; held && wanted && i < ARRAY_LENGTH(kept); i++) {
        cap_flag_value_t value = CAP_CLEAR;

        cap_get_flag(held, kept[i], CAP_EFFECTIVE, &value);
        cap_set_flag(wanted, CAP_PERMITTED, 1, &kept[i], value);
        cap_set_flag(wanted, CAP_EFFECTIVE, 1, &kept[i], value);
    }
    bool is_done = held && wanted && cap_set_proc(wanted) == 0;

    cap_free(held);
    cap_free(wanted);
    return is_done && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0;
}

/* The user's job decides how large we grow, and we may share a memory limit with the daemon. */
static void volunteer_for_oom_killer(void)
{
    AUTO_CLOSE int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);

    write_all(fd, "1000", sizeof("1000") - 1);
}

/* The user can make us wait, if only by not reading. That must not outlast their connection. */
static void *end_after_hangup(void *control_fd)
{
    TEMP_FAILURE_RETRY(poll(&(struct pollfd){(int)(intptr_t)control_fd, POLLRDHUP}, 1, -1));
    sleep(GRACE_S);
    _exit(EXIT_FAILURE);
}

struct error *confine_to_peer(int control_fd)
{
    pthread_t watchdog;

    volunteer_for_oom_killer();
    if (!take_ids(control_fd) || !keep_only_tracing_capabilities())
        return error_remedy(error_system(errno, "the daemon cannot act as you"),
                            "it needs CAP_SETUID and CAP_SETGID");
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    int failure = pthread_create(&watchdog, NULL, end_after_hangup, (void *)(intptr_t)control_fd);

    if (failure)
        return error_system(failure, "the daemon's collector cannot start a thread");
    pthread_detach(watchdog);
    return NULL;
}
