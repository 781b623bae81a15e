// SPDX-License-Identifier: BSD-2-Clause
/* Linked into the tracer of `make test-sanitized`, for the processes that get no environment. */
#ifndef REPORTS
#define REPORTS "."
#endif

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*): the sanitizers look for these names */
const char *__asan_default_options(void);
const char *__ubsan_default_options(void);

const char *__asan_default_options(void)
{
    return "exitcode=99:handle_abort=1:log_path=" REPORTS "/report";
}

const char *__ubsan_default_options(void)
{
    return "exitcode=99:print_stacktrace=1:log_path=" REPORTS "/report";
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*) */
