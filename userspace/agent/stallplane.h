// SPDX-License-Identifier: BSD-2-Clause
/*
 * Records the calling process, and marks its steps, input waits and spans. Link with -lstallplane,
 * or ask pkg-config for stallplane. Any thread may call any of these.
 */
#ifndef STALLPLANE_H
#define STALLPLANE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Start from STALLPLANE_DEFAULT_OPTIONS. Later versions add members at the end. */
struct stallplane_options {
    size_t size;
    int host_tracer_level;   /* 0: no kernel probes. 1: light. 2: normal. 3: full */
    int python_tracer_level; /* 1: take stacks 499 times a second, and not 43 */
    int device_tracer_level; /* 0: leave CUPTI alone */
    uint32_t delay_ms;       /* return at once, and begin to record this much later */
    const char *owner;       /* what to tell a second caller about the first; may be NULL */
    bool no_sudo;            /* do not try `sudo -n` for the probes */
    bool quiet;              /* print nothing: see stallplane_message */
};

#define STALLPLANE_DEFAULT_OPTIONS                                                                 \
    {                                                                                              \
        sizeof(struct stallplane_options), 2, 0, 1, 0, NULL, false, false                          \
    }

/*
 * Records this process and its descendants into `logdir`, until stallplane_stop, an exec or exit.
 * NULL means ./stallplane-logs, and the default options. Returns 0, or -errno and has changed
 * nothing: -EALREADY if this process is being recorded this way already.
 */
int stallplane_start(const char *logdir, const struct stallplane_options *options);

/*
 * Writes the profile and prints its report on standard error, or discards it. Returns 0 or -errno:
 * -ESRCH if nothing was started. Either way, nothing is running afterwards.
 */
int stallplane_stop(bool save);

/* Each concerns this thread, is never NULL, and lasts until the thread next starts or stops. */
const char *stallplane_error(void);   /* the last failure, in words */
const char *stallplane_message(void); /* what the last call printed, or would have if not quiet */
const char *stallplane_capture(void); /* the file that the last call began or saved, or "" */

/*
 * Each of the rest concerns the calling thread. None blocks, fails or changes errno. They serve
 * `stallplane record` too, and outside a recording they do nothing.
 */

/* Begins a step, and ends the thread's open one. */
void stallplane_step_begin(int64_t number);
void stallplane_step_end(void);

/* Forgets the open step, as when its fetch finds that the data has run out. */
void stallplane_step_cancel(void);

/* Brackets the time spent getting a batch. */
void stallplane_input_begin(void);
void stallplane_input_end(void);

/* Brackets anything that should show on the timeline. Spans nest. The name is copied. */
void stallplane_span_begin(const char *name);
void stallplane_span_end(void);

#ifdef __cplusplus
}
#endif

#endif
