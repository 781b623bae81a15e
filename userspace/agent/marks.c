// SPDX-License-Identifier: BSD-2-Clause
/* The functions of stallplane.h that mark steps, input and spans. */
#include "agent/stallplane.h"

#include "agent/ring/channel.h"

static _Thread_local uint32_t span_depth;

void stallplane_step_begin(int64_t number)
{
    channel_mark(SOURCE_API, MARK_STEP_BEGIN, 0, number, NULL);
}

void stallplane_step_end(void)
{
    channel_mark(SOURCE_API, MARK_STEP_END, 0, 0, NULL);
}

void stallplane_step_cancel(void)
{
    channel_mark(SOURCE_API, MARK_STEP_END, 0, 1, NULL);
}

void stallplane_input_begin(void)
{
    channel_mark(SOURCE_API, MARK_INPUT_BEGIN, 0, 0, NULL);
}

void stallplane_input_end(void)
{
    channel_mark(SOURCE_API, MARK_INPUT_END, 0, 0, NULL);
}

void stallplane_span_begin(const char *name)
{
    channel_mark(SOURCE_API, MARK_PUSH, span_depth++, 0, name);
}

void stallplane_span_end(void)
{
    if (span_depth)
        channel_mark(SOURCE_API, MARK_POP, --span_depth, 0, NULL);
}
