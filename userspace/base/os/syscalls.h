// SPDX-License-Identifier: BSD-2-Clause
/* What each syscall does, for the probes and the analysis. A NULL or unknown name has no traits. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "formats/syscall_traits.h"

/* Returns the syscall's enum syscall_trait bits. */
uint32_t syscall_traits_by_name(const char *name);

/* Faster than syscall_traits_by_name, because it searches only the rows that have `trait`. */
bool syscall_has(const char *name, enum syscall_trait trait);
