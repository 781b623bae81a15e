// SPDX-License-Identifier: BSD-2-Clause
/*
 * Detects the running kernel's features. Version numbers would mislead, because vendors backport.
 */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "formats/probe_events.h"

#define BTF_PATH "/sys/kernel/btf/vmlinux"

/*
 * Fills in the settings that depend on the kernel, on this process's namespaces, and on the client.
 * Fails if the kernel's BTF or /proc cannot be read.
 */
MUST_CHECK struct error *kernel_fill_probe_settings(struct probe_settings *settings);

/* Returns false on kernels where a return probe would kill a process that has a seccomp filter. */
bool kernel_return_probes_are_safe(void);
