// SPDX-License-Identifier: BSD-2-Clause
/*
 * The protocol between stallplane_start and the recorder. The recorder is a `stallplane` process
 * that the library spawns. It does for the calling process what `record` does for a command.
 *
 *   library                  recorder
 *   recorder_request     ->
 *                        <-  recorder_reply: recording has begun, or will after the delay
 *   recorder_stop        ->
 *                        <-  recorder_reply: the profile is written; the text is its report
 *
 * If the caller execs or dies instead, the recorder saves the profile. Messages are packets on a
 * socket pair, so a message from another version is recognised by its size or protocol number.
 */
#pragma once

#include <linux/limits.h>

#include "formats/agent_ring.h"

#define RECORDER_COMMAND "record-caller"
#define RECORDER_FD 3
#define RECORDER_PROTOCOL 2

struct recorder_request {
    uint32_t protocol;
    uint32_t level; /* 0: no probes */
    uint32_t samples_densely;
    uint32_t wants_gpu;
    uint32_t may_use_sudo;
    uint32_t delay_ms;
    char logdir[PATH_MAX];
    /* If not empty, do not record: only make a profile from this capture, whose recorder died. */
    char orphan[PATH_MAX];
};

struct recorder_stop {
    uint32_t saves; /* 0: discard the profile */
};

struct recorder_reply {
    int32_t errnum;        /* if not 0, `text` is the error message */
    int32_t pid;           /* the recorder's pid */
    uint32_t needs_permit; /* Yama lets the recorder sample a process only after PR_SET_PTRACER */
    uint32_t has_permit;   /* the caller already permits it, as MPI libraries permit everyone */
    uint32_t wants_hooks;  /* the caller should mark its framework's steps itself */
    char agent_address[AGENT_ADDRESS_BYTES];
    char capture[PATH_MAX]; /* empty if there is none */
    char text[24 << 10];    /* a message for the user */
};
