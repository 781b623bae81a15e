// SPDX-License-Identifier: BSD-2-Clause
/* ARRAY_LENGTH is in formats/ because the agent cannot use base/memory.h. */
#pragma once

#define ARRAY_LENGTH(array) (sizeof(array) / sizeof((array)[0]))
