// SPDX-License-Identifier: BSD-2-Clause
/*
 * The requests that a collector may send to its broker. Each gets one reply, which may carry a
 * descriptor. The broker trusts no field, because a malicious file may have compromised the
 * collector.
 */
#pragma once

#include "collect/files/code_files.h"
#include "collect/files/process_files.h"
#include "collect/files/uprobe_sites.h"

#define PROBE_SUMS (SUM_STACK_NS + 1) /* the number of totals; see probes_sum */

enum broker_verb {
    BROKER_OPEN_PROCESS_FILE,
    BROKER_OPEN_CODE, /* a program, library or debug file */
    /* These two return a file of 32-bit pids, and are allowed only in root's recordings. */
    BROKER_LIST_PROCESSES,
    BROKER_LIST_CGROUP,
    /* The rest need the probes. */
    BROKER_START_ITERATOR, /* returns the task iterator, which must be read to its end */
    BROKER_SET_ARGUMENT_COPY,
    BROKER_SET_PATH_COPY,
    BROKER_SET_PYTHON,
    BROKER_SET_SAMPLING,
    BROKER_READ_SUMS,
    BROKER_READ_SKIPPED_RUNS,
    /*
     * A breakpoint in the middle of an instruction would corrupt every process that runs the file.
     * So the collector never supplies an offset. A child of the broker finds the offsets, and that
     * child reads only the selected file.
     */
    BROKER_SELECT_CODE,
    BROKER_FIND_SITES, /* searches the file that was just selected */
    BROKER_ATTACH,     /* attaches one group of the sites that were just found */
    BROKER_DETACH,
};

struct sampling_request {
    uint32_t mode; /* enum sampling_mode */
    uint32_t has_many_jobs;
    uint32_t has_step_function;
    uint32_t renews_samplers; /* whether to reopen the perf events, at the mode's rate */
};

struct broker_request {
    uint32_t verb;
    uint32_t id; /* the tid for an argument copy, path copy or iterator; exec_pid for `python` */
    union {
        struct process_file process_file;
        struct code_location code;
        struct {
            uint32_t purpose; /* enum iterator_purpose */
            uint32_t pid_count;
            uint32_t pids[PROBE_MAX_ATTACH_PIDS];
        } iterator;
        struct argument_copy argument_copy;
        struct path_copy path_copy;
        struct python_process python;
        struct sampling_request sampling;
        uint32_t sums;      /* a bit for each sum that is wanted */
        uint32_t framework; /* enum framework */
        struct {
            uint32_t group; /* when detaching, GROUPS matches any */
            /* The collector's number for the file; when detaching, 0 matches any. */
            uint64_t library;
        } uprobes;
    };
};

struct broker_reply {
    int32_t errnum;
    char failure[400];     /* a message; empty on success, or if errnum is enough */
    uint32_t uprobe_count; /* the number of uprobes that are attached now */
    /* CPU time of the broker and its children; BROKER_READ_SKIPPED_RUNS only. */
    uint64_t cpu_ns;
    union {
        /* The number of skipped probe runs, or of processes outside this PID namespace. */
        uint64_t count;
        uint64_t sums[PROBE_SUMS];
        struct code_file_status code;
        struct uprobe_sites sites;
    };
};
