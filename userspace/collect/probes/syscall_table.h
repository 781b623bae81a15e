// SPDX-License-Identifier: BSD-2-Clause
/* This architecture's syscalls: their names, and what the probes may assume about them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "formats/probe_events.h"

/* Returns NULL for a syscall that is newer than the build's kernel headers. */
const char *syscall_name(uint32_t number);

/* Returns bits of enum syscall_trait. */
uint16_t syscall_traits(uint64_t number);
void syscall_fill_traits(uint16_t traits[SYSCALL_LIMIT]);
