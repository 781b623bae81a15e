// SPDX-License-Identifier: BSD-2-Clause
#include "collect/privilege.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <sys/capability.h>

#include "base/units.h"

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
    return error_new(
        "loading the probes needs %s (%s)",
        has_bpf       ? "CAP_PERFMON"
        : has_perfmon ? "CAP_BPF"
                      : "CAP_BPF and CAP_PERFMON",
        geteuid() == 0
            ? "start the container with --cap-add SYS_ADMIN"
            : "run as root or as a user who may use sudo, or have root start `stallplane daemon`");
}

bool privilege_is_admin(void)
{
    cap_t held = cap_get_proc();
    bool is_admin = has_capability(held, CAP_SYS_ADMIN);

    cap_free(held);
    return is_admin;
}

const char *privilege_shortfall(void)
{
    return privilege_is_admin()
               ? NULL
               : "without CAP_SYS_ADMIN there are no uprobes, so a framework's steps are "
                 "inferred (\"stallplane doctor\" lists what else is missing)";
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

/* Others, such as CAP_IPC_LOCK for RDMA, were granted to the job and not to us. */
void privilege_withhold_from_job(void)
{
    static const cap_value_t ours[] = {CAP_BPF,        CAP_PERFMON, CAP_SYS_ADMIN,
                                       CAP_SYS_PTRACE, CAP_SYSLOG,  CAP_CHECKPOINT_RESTORE};
    cap_t held = cap_get_proc();

    /* What is not inheritable is not ambient either. */
    if (!held || cap_set_flag(held, CAP_INHERITABLE, ARRAY_LENGTH(ours), ours, CAP_CLEAR) < 0 ||
        cap_set_proc(held) < 0)
        cap_reset_ambient();
    cap_free(held);
}
