// SPDX-License-Identifier: BSD-2-Clause
/* Finds out whether a seccomp filter refuses bpf or perf_event_open. */
#include "doctor/kernel/seccomp.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "doctor/core/proc.h"
#include "doctor/core/subprocess.h"

#define TIMEOUT_NS (10 * SECOND)

static bool has_filter(void)
{
    return prctl(PR_GET_SECCOMP) > 0;
}

/*
 * Makes the syscall with invalid arguments (command -1 for bpf, flags -1 for perf_event_open), so
 * that it has no effect.
 */
static void make_invalid_call(const void *number, void *errnum)
{
    *(int *)errnum = syscall(*(const long *)number, -1L, 0L, 0L, 0L, -1L) < 0 ? errno : 0;
}

/*
 * The invalid call fails with EINVAL if the filter allows it. Any other result means that the
 * filter refused the call. A filter may also refuse by killing the child, which subprocess_call
 * reports as EINTR.
 */
static bool is_refused(long number)
{
    int errnum;
    AUTO_ERROR struct error *error =
        subprocess_call(make_invalid_call, &number, TIMEOUT_NS, &errnum, sizeof(errnum));

    return error ? error->errnum == EINTR : errnum != EINVAL;
}

bool seccomp_refuses_perf_events(void)
{
    return has_filter() && is_refused(SYS_perf_event_open);
}

static void suggest_remedy(struct check *check, const struct host *host)
{
    struct container_setting unconfined = {
        .flags = "--security-opt seccomp=unconfined",
        .yaml = "securityContext:\n"
                "  seccompProfile: {type: Unconfined}",
    };
    bool is_known_container = container_set_remedy(check, host->container, unconfined);

    if (!is_known_container) {
        check_set_remedy(check, "run outside the sandbox, or allow both calls. In a systemd unit");
        check_add_command(check, "SystemCallFilter=bpf perf_event_open");
    } else if (host_capability_status(host, CAP_SYS_ADMIN) == CAPABILITY_NOT_IN_BOUNDING_SET) {
        /* check->remedy is the text that container_set_remedy has just set. */
        check_set_remedy(check,
                         "the default filter allows these calls once the capabilities below are "
                         "granted. If yours does not, %s",
                         check->remedy);
    }
}

void check_seccomp(struct check *check, const struct host *host)
{
    if (!has_filter()) {
        check_set_result(check, CHECK_OK, "no filter");
        return;
    }
    if (host->daemon) {
        check_set_result(check, CHECK_OK,
                         "a filter, which does not apply to the daemon's collector");
        return;
    }
    bool refuses_bpf = is_refused(SYS_bpf) && !attempt_worked(&host->trial.probes);
    bool refuses_perf = seccomp_refuses_perf_events();

    if (!refuses_bpf && !refuses_perf) {
        check_set_result(check, CHECK_OK, "a filter allows bpf and perf_event_open");
        return;
    }
    /*
     * Older kernels refuse an unprivileged bpf call before validating it, just as a filter would.
     */
    if (!refuses_perf && !host->trial.is_privileged &&
        kernel_setting("unprivileged_bpf_disabled") > 0) {
        check_set_result(check, CHECK_SKIPPED,
                         "bpf is refused, by a filter or because CAP_BPF is missing");
        return;
    }
    const char *calls = "bpf";

    if (refuses_perf)
        calls = refuses_bpf ? "bpf and perf_event_open" : "perf_event_open";
    check_set_result(check, refuses_bpf ? CHECK_FAILED : CHECK_WARNING, "a filter refuses %s",
                     calls);
    check_set_impact(check, refuses_bpf ? LOST_PROBES : LOST_PERF_EVENTS);
    suggest_remedy(check, host);
}
