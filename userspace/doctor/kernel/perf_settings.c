// SPDX-License-Identifier: BSD-2-Clause
/* Checks perf_event_paranoid, kptr_restrict and Yama's ptrace_scope. */
#include "doctor/kernel/perf_settings.h"

#include <errno.h>

#include "base/text.h"
#include "doctor/core/proc.h"
#include "doctor/kernel/privileges.h"
#include "doctor/kernel/seccomp.h"

struct setting {
    const char *check_name;
    const char *name;  /* the sysctl's path under /proc/sys/kernel */
    const char *works; /* the result to show if the operation works */
    const char *impact;
    cap_value_t capability;
    const char *capability_name;
    int needs_capability_from; /* at this value and above, the operation needs `capability` */
    int refuses_all_from;      /* at this value and above, even root is refused */
    bool is_locked_at_max;     /* once at `refuses_all_from`, it stays there until a reboot */
};

static const struct setting perf_events = {
    .check_name = "perf events",
    .name = "perf_event_paranoid",
    .works = "sampling works",
    .impact = LOST_PERF_EVENTS,
    .capability = CAP_SYS_ADMIN,
    .capability_name = "CAP_SYS_ADMIN",
    .needs_capability_from = 3, /* a level that Debian's kernels add */
    .refuses_all_from = INT_MAX,
};

static const struct setting kernel_symbols = {
    .check_name = "kernel symbols",
    .name = "kptr_restrict",
    .works = "readable",
    .impact = LOST_KERNEL_SYMBOLS,
    .capability = CAP_SYSLOG,
    .capability_name = "CAP_SYSLOG",
    .needs_capability_from = 0, /* except at 0 with a low perf_event_paranoid */
    .refuses_all_from = 2,
};

static const struct setting job_memory = {
    .check_name = "job memory",
    .name = "yama/ptrace_scope",
    .works = "readable",
    .impact = "with the probes, the names of Python's frames",
    .capability = CAP_SYS_PTRACE,
    .capability_name = "CAP_SYS_PTRACE",
    .needs_capability_from = 1,
    .refuses_all_from = 3,
    .is_locked_at_max = true,
};

static char *sysctl_name(const struct setting *setting)
{
    char *name = format_string("kernel.%s", setting->name), *slash = strchr(name, '/');

    if (slash)
        *slash = '.';
    return name;
}

static void suggest_lowering(struct check *check, const struct host *host,
                             const struct setting *setting)
{
    AUTO_FREE char *name = sysctl_name(setting);
    const char *where = host->container == CONTAINER_NONE ? "" : " on the host";
    int value = setting->refuses_all_from - 1;

    if (setting->is_locked_at_max) {
        check_set_remedy(check,
                         "it cannot be lowered while the kernel runs. Put this in the last file "
                         "of /etc/sysctl.d%s, and reboot",
                         where);
        check_add_command(check, "%s = %d", name, value);
    } else {
        check_set_remedy(check, "lower it%s, and keep that in /etc/sysctl.d", where);
        check_add_command(check, "sudo sysctl -w %s=%d", name, value);
    }
}

static void suggest_remedy(struct check *check, const struct host *host,
                           const struct setting *setting, int value)
{
    if (setting == &perf_events && seccomp_refuses_perf_events())
        check_set_remedy(check, "have the seccomp filter allow perf_event_open, as said above");
    else if (value >= setting->refuses_all_from)
        suggest_lowering(check, host, setting);
    else if (value >= setting->needs_capability_from && host_lacks(host, setting->capability))
        privileges_set_remedy(check, host);
    else if (setting == &perf_events && host->trial.perf_events.errnum == EPERM)
        check_set_remedy(check,
                         "raise the limit on locked memory (ulimit -l), or grant CAP_IPC_LOCK");
    else if (!container_set_remedy(check, host->container,
                                   (struct container_setting){
                                       .flags = "--privileged",
                                       .yaml = "securityContext:\n  privileged: true",
                                   }))
        check_set_remedy(check,
                         "no setting explains it: see what SELinux, AppArmor or a sandbox denies");
}

/*
 * The result of the attempt decides the check. The sysctl's value only explains a failure, or
 * predicts one if the attempt could not be made.
 */
static void check_setting(struct checks *checks, const struct host *host,
                          const struct setting *setting, const struct attempt *attempt)
{
    struct check *check = checks_add(checks, setting->check_name);
    int value = kernel_setting(setting->name);
    const char *name = basename(setting->name);
    AUTO_FREE char *state = value == SETTING_ABSENT ? format_string("no %s", name)
                                                    : format_string("%s is %d", name, value);

    if (attempt_worked(attempt)) {
        check_set_result(check, CHECK_OK, "%s; %s", setting->works, state);
        return;
    }
    if (attempt_failed(attempt)) {
        check_set_from_message(check, CHECK_WARNING, attempt->failure);
        text_append(&check->found, "; ", state);
    } else if (value >= setting->refuses_all_from) {
        check_set_result(check, CHECK_WARNING, "%s, which refuses even root", state);
    } else if (value > 0 && value >= setting->needs_capability_from &&
               host_lacks(host, setting->capability)) {
        check_set_result(check, CHECK_WARNING, "%s, which requires %s", state,
                         setting->capability_name);
    } else {
        host_skip_check(host, check);
        text_append(&check->found, "; ", state);
        return;
    }
    check_set_impact(check, setting->impact);
    suggest_remedy(check, host, setting, value);
}

void check_perf_settings(struct checks *checks, const struct host *host)
{
    check_setting(checks, host, &perf_events, &host->trial.perf_events);
    check_setting(checks, host, &kernel_symbols, &host->trial.kernel_symbols);
    check_setting(checks, host, &job_memory, &host->trial.job_memory);
}
