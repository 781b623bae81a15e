// SPDX-License-Identifier: BSD-2-Clause
/* Names for addresses in the running kernel's code. */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct kallsyms;

MUST_CHECK struct error *kallsyms_load(const char *path, struct kallsyms **symbols);
void kallsyms_destroy(struct kallsyms *symbols);

/* The function that holds `address`, or NULL. */
const char *kallsyms_find(const struct kallsyms *symbols, uint64_t address);

/* Of a symbol of any kind, by reading the list once more. 0 if it is missing, or hidden. */
uint64_t kallsyms_address_of(const char *path, const char *name);
