// SPDX-License-Identifier: BSD-2-Clause
/*
 * Infers which thread ended a wait, since only the probes can see that. The waker must be able to
 * reach what was waited on, and must have run at about that time.
 */
#pragma once

#include "collect/sampler/sampled_job.h"
#include "collect/sampler/time_budget.h"

/*
 * Call for a thread whose wait has just been found to have ended, once the sweep knows which
 * threads are active. Sets the wait's `waker_tid` or `has_timed_out`, or neither.
 */
void infer_waker(struct sampled_thread *waiter, struct time_budget *budget);
