// SPDX-License-Identifier: BSD-2-Clause
/* Turns torch.profiler's Python frames, "path/file.py(12): function", into a stack_record's text.
 */
#pragma once

#include "base/vector.h"

typedef VECTOR(char) stack_text;

/* Adds an outer frame, unless it is of C or of no file. `line`, if not 0, replaces its own. */
void stack_text_add(stack_text *stack, const char *frame, size_t length, uint32_t line);

/* Adds the frames of an operator's "Call stack", which are joined as ours are. */
void stack_text_add_all(stack_text *stack, const char *frames);
