// SPDX-License-Identifier: BSD-2-Clause
/*
 * Finds the steps in a recording as it is made, and chooses when to keep its detail: around slow
 * steps, in a hang, and periodically. The rules are the daemon's, but the intervals grow with the
 * recording's age.
 */
#pragma once

#include "policy/step_feed.h"

struct detail_policy;

/* `on_step` gets the steps of each process's main loop, a second or more after they end. */
struct detail_policy *detail_policy_create(void (*on_step)(void *context, const struct feed_step *),
                                           void *context);
void detail_policy_destroy(struct detail_policy *policy);

/* Push the start record first. The caller may then skip ahead to any point in the stream. */
void detail_policy_push(struct detail_policy *policy, const struct record *record);

/* Passes the remaining steps to `on_step`. */
void detail_policy_finish(struct detail_policy *policy);

/*
 * Returns the period whose detail was requested since the last call, or an empty period. The period
 * may begin in the past.
 */
struct period detail_policy_next_request(struct detail_policy *policy);
