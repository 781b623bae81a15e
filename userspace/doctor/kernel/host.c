// SPDX-License-Identifier: BSD-2-Clause
/* Works out which privileges a collector would have on this host. */
#include "doctor/kernel/host.h"

#include "doctor/core/proc.h"
#include "privilege/privilege.h"
#include "recording/daemon_client.h"

void host_init(struct host *host)
{
    AUTO_ERROR struct error *missing = privilege_check();
    pid_t daemon = 0;

    host->container = container_detect();
    host->daemon_refusal = missing ? daemon_check(daemon_socket_path(NULL), &daemon) : NULL;
    host->daemon = host->daemon_refusal ? 0 : daemon;
    sudo_init(&host->sudo, host->daemon > 0);
    probe_trial_run(&host->trial);
}

void host_deinit(struct host *host)
{
    error_destroy(host->daemon_refusal);
    sudo_deinit(&host->sudo);
}

/* A `pid` of 0 means this process. */
static bool is_held(pid_t pid, cap_value_t capability)
{
    cap_t held = cap_get_pid(pid);
    cap_flag_value_t value = CAP_CLEAR;

    cap_get_flag(held, capability, CAP_EFFECTIVE, &value);
    cap_free(held);
    return value == CAP_SET;
}

enum capability_status host_capability_status(const struct host *host, cap_value_t capability)
{
    bool is_part_of_admin = capability == CAP_BPF || capability == CAP_PERFMON;

    if (host->daemon) {
        if (is_held(host->daemon, capability) ||
            (is_part_of_admin && is_held(host->daemon, CAP_SYS_ADMIN)))
            return CAPABILITY_BY_DAEMON;
        return CAPABILITY_NOT_BY_DAEMON;
    }
    if (has_own_user_namespace())
        return CAPABILITY_NAMESPACED;
    if (is_held(0, capability))
        return CAPABILITY_HELD;
    if (is_part_of_admin && is_held(0, CAP_SYS_ADMIN))
        return CAPABILITY_IMPLIED;
    bool is_in_bounding_set =
        cap_get_bound(capability) == 1 || (is_part_of_admin && cap_get_bound(CAP_SYS_ADMIN) == 1);

    if (!is_in_bounding_set)
        return CAPABILITY_NOT_IN_BOUNDING_SET;
    if (host->sudo.answer == SUDO_ALLOWS)
        return CAPABILITY_BY_SUDO;
    return host->sudo.answer == SUDO_UNSURE ? CAPABILITY_UNSURE : CAPABILITY_MISSING;
}

bool host_lacks(const struct host *host, cap_value_t capability)
{
    return host_capability_status(host, capability) >= CAPABILITY_MISSING;
}

void host_skip_check(const struct host *host, struct check *check)
{
    if (host->trial.is_privileged) {
        check_set_result(check, CHECK_SKIPPED, "the probes did not get that far");
    } else if (host->daemon) {
        check_set_result(check, CHECK_SKIPPED, "left to the daemon, whose log says if this fails");
    } else if (host_lacks(host, CAP_BPF) || host_lacks(host, CAP_PERFMON)) {
        check_set_result(check, CHECK_SKIPPED, "needs CAP_BPF and CAP_PERFMON to try");
    } else {
        check_set_result(check, CHECK_SKIPPED, "needs root to try: sudo stallplane doctor");
    }
}
