// SPDX-License-Identifier: BSD-2-Clause
/* Asks the running kernel what it can do. Vendors backport, so versions would mislead. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "formats/probe_events.h"

#define BTF_PATH "/sys/kernel/btf/vmlinux"

/* Fills in the settings that depend on the kernel, or says why it cannot run the probes. */
MUST_CHECK struct error *kernel_describe(struct probe_settings *settings);

/* False where a return probe would kill any process that has a seccomp filter. */
bool kernel_return_probes_are_safe(void);
