// SPDX-License-Identifier: BSD-2-Clause
#include "collect/confinement.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/capability.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/files.h"
#include "collect/local_socket.h"
#include "collect/sandbox.h"

#define GRACE_S 10 /* finishing takes three at most, and taking the probes away one or two */
#define MAX_GROWTH_BYTES (1U << 30)
/* Not `nobody`, which has processes. Root's id alone would let us write to /proc/sys. */
#define UNUSED_ID (UINT32_MAX - 1)

struct watchdog_start {
    int control_fd;
    sem_t is_done;
    struct error *error;
};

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

static bool is_held(cap_t held, cap_value_t capability)
{
    cap_flag_value_t value = CAP_CLEAR;

    return held && cap_get_flag(held, capability, CAP_PERMITTED, &value) == 0 && value == CAP_SET;
}

/* Keeps the capabilities. */
static bool leave_own_ids(const gid_t *groups, size_t group_count)
{
    cap_t held = cap_get_proc();
    bool is_done = held && prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0) == 0 &&
                   setgroups(group_count, groups) == 0 &&
                   setresgid(UNUSED_ID, UNUSED_ID, UNUSED_ID) == 0 &&
                   setresuid(UNUSED_ID, UNUSED_ID, UNUSED_ID) == 0 && cap_set_proc(held) == 0;

    cap_free(held);
    return is_done;
}

static bool take_ids(int control_fd)
{
    struct peer user = socket_peer(control_fd);
    AUTO_FREE gid_t *groups = allocate(NGROUPS_MAX, sizeof(*groups));
    socklen_t size = NGROUPS_MAX * sizeof(*groups);

    if (getsockopt(control_fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) < 0 ||
        !leave_own_ids(groups, size / sizeof(*groups)))
        return false;
    setfsgid(user.gid);
    setfsuid(user.uid);
    errno = EPERM;
    return user.uid && confined_uid() == user.uid && confined_gid() == user.gid;
}

/* Yama asks for CAP_SYS_PTRACE even of the user. The modes of the files in /proc still apply. */
static bool keep_only_tracing_capabilities(bool reads_any_file)
{
    cap_t held = cap_get_proc(), wanted = cap_init();
    cap_value_t reading =
        is_held(held, CAP_DAC_READ_SEARCH) ? CAP_DAC_READ_SEARCH : CAP_DAC_OVERRIDE;
    cap_value_t kept[] = {CAP_BPF,    CAP_PERFMON,  CAP_SYS_ADMIN, CAP_SYS_PTRACE,
                          CAP_SYSLOG, CAP_IPC_LOCK, reading};

    for (size_t i = 0; wanted && i < ARRAY_LENGTH(kept); i++) {
        if (!is_held(held, kept[i]) || (kept[i] == reading && !reads_any_file))
            continue;
        cap_set_flag(wanted, CAP_PERMITTED, 1, &kept[i], CAP_SET);
        cap_set_flag(wanted, CAP_EFFECTIVE, 1, &kept[i], CAP_SET);
    }
    bool is_done = held && wanted && cap_set_proc(wanted) == 0;

    cap_free(held);
    cap_free(wanted);
    return is_done && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0;
}

static void lower_limit(int resource, rlim_t most)
{
    struct rlimit limit;

    if (getrlimit(resource, &limit) == 0)
        setrlimit(resource,
                  &(struct rlimit){min_u64(limit.rlim_cur, most), min_u64(limit.rlim_max, most)});
}

/* A job's files decide how large we grow. A core would hold what we have read of others' memory. */
static void limit_memory(void)
{
    AUTO_FCLOSE FILE *statm = fopen("/proc/self/statm", "re");
    char line[256];

    /* On top of what is mapped, since a sanitizer begins by mapping terabytes. */
    if (statm && fgets(line, sizeof(line), statm))
        lower_limit(RLIMIT_DATA,
                    strtoull(line, NULL, 10) * (rlim_t)getpagesize() + MAX_GROWTH_BYTES);
    lower_limit(RLIMIT_CORE, 0);
}

/* We may share a memory limit with the daemon. */
static void volunteer_for_oom_killer(void)
{
    AUTO_CLOSE int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);

    write_all(fd, "1000", sizeof("1000") - 1);
}

/* The user can make us wait, if only by not reading. That must not outlast their connection. */
static void *end_after_hangup(void *context)
{
    struct watchdog_start *start = context;
    struct pollfd hangup = {start->control_fd, POLLRDHUP};

    start->error = sandbox_enter();
    sem_post(&start->is_done);
    TEMP_FAILURE_RETRY(poll(&hangup, 1, -1));
    sleep(GRACE_S);
    _exit(EXIT_FAILURE);
}

static struct error *start_watchdog(int control_fd)
{
    struct watchdog_start start = {control_fd};
    pthread_t thread;

    sem_init(&start.is_done, 0, 0);
    int failure = pthread_create(&thread, NULL, end_after_hangup, &start);

    if (!failure) {
        TEMP_FAILURE_RETRY(sem_wait(&start.is_done));
        pthread_detach(thread);
    }
    sem_destroy(&start.is_done);
    return failure ? error_system(failure, "the daemon's collector cannot start a thread")
                   : start.error;
}

struct error *confine_to_peer(int control_fd)
{
    volunteer_for_oom_killer();
    limit_memory();
    lower_limit(RLIMIT_FSIZE, 0);
    if (!take_ids(control_fd) || !keep_only_tracing_capabilities(false))
        return error_remedy(error_system(errno, "the daemon cannot act as you"),
                            "it needs CAP_SETUID and CAP_SETGID");
    return start_watchdog(control_fd);
}

struct error *confine_to_reading(void)
{
    limit_memory();
    if ((geteuid() == 0 && !leave_own_ids(NULL, 0)) || !keep_only_tracing_capabilities(true))
        return error_remedy(error_system(errno, "the daemon's collector cannot stop being root"),
                            "it needs CAP_SETUID and CAP_SETGID");
    return NULL;
}
