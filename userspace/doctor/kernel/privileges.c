// SPDX-License-Identifier: BSD-2-Clause
/* Checks the daemon, sudo and each capability, and suggests how to get what is missing. */
#include "doctor/kernel/privileges.h"

#include <sys/prctl.h>

#include "base/text.h"
#include "doctor/core/proc.h"
#include "recording/daemon_client.h"

static const struct capability {
    const char *name;
    cap_value_t value;
    enum check_status if_missing;
    const char *purpose;
    const char *impact;
} capabilities[] = {
    {"CAP_BPF", CAP_BPF, CHECK_FAILED, "loads the probes", LOST_PROBES},
    {"CAP_PERFMON", CAP_PERFMON, CHECK_FAILED, "lets them trace", LOST_PROBES},
    {"CAP_SYS_ADMIN", CAP_SYS_ADMIN, CHECK_WARNING, "uprobes, for steps", LOST_UPROBES},
    {"CAP_SYS_PTRACE", CAP_SYS_PTRACE, CHECK_WARNING, "other users' stacks",
     "the names in another user's stacks, as of any job under sudo"},
    {"CAP_SYSLOG", CAP_SYSLOG, CHECK_WARNING, "kernel symbols", LOST_KERNEL_SYMBOLS},
};

/* Lists the capabilities that the collector would lack, with `prefix` in place of "CAP_". */
static char *list_missing(const struct host *host, const char *prefix, const char *separator)
{
    char *list = NULL;

    for (size_t i = 0; i < ARRAY_LENGTH(capabilities); i++) {
        AUTO_FREE char *name = format_string("%s%s", prefix, capabilities[i].name + strlen("CAP_"));

        if (host_lacks(host, capabilities[i].value))
            text_append(&list, separator, name);
    }
    return list ?: copy_string("");
}

static bool suggest_for_container(struct check *check, const struct host *host)
{
    /* A container's added capabilities go only to its root user. */
    bool needs_root = geteuid() != 0 && host->sudo.answer != SUDO_ALLOWS;
    AUTO_FREE char *options = list_missing(host, "--cap-add ", " ");
    AUTO_FREE char *names = list_missing(host, "", ", ");
    AUTO_FREE char *flags = format_string("%s%s", needs_root ? "--user root " : "", options);
    AUTO_FREE char *yaml = format_string("securityContext:\n%s  capabilities:\n    add: [%s]",
                                         needs_root ? "  runAsUser: 0\n" : "", names);

    return container_set_remedy(check, host->container,
                                (struct container_setting){.flags = flags, .yaml = yaml});
}

static bool bounding_set_lacks_any(const struct host *host)
{
    for (size_t i = 0; i < ARRAY_LENGTH(capabilities); i++)
        if (host_capability_status(host, capabilities[i].value) == CAPABILITY_NOT_IN_BOUNDING_SET)
            return true;
    return false;
}

void privileges_set_remedy(struct check *check, const struct host *host)
{
    if (host->daemon) {
        AUTO_FREE char *names = list_missing(host, "CAP_", " ");

        check_set_remedy(
            check,
            "have an administrator grant the daemon these capabilities. In its systemd unit");
        check_add_command(check, "CapabilityBoundingSet=%s", names);
        return;
    }
    if (has_own_user_namespace()) {
        check_set_remedy(check, "leave the user namespace, as said above");
        return;
    }
    if (suggest_for_container(check, host))
        return;
    bool bounding_set_blocks = bounding_set_lacks_any(host);

    if (!bounding_set_blocks && host->sudo.answer == SUDO_REFUSES &&
        prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1) {
        sudo_set_remedy(check);
        return;
    }
    check_set_remedy(check, "run as root from a login shell, or have what starts stallplane grant "
                            "these capabilities. In a systemd unit");
    for (size_t i = 0; i < ARRAY_LENGTH(capabilities); i++) {
        enum capability_status status = host_capability_status(host, capabilities[i].value);

        if (status == CAPABILITY_NOT_IN_BOUNDING_SET)
            check_add_command(check, "CapabilityBoundingSet=%s", capabilities[i].name);
        if (status == CAPABILITY_MISSING ||
            (status == CAPABILITY_NOT_IN_BOUNDING_SET && geteuid() != 0))
            check_add_command(check, "AmbientCapabilities=%s", capabilities[i].name);
    }
}

static void check_daemon(struct check *check, const struct host *host)
{
    const struct error *refusal = host->daemon_refusal;

    if (host->daemon) {
        check_set_result(check, CHECK_OK, "it records your own processes for you");
    } else if (!refusal) {
        check_set_result(check, CHECK_OK, "not needed with CAP_BPF and CAP_PERFMON");
    } else if (daemon_is_absent(NULL, refusal)) {
        check_set_result(check, CHECK_SKIPPED, "none at " DEFAULT_SOCKET_PATH);
    } else {
        check_set_from_message(check, CHECK_WARNING, refusal->message);
        check_set_impact(check, "recording without sudo");
        if (!check->remedy)
            check_set_remedy(check, "ask the administrator who runs the daemon");
    }
}

static void check_sudo(struct check *check, const struct host *host)
{
    static const enum check_status statuses[] = {
        [SUDO_NOT_NEEDED] = CHECK_OK,
        [SUDO_ALLOWS] = CHECK_OK,
        [SUDO_UNSURE] = CHECK_SKIPPED,
        [SUDO_REFUSES] = CHECK_WARNING,
    };

    check_set_result(check, statuses[host->sudo.answer], "%s", host->sudo.explanation);
    if (host->sudo.answer == SUDO_REFUSES) {
        check_set_impact(check, "the capabilities below, which record gets through sudo");
        privileges_set_remedy(check, host);
    }
}

/* Whether the operations that need this capability worked without it, as some sysctls allow. */
static bool is_unnecessary(const struct probe_trial *trial, cap_value_t capability)
{
    if (capability == CAP_SYS_ADMIN)
        return attempt_worked(&trial->uprobes) && attempt_worked(&trial->perf_events);
    return capability == CAP_SYSLOG && attempt_worked(&trial->kernel_symbols);
}

static void check_capability(struct check *check, const struct host *host,
                             const struct capability *capability)
{
    static const char *const words[] = {
        [CAPABILITY_HELD] = "held",
        [CAPABILITY_IMPLIED] = "part of CAP_SYS_ADMIN",
        [CAPABILITY_BY_DAEMON] = "through the daemon",
        [CAPABILITY_NOT_BY_DAEMON] = "the daemon does not hold it",
        [CAPABILITY_BY_SUDO] = "through sudo",
        [CAPABILITY_UNSURE] = "up to sudo",
        [CAPABILITY_MISSING] = "not held",
        [CAPABILITY_NOT_IN_BOUNDING_SET] = "not held, and not in the bounding set",
        [CAPABILITY_NAMESPACED] = "has no effect in a user namespace",
    };
    enum capability_status status = host_capability_status(host, capability->value);

    if (!host_lacks(host, capability->value)) {
        check_set_result(check, status == CAPABILITY_UNSURE ? CHECK_SKIPPED : CHECK_OK, "%s: %s",
                         words[status], capability->purpose);
    } else if (is_unnecessary(&host->trial, capability->value)) {
        check_set_result(check, CHECK_OK, "not held, nor needed here for %s", capability->purpose);
    } else {
        check_set_result(check, capability->if_missing, "%s", words[status]);
        check_set_impact(check, capability->impact);
        privileges_set_remedy(check, host);
    }
}

void check_privileges(struct checks *checks, const struct host *host)
{
    check_daemon(checks_add(checks, "daemon"), host);
    check_sudo(checks_add(checks, "sudo"), host);
    for (size_t i = 0; i < ARRAY_LENGTH(capabilities); i++)
        check_capability(checks_add(checks, capabilities[i].name), host, &capabilities[i]);
}
