// SPDX-License-Identifier: BSD-2-Clause
/*
 * Divides a period of a step thread's time among the things that delayed it. A wait for another
 * thread is followed backwards from waker to waker. The path ends at a thread that is running, or
 * that waits for something other than a thread of the job. docs/reference/causes.md has the rules.
 */
#pragma once

#include "analyze/attribute/path.h"

/* Appends segments that cover the period exactly. Of their labels, only the state is set. */
void follow_critical_path(const struct path_context *context, struct period period,
                          segment_list *segments);

/*
 * Extends the walked path to `until_ns`, so that the other threads' past can be forgotten. Similar
 * segments within each short slice of time are merged. If the walked path ends before `from_ns`, it
 * is discarded, and the walk restarts at `from_ns`.
 */
void walked_path_extend(struct walked_path *walked, const struct path_context *context,
                        uint64_t from_ns, uint64_t until_ns);
void walked_path_forget_before(struct walked_path *walked, uint64_t time_ns);

/* The period that the walked path covers, which may be empty. Accepts NULL. */
struct period walked_path_period(const struct walked_path *walked);
