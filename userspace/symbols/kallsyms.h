// SPDX-License-Identifier: BSD-2-Clause
/* Resolves addresses in the running kernel's code to names, from /proc/kallsyms. */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct kallsyms;

MUST_CHECK struct error *kallsyms_load(const char *path, struct kallsyms **symbols);
void kallsyms_destroy(struct kallsyms *symbols);

/* The function that holds `address`, or NULL. */
const char *kallsyms_find(const struct kallsyms *symbols, uint64_t address);

/* Reads `path` for the address of a function or variable. 0 if it is missing or hidden. */
uint64_t kallsyms_address_of(const char *path, const char *name);
