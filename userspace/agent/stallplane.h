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
    size_t size;             /* sizeof(struct stallplane_options) */
    int host_tracer_level;   /* 0: no kernel probes. 1: light. 2: normal. 3: full */
    int python_tracer_level; /* 1: sample stacks 499 times a second instead of 43 */
    int device_tracer_level; /* 0: do not trace the GPU */
    uint32_t delay_ms;       /* return at once, and begin to record this much later */
    const char *owner;       /* shown in the error if another start is tried; may be NULL */
    bool no_sudo;            /* do not try `sudo -n` for the probes */
    bool quiet;              /* print nothing: see stallplane_message */
};

#define STALLPLANE_DEFAULT_OPTIONS                                                                 \
    {                                                                                              \
        sizeof(struct stallplane_options), 2, 0, 1, 0, NULL, false, false                          \
    }

/*
 * Records this process and its descendants into `logdir`, until stallplane_stop, exec or exit. A
 * NULL `logdir` means ./stallplane-logs, and NULL `options` means the defaults. Returns 0, or
 * -errno with nothing changed. -EALREADY means that stallplane_start is already recording this
 * process.
 */
int stallplane_start(const char *logdir, const struct stallplane_options *options);

/*
 * Ends the recording. If `save` is true, writes the profile and prints its report on standard
 * error; otherwise discards the profile. Returns 0 or -errno; -ESRCH means that nothing was
 * started. Even after a failure, the recording has ended.
 */
int stallplane_stop(bool save);

/*
 * These describe the calling thread's last stallplane_start or stallplane_stop. A string is never
 * NULL, and is valid until the thread next calls either function.
 */
const char *stallplane_error(void);   /* the last error message */
const char *stallplane_message(void); /* what the last call printed, or would have if not quiet */
const char *stallplane_capture(void); /* the file that the last call began or saved, or "" */

/*
 * The remaining functions mark the calling thread. None blocks, fails or changes errno. They also
 * work under `stallplane record`, and do nothing outside a recording.
 */

/* Begins a step, and ends the thread's previous step if that has not ended. */
void stallplane_step_begin(int64_t number);
void stallplane_step_end(void);

/* Discards the current step, for example when its fetch finds that the data has run out. */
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
