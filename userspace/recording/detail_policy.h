// SPDX-License-Identifier: BSD-2-Clause
/*
 * Finds the steps in a recording as it is made, and says when its detail is worth keeping: for slow
 * steps, for a hang, and now and then. The rules are the daemon's, at intervals that grow with age.
 */
#pragma once

#include "policy/step_feed.h"

struct detail_policy;

/* `on_step` gets the steps of each process's main loop, a second or more after they end. */
struct detail_policy *detail_policy_create(void (*on_step)(void *context, const struct feed_step *),
                                           void *context);
void detail_policy_destroy(struct detail_policy *policy);

/* It needs the start record, and may then join the stream at any point. */
void detail_policy_push(struct detail_policy *policy, const struct record *record);

/* Delivers the last steps. */
void detail_policy_finish(struct detail_policy *policy);

/* The period that has become wanted since the last call, which may begin in the past; or none. */
struct period detail_policy_next_request(struct detail_policy *policy);
