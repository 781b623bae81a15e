// SPDX-License-Identifier: BSD-2-Clause
/* This architecture's syscalls: their names, and what the probes may assume about them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "formats/probe_events.h"

/* NULL for one that is newer than the headers we were built with. */
const char *syscall_name(uint32_t number);

/* Bits of enum syscall_trait. */
uint16_t syscall_traits(uint64_t number);
void syscall_fill_traits(uint16_t traits[SYSCALL_LIMIT]);
