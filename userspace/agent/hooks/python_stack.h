// SPDX-License-Identifier: BSD-2-Clause
/* Reads the calling thread's Python frames, from inside a hook. */
#pragma once

#include "agent/hooks/hook.h"

/* Sends the stack to the recordings that want the hooks' marks. */
void python_stack_send(enum stack_trigger trigger);

/* Identifies `self` in a nearby caller that has this name. Returns 0 if there is none. */
int64_t python_stack_find_self(const char *function);
