// SPDX-License-Identifier: BSD-2-Clause
/* Checks the kernel features and restrictions that decide whether the probes can run. */
#include "doctor/kernel/kernel.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/btf.h>
#include <sys/utsname.h>

#include "base/files.h"
#include "doctor/core/proc.h"
#include "doctor/kernel/privileges.h"
#include "doctor/kernel/seccomp.h"

#define BTF_DIRECTORY "/sys/kernel/btf"
#define BTF_PATH BTF_DIRECTORY "/vmlinux"
#define LOCKDOWN_PATH "/sys/kernel/security/lockdown"

static void check_container(struct check *check, const struct host *host)
{
    const char *name = container_name(host->container);

    if (!has_own_pid_namespace()) {
        check_set_result(check, CHECK_OK, "%s", name);
        return;
    }
    check_set_result(check, CHECK_OK, "%s, with its own PID namespace", name);
    check_set_impact(check, "the view of the host's processes; jobs started here do not need it");
    container_set_remedy(check, host->container,
                         (struct container_setting){
                             .flags = "--pid=host",
                             .yaml = "hostPID: true",
                             .is_in_pod_spec = true,
                         });
}

static void check_proc(struct check *check, const struct host *host)
{
    if (procfs_matches_pid_namespace()) {
        check_set_result(check, CHECK_OK, "belongs to this PID namespace");
        return;
    }
    bool is_mounted = access("/proc/version", F_OK) == 0;

    if (is_mounted && host_capability_status(host, CAP_SYS_ADMIN) <= CAPABILITY_BY_SUDO) {
        check_set_result(check, CHECK_OK,
                         "another PID namespace's, so the collector mounts its own");
        return;
    }
    if (is_mounted)
        check_set_result(check, CHECK_FAILED, "belongs to another PID namespace");
    else
        check_set_result(check, CHECK_FAILED, "not mounted");
    check_set_impact(check, "the job's processes, which cannot be found by their ids");
    check_set_remedy(check,
                     "mount this namespace's own, and bind no other over it. With unshare, add "
                     "--mount-proc; with nsenter, --mount. Or start a shell with");
    check_add_command(check, "sudo unshare --mount-proc");
}

static void check_btf(struct check *check, const struct host *host)
{
    AUTO_CLOSE int fd = open(BTF_PATH, O_RDONLY | O_CLOEXEC);
    int errnum = errno;
    uint16_t magic;

    if (fd >= 0 && read_all_at(fd, 0, sizeof(magic), &magic) && magic == BTF_MAGIC) {
        check_set_result(check, CHECK_OK, BTF_PATH);
        return;
    }
    check_set_result(check, CHECK_FAILED, BTF_PATH ": %s", fd < 0 ? strerror(errnum) : "not BTF");
    check_set_impact(check, LOST_PROBES);
    if (container_set_remedy(check, host->container,
                             (struct container_setting){
                                 .flags = "-v " BTF_DIRECTORY ":" BTF_DIRECTORY ":ro",
                                 .yaml = "volumes:\n"
                                         "- {name: btf, hostPath: {path: " BTF_DIRECTORY "}}\n"
                                         "containers:\n"
                                         "- volumeMounts:\n"
                                         "  - {name: btf, mountPath: " BTF_DIRECTORY "}",
                                 .is_in_pod_spec = true,
                             })) {
        check_set_remedy(check,
                         "if the host lacks it too, boot a kernel built with "
                         "CONFIG_DEBUG_INFO_BTF=y. Otherwise %s",
                         check->remedy);
    } else if (access("/sys/kernel", F_OK) < 0) {
        check_set_remedy(check, "mount /sys");
        check_add_command(check, "sudo mount -t sysfs sysfs /sys");
    } else {
        check_set_remedy(check, "boot a kernel built with CONFIG_DEBUG_INFO_BTF=y, as those of "
                                "Debian, Ubuntu and RHEL 9.1 and later are");
    }
}

static void check_user_namespace(struct check *check, const struct host *host)
{
    if (access("/proc/self/ns", F_OK) < 0) {
        check_set_result(check, CHECK_SKIPPED, "/proc does not show this process");
        return;
    }
    if (!has_own_user_namespace()) {
        check_set_result(check, CHECK_OK, "the host's");
        return;
    }
    if (host->daemon) {
        check_set_result(check, CHECK_OK, "not the host's, but the daemon loads the probes");
        return;
    }
    check_set_result(check, CHECK_FAILED, "not the host's, so even root may not load probes");
    check_set_impact(check, LOST_PROBES);
    struct container_setting setting = {
        .flags = "--userns=host",
        .yaml = "hostUsers: true",
        .is_in_pod_spec = true,
    };

    if (!container_set_remedy(check, host->container, setting))
        check_set_remedy(check,
                         "run stallplane outside it: not under `unshare --user`, in a sandbox "
                         "or in an unprivileged container");
    else if (host->container != CONTAINER_KUBERNETES)
        check_set_remedy(check, "a rootless container cannot leave it. As the host's root, %s",
                         check->remedy);
}

static void check_lockdown(struct check *check, const struct host *host)
{
    AUTO_FREE char *modes = first_line_of(LOCKDOWN_PATH);
    bool has_loaded = attempt_worked(&host->trial.probes);

    if (modes && strstr(modes, "[confidentiality]")) {
        check_set_result(check, has_loaded ? CHECK_WARNING : CHECK_FAILED,
                         "confidentiality, which forbids probes to read the kernel");
        check_set_impact(check, LOST_PROBES);
        check_set_remedy(check,
                         "boot the host with lockdown=integrity on the kernel's command line, "
                         "in place of lockdown=confidentiality. If Secure Boot chose the mode, "
                         "turn that off");
    } else if (modes && strstr(modes, "[integrity]")) {
        check_set_result(check, CHECK_OK, "integrity, which allows the probes");
    } else if (modes && strstr(modes, "[none]")) {
        check_set_result(check, CHECK_OK, "none");
    } else if (has_loaded) {
        check_set_result(check, CHECK_OK, "does not stop the probes");
    } else {
        check_set_result(check, CHECK_SKIPPED, "cannot read " LOCKDOWN_PATH);
    }
}

static void suggest_remedy_for_refusal(struct check *check, const struct host *host)
{
    int errnum = host->trial.probes.errnum;

    /*
     * Under lockdown the verifier reports unknown helpers, not EPERM. This remedy mentions lockdown
     * because check_lockdown can miss it: a container hides the mode.
     */
    if (errnum != EPERM) {
        check_set_remedy(check,
                         "boot a kernel with BPF task storage and task iterators, as from Linux "
                         "5.15 and RHEL 9.1 (RHEL 8 and 9.0 have no probes), and without "
                         "lockdown=confidentiality. This shows why it refuses");
        check_add_command(check, "stallplane record --verbose -- true");
    } else if (!container_set_remedy(
                   check, host->container,
                   (struct container_setting){
                       .flags = "--security-opt apparmor=unconfined --security-opt label=disable",
                       .yaml = "securityContext:\n"
                               "  appArmorProfile: {type: Unconfined}\n"
                               "  seLinuxOptions: {type: spc_t}",
                   })) {
        check_set_remedy(check, "let it use bpf in the policy of SELinux or AppArmor. This shows "
                                "what they denied");
        check_add_command(check, "sudo journalctl -b --grep 'denied|DENIED'");
    }
}

static void check_probes(struct check *check, const struct host *host, bool has_earlier_failure)
{
    const struct probe_trial *trial = &host->trial;
    struct utsname kernel;

    uname(&kernel);
    if (!trial->probes.was_made) {
        host_skip_check(host, check);
    } else if (attempt_failed(&trial->probes)) {
        check_set_from_message(check, CHECK_FAILED, trial->probes.failure);
        check_set_impact(check, LOST_PROBES);
        if (has_earlier_failure)
            check_set_remedy(check, "fix the checks that failed above");
        else
            suggest_remedy_for_refusal(check, host);
    } else if (!trial->knows_wakers) {
        check_set_result(check, CHECK_WARNING,
                         "loaded, but cannot tell an interrupt from a thread");
        check_set_impact(check, "who ended each wait, and so causes in other threads");
        check_set_remedy(check, "use a distribution's kernel, and report this one: Linux %s",
                         kernel.release);
    } else {
        check_set_result(check, CHECK_OK, "loaded and attached, on Linux %s", kernel.release);
    }
}

static void check_uprobes(struct check *check, const struct host *host)
{
    const struct probe_trial *trial = &host->trial;

    if (!trial->uprobes.was_made) {
        host_skip_check(host, check);
    } else if (attempt_failed(&trial->uprobes)) {
        check_set_result(check, CHECK_WARNING, "%s", trial->uprobes.failure);
        check_set_impact(check, LOST_UPROBES);
        if (host_lacks(host, CAP_SYS_ADMIN))
            privileges_set_remedy(check, host);
        else if (attempt_failed(&trial->perf_events))
            check_set_remedy(check, "fix the perf events check, since a uprobe is a perf event");
        else
            check_set_remedy(check,
                             "boot a kernel built with CONFIG_UPROBE_EVENTS=y, or mark steps "
                             "with NVTX ranges or stallplane.h");
    } else if (!trial->has_safe_return_probes) {
        check_set_result(check, CHECK_WARNING,
                         "a return probe can kill processes in containers here");
        check_set_impact(check, "TensorFlow's own steps, which are then inferred");
        check_set_remedy(check,
                         "update the kernel, or mark steps with NVTX ranges or stallplane.h");
    } else {
        check_set_result(check, CHECK_OK, "one was attached, and fired");
    }
}

void check_kernel(struct checks *checks, const struct host *host)
{
    check_container(checks_add(checks, "container"), host);
    check_proc(checks_add(checks, "/proc"), host);
    check_btf(checks_add(checks, "BTF"), host);
    check_user_namespace(checks_add(checks, "user namespace"), host);
    check_seccomp(checks_add(checks, "seccomp"), host);
    check_lockdown(checks_add(checks, "lockdown"), host);
    bool has_earlier_failure = checks_count(checks, CHECK_FAILED) > 0;

    check_probes(checks_add(checks, "probes"), host, has_earlier_failure);
    check_uprobes(checks_add(checks, "uprobes"), host);
}
