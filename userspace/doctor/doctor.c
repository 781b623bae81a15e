// SPDX-License-Identifier: BSD-2-Clause
#include "doctor/doctor.h"

#include <errno.h>

#include "collect/privilege.h"
#include "doctor/gpu.h"
#include "doctor/kernel.h"
#include "doctor/perf_settings.h"
#include "doctor/privileges.h"
#include "doctor/python.h"

/* Undoes a set-user-ID bit first, or SUDO_UID could name anyone. Then sudo, then capabilities. */
struct error *doctor_shed_privilege(void)
{
    uid_t uid = getuid();
    gid_t gid = getgid();

    if ((getegid() != gid && setresgid(gid, gid, gid) < 0) ||
        (geteuid() != uid && setresuid(uid, uid, uid) < 0))
        return error_system(errno, "cannot become user %u", uid);
    struct error *error = privilege_return_to_user();

    if (error || geteuid() == 0)
        return error;
    cap_t none = cap_init();

    if (cap_set_proc(none) < 0)
        error = error_system(errno, "cannot give up our capabilities");
    cap_free(none);
    return error;
}

/* These run and load files that the user's environment chooses. */
static void examine_as_user(struct checks *checks, enum container container, uint64_t timeout_ns)
{
    static const char *const names[] = {"libstallplane", "driver", "libcupti", "Python", "viewer"};
    AUTO_ERROR struct error *error = doctor_shed_privilege();

    checks->group = "GPU, Python and viewer";
    for (size_t i = 0; error && i < ARRAY_LENGTH(names); i++)
        check_explain(checks_add(checks, names[i]), CHECK_SKIPPED, error->message);
    if (error)
        return;
    CLEANUP(interpreter_deinit) struct interpreter python;

    interpreter_init(&python, timeout_ns);
    check_gpu(checks, container, &python, timeout_ns);
    check_python(checks_add(checks, "Python"), &python);
    check_viewer(checks_add(checks, "viewer"), &python);
}

void doctor_examine(struct checks *checks, uint64_t timeout_ns)
{
    CLEANUP(host_deinit) struct host host;

    host_init(&host);
    checks->group = "Kernel";
    check_kernel(checks, &host);
    checks->group = "Privileges";
    check_privileges(checks, &host);
    checks->group = "Perf settings";
    check_perf_settings(checks, &host);
    examine_as_user(checks, host.container, timeout_ns);
}
