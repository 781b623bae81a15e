// SPDX-License-Identifier: BSD-2-Clause
/*
 * Finds compute that only some steps have, and moves it to `growth`, to `slow_steps`, or to
 * `evaluation` if it is forward passes with no backward pass. Code outside the model is then moved
 * to `outside_model`. Only compute is moved; time that already has a cause keeps it.
 */
#pragma once

#include "analyze/loops/loop_summary.h"

/* Call after loop_summary_finish. Updates the categories of the steps and the loop's totals. */
void explain_uneven_steps(struct loop_summary *loop);
