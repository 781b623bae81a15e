// SPDX-License-Identifier: BSD-2-Clause
/* Checks and changes the process's ids and capabilities. */
#include "privilege/privilege.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <sched.h>
#include <sys/capability.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>

#include "base/units.h"
#include "formats/probe_events.h"

DEFINE_GUARD(cap_t, cap_free)
#define AUTO_CAPABILITIES CLEANUP(cap_free_indirect)

static bool has_capability(cap_t held, cap_value_t capability)
{
    cap_flag_value_t value = CAP_CLEAR;

    return held && cap_get_flag(held, capability, CAP_EFFECTIVE, &value) == 0 && value == CAP_SET;
}

struct error *privilege_check(void)
{
    cap_t held = cap_get_proc();
    bool is_admin = has_capability(held, CAP_SYS_ADMIN);
    bool has_bpf = is_admin || has_capability(held, CAP_BPF);
    bool has_perfmon = is_admin || has_capability(held, CAP_PERFMON);

    cap_free(held);
    if (has_bpf && has_perfmon)
        return NULL;
    const char *missing = "CAP_BPF and CAP_PERFMON";
    const char *remedy =
        "run as root or as a user who may use sudo, or have root start `stallplane daemon`";

    if (has_bpf)
        missing = "CAP_PERFMON";
    else if (has_perfmon)
        missing = "CAP_BPF";
    if (geteuid() == 0)
        remedy = "start the container with --cap-add SYS_ADMIN";
    return error_new("loading the probes needs %s (%s)", missing, remedy);
}

bool privilege_is_admin(void)
{
    cap_t held = cap_get_proc();
    bool is_admin = has_capability(held, CAP_SYS_ADMIN);

    cap_free(held);
    return is_admin;
}

const char *privilege_missing_features(void)
{
    if (privilege_is_admin())
        return NULL;
    return "without CAP_SYS_ADMIN there are no uprobes, so a framework's steps are "
           "inferred (\"stallplane doctor\" lists what else is missing)";
}

bool privilege_may_trace_any(void)
{
    AUTO_CAPABILITIES cap_t held = cap_get_proc();

    return has_capability(held, CAP_SYS_PTRACE);
}

bool privilege_has_any(void)
{
    AUTO_CAPABILITIES cap_t held = cap_get_proc(), none = cap_init();

    return geteuid() == 0 || cap_compare(held, none) != 0;
}

void identity_deinit(struct identity *identity)
{
    vector_deinit(&identity->groups);
}

/*
 * Drops every capability that is not in `wanted`. Also sets no_new_privs, and makes the process
 * undumpable.
 */
static bool keep_capabilities(uint64_t wanted)
{
    AUTO_CAPABILITIES cap_t held = cap_get_proc(), kept = cap_init();

    if (!held || !kept)
        return false;
    for (cap_value_t capability = 0; capability <= CAP_LAST_CAP; capability++) {
        cap_flag_value_t value = CAP_CLEAR;

        if (wanted >> capability & 1)
            cap_get_flag(held, capability, CAP_PERMITTED, &value);
        cap_set_flag(kept, CAP_PERMITTED, 1, &capability, value);
        cap_set_flag(kept, CAP_EFFECTIVE, 1, &capability, value);
    }
    return cap_set_proc(kept) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0;
}

/* Changes the ids but keeps the capabilities, which the caller must then give up. */
static bool set_ids(uid_t uid, gid_t gid, const gid_t *groups, size_t group_count)
{
    AUTO_CAPABILITIES cap_t held = cap_get_proc();

    return held && prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0) == 0 && setgroups(group_count, groups) == 0 &&
           setresgid(gid, gid, gid) == 0 && setresuid(uid, uid, uid) == 0 &&
           cap_set_proc(held) == 0;
}

/* setfsuid and setfsgid report no failure. Given an invalid id, they return the current one. */
static bool set_file_ids(uid_t uid, gid_t gid)
{
    setfsgid(gid);
    setfsuid(uid);
    errno = EPERM;
    return (uid_t)setfsuid((uid_t)-1) == uid && (gid_t)setfsgid((gid_t)-1) == gid;
}

struct error *privilege_drop_capabilities(void)
{
    return keep_capabilities(0) ? NULL : error_system(errno, "cannot give up capabilities");
}

struct error *privilege_drop_for_parsing(const struct identity *reader, bool must_leave_root)
{
    bool is_done = true;

    if (reader)
        is_done = set_ids(UNUSED_ID, UNUSED_ID, reader->groups.items, reader->groups.count) &&
                  set_file_ids(reader->uid, reader->gid);
    else if (geteuid() == 0)
        is_done = set_ids(UNUSED_ID, UNUSED_ID, NULL, 0) || !must_leave_root;
    if (!is_done)
        return error_remedy(error_system(errno, "the collector cannot give up its ids"),
                            "it needs CAP_SETUID and CAP_SETGID");
    return privilege_drop_capabilities();
}

struct error *privilege_become_job(const struct identity *job, int namespace_fd)
{
    uint64_t wanted = job->capabilities & (1U << CAP_DAC_OVERRIDE | 1U << CAP_DAC_READ_SEARCH);

    if (!set_ids(job->uid, job->gid, job->groups.items, job->groups.count))
        return error_system(errno, "cannot become user %u", job->uid);
    /*
     * Keep no capability if the job's user namespace cannot be entered. The job's capabilities are
     * meant for that namespace, and would grant far more in this one.
     */
    if (namespace_fd >= 0 && setns(namespace_fd, CLONE_NEWUSER) < 0)
        wanted = 0;
    return keep_capabilities(wanted) ? NULL : error_system(errno, "cannot give up capabilities");
}

struct error *privilege_become_owner(const struct identity *owner)
{
    if (geteuid() == 0 && (owner->uid != 0 || owner->gid != getegid()) &&
        !set_ids(owner->uid, owner->gid, owner->groups.items, owner->groups.count))
        return error_system(errno, "cannot become user %u", owner->uid);
    if (!keep_capabilities(geteuid() == 0 ? UINT64_MAX : HARMLESS_CAPABILITIES))
        return error_system(errno, "cannot give up capabilities");
    return NULL;
}

struct error *privilege_drop_to_user(const char *name)
{
    if (geteuid() == 0) {
        const struct passwd *user = getpwnam(name);

        if (!user || !user->pw_uid)
            return error_new("there is no unprivileged user \"%s\" (set `user` in [daemon])", name);
        if (!set_ids(user->pw_uid, user->pw_gid, NULL, 0))
            return error_remedy(error_system(errno, "cannot become the user %s", name),
                                "the daemon needs CAP_SETUID and CAP_SETGID");
    }
    return privilege_drop_capabilities();
}

static bool id_from_environment(const char *name, uint64_t *id)
{
    const char *text = getenv(name);

    return text && parse_unsigned(text, id) && *id < UINT32_MAX;
}

struct error *privilege_return_to_user(void)
{
    uint64_t uid, gid;

    if (geteuid() != 0 || !id_from_environment("SUDO_UID", &uid) ||
        !id_from_environment("SUDO_GID", &gid) || uid == 0)
        return NULL;

    const struct passwd *user = getpwuid((uid_t)uid);
    if (user) {
        setenv("HOME", user->pw_dir, 1);
        setenv("USER", user->pw_name, 1);
        setenv("LOGNAME", user->pw_name, 1);
    }
    if ((user ? initgroups(user->pw_name, (gid_t)gid) : setgroups(0, NULL)) < 0 ||
        setgid((gid_t)gid) < 0 || setuid((uid_t)uid) < 0)
        return error_remedy(error_system(errno, "cannot become user %u", (unsigned)uid),
                            "unset SUDO_UID to run the job as root");
    return NULL;
}

/* Undo the set-user-ID bit first, or the caller could become any user by setting SUDO_UID. */
struct error *privilege_return_to_caller(void)
{
    uid_t uid = getuid();
    gid_t gid = getgid();

    if ((getegid() != gid && setresgid(gid, gid, gid) < 0) ||
        (geteuid() != uid && setresuid(uid, uid, uid) < 0))
        return error_system(errno, "cannot become user %u", uid);
    struct error *error = privilege_return_to_user();

    if (error || geteuid() == 0)
        return error;
    AUTO_CAPABILITIES cap_t none = cap_init();

    return cap_set_proc(none) < 0 ? error_system(errno, "cannot give up capabilities") : NULL;
}

/* Withholds only the tracing capabilities. The job keeps others, such as CAP_IPC_LOCK for RDMA. */
void privilege_withhold_from_job(void)
{
    static const cap_value_t tracing[] = {CAP_BPF,        CAP_PERFMON, CAP_SYS_ADMIN,
                                          CAP_SYS_PTRACE, CAP_SYSLOG,  CAP_CHECKPOINT_RESTORE};
    cap_t held = cap_get_proc();

    /* Clearing a capability from the inheritable set also clears it from the ambient set. */
    if (!held ||
        cap_set_flag(held, CAP_INHERITABLE, ARRAY_LENGTH(tracing), tracing, CAP_CLEAR) < 0 ||
        cap_set_proc(held) < 0)
        cap_reset_ambient();
    cap_free(held);
}

/* The daemon has no CAP_CHOWN, but a file's owner may give it to any of the owner's groups. */
int privilege_set_file_group(int fd, gid_t gid)
{
    AUTO_FREE gid_t *before = allocate(NGROUPS_MAX, sizeof(*before));
    int count = getgroups(NGROUPS_MAX, before);
    bool has_joined = count >= 0 && setgroups(1, &gid) == 0;
    int failure = fchownat(fd, "", (uid_t)-1, gid, AT_EMPTY_PATH) < 0 ? errno : 0;

    if (has_joined && setgroups((size_t)count, before) < 0)
        failure = errno;
    return failure;
}
