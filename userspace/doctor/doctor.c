// SPDX-License-Identifier: BSD-2-Clause
/* Runs the checks of the machine, in order. */
#include "doctor/doctor.h"

#include "doctor/gpu/gpu.h"
#include "doctor/kernel/kernel.h"
#include "doctor/kernel/perf_settings.h"
#include "doctor/kernel/privileges.h"
#include "doctor/kernel/source.h"
#include "doctor/python/python.h"
#include "privilege/privilege.h"

/*
 * Drops privileges first, because the user's environment selects the programs that these checks run
 * and the libraries that they load.
 */
static void examine_as_user(struct checks *checks, enum container container, uint64_t timeout_ns)
{
    static const char *const names[] = {"libstallplane", "driver", "libcupti", "Python", "viewer"};
    AUTO_ERROR struct error *error = privilege_return_to_caller();

    checks->group = "GPU, Python and viewer";
    for (size_t i = 0; error && i < ARRAY_LENGTH(names); i++)
        check_set_from_message(checks_add(checks, names[i]), CHECK_SKIPPED, error->message);
    if (error)
        return;
    CLEANUP(interpreter_deinit) struct interpreter python;

    interpreter_init(&python, timeout_ns);
    check_gpu(checks, container, &python, timeout_ns);
    check_python(checks_add(checks, "Python"), &python);
    check_viewer(checks_add(checks, "viewer"), &python);
}

void doctor_run_checks(struct checks *checks, uint64_t timeout_ns)
{
    CLEANUP(host_deinit) struct host host;

    host_init(&host);
    checks->group = "Source";
    struct check *source = checks_add(checks, "source");
    struct check *sampler = checks_add(checks, "sampler");

    checks->group = "Kernel";
    check_kernel(checks, &host);
    checks->group = "Privileges";
    check_privileges(checks, &host);
    checks->group = "Perf settings";
    check_perf_settings(checks, &host);
    check_source(checks, source, sampler, &host);
    examine_as_user(checks, host.container, timeout_ns);
}
