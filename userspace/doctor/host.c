// SPDX-License-Identifier: BSD-2-Clause
#include "doctor/host.h"

#include "doctor/proc.h"

void host_init(struct host *host)
{
    host->container = container_detect();
    sudo_init(&host->sudo);
    probe_trial_run(&host->trial);
}

void host_deinit(struct host *host)
{
    sudo_deinit(&host->sudo);
}

static bool is_held(cap_value_t capability)
{
    cap_t held = cap_get_proc();
    cap_flag_value_t value = CAP_CLEAR;

    cap_get_flag(held, capability, CAP_EFFECTIVE, &value);
    cap_free(held);
    return value == CAP_SET;
}

enum grant host_grant(const struct host *host, cap_value_t capability)
{
    bool is_part_of_admin = capability == CAP_BPF || capability == CAP_PERFMON;

    if (has_own_user_namespace())
        return GRANT_POWERLESS;
    if (is_held(capability))
        return GRANT_HELD;
    if (is_part_of_admin && is_held(CAP_SYS_ADMIN))
        return GRANT_IMPLIED;
    if (cap_get_bound(capability) != 1 && !(is_part_of_admin && cap_get_bound(CAP_SYS_ADMIN) == 1))
        return GRANT_OUT_OF_BOUNDS;
    if (host->sudo.answer == SUDO_ALLOWS)
        return GRANT_BY_SUDO;
    return host->sudo.answer == SUDO_UNSURE ? GRANT_UNSURE : GRANT_NONE;
}

bool host_lacks(const struct host *host, cap_value_t capability)
{
    return host_grant(host, capability) >= GRANT_NONE;
}

void host_skip(const struct host *host, struct check *check)
{
    if (host->trial.is_privileged) {
        check_found(check, CHECK_SKIPPED, "the probes did not get that far");
    } else if (host_lacks(host, CAP_BPF) || host_lacks(host, CAP_PERFMON)) {
        check_found(check, CHECK_SKIPPED, "it takes CAP_BPF and CAP_PERFMON to try");
    } else {
        check_found(check, CHECK_SKIPPED, "it takes root to try: sudo stallplane doctor");
    }
}
