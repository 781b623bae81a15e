// SPDX-License-Identifier: BSD-2-Clause
/*
 * Divides a stretch of a step thread's time among what held it up. A wait for another thread is
 * followed backwards, through whoever ended each wait in turn, until the time is accounted for by
 * running, or by waiting for something that is no thread of the job's. docs/reference/causes.md has
 * the rules.
 */
#pragma once

#include "analyze/attribute/path.h"

/* Appends segments that cover the period exactly. Of their labels, only the state is set. */
void follow_critical_path(const struct path_context *context, struct period period,
                          segment_list *segments);

/*
 * Walks on to `until_ns` and keeps the result, summed over short slices, so that the other threads'
 * past can be forgotten. It starts afresh at `from_ns` if it has not got that far.
 */
void walked_path_extend(struct walked_path *walked, const struct path_context *context,
                        uint64_t from_ns, uint64_t until_ns);
void walked_path_forget_before(struct walked_path *walked, uint64_t time_ns);

/* Empty if nothing is held. */
struct period walked_path_period(const struct walked_path *walked);
