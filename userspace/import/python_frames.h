// SPDX-License-Identifier: BSD-2-Clause
/*
 * Converts torch.profiler's Python frames, "path/file.py(12): function", to the text form that
 * stack records use.
 */
#pragma once

#include "base/vector.h"

typedef VECTOR(char) stack_text;

/*
 * Appends a frame; add the innermost first. Skips C functions and frames that have no file. A
 * nonzero `line` replaces the frame's line number.
 */
void stack_text_add(stack_text *stack, const char *frame, size_t length, uint32_t line);

/* Appends the frames of an operator's "Call stack", which are separated by semicolons. */
void stack_text_add_all(stack_text *stack, const char *frames);
