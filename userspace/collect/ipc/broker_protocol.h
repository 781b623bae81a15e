// SPDX-License-Identifier: BSD-2-Clause
/*
 * What a collector may ask of its broker. Each request has one reply, which may bring a descriptor.
 * The broker trusts no field: the collector may have been taken over by a file that it read.
 */
#pragma once

#include "collect/files/code_files.h"
#include "collect/files/process_files.h"
#include "collect/files/uprobe_sites.h"

#define PROBE_SUMS (SUM_STACK_NS + 1)

enum broker_verb {
    BROKER_OPEN_PROCESS_FILE,
    BROKER_OPEN_CODE,
    BROKER_LIST_PROCESSES, /* both give a file of 32-bit ids, and only to root's recordings */
    BROKER_LIST_CGROUP,
    /* The rest need the probes. */
    BROKER_START_ITERATOR, /* gives the task iterator, to be read to its end */
    BROKER_SET_ARGUMENT_COPY,
    BROKER_SET_PATH_COPY,
    BROKER_SET_PYTHON,
    BROKER_SET_SAMPLING,
    BROKER_READ_SUMS,
    BROKER_READ_SKIPPED_RUNS,
    /*
     * A breakpoint inside an instruction would corrupt every process that runs the file. So the
     * collector names no offset: a new process finds them, which reads that one file and no other.
     */
    BROKER_SELECT_CODE,
    BROKER_FIND_SITES, /* in the file that was just selected */
    BROKER_ATTACH,     /* a group of the sites that were just found */
    BROKER_DETACH,
};

struct sampling_request {
    uint32_t mode; /* enum sampling_mode */
    uint32_t has_many_jobs;
    uint32_t has_step_function;
    uint32_t renews_samplers;
};

struct broker_request {
    uint32_t verb;
    uint32_t id; /* the thread or the process that a peek, a layout or a visit is for */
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
        uint32_t sums;      /* a bit for each that is wanted */
        uint32_t framework; /* enum framework */
        struct {
            uint32_t group;   /* to detach, GROUPS is any */
            uint64_t library; /* the collector's number for the file; to detach, 0 is any */
        } uprobes;
    };
};

struct broker_reply {
    int32_t errnum;
    char failure[400]; /* a message; or empty, if there is none or errnum says it all */
    uint32_t uprobe_count;
    uint64_t cpu_ns; /* the broker's and its children's, with BROKER_READ_SKIPPED_RUNS */
    union {
        uint64_t count; /* of skipped runs, or of the processes that a PID namespace hides */
        uint64_t sums[PROBE_SUMS];
        struct code_file_status code;
        struct uprobe_sites sites;
    };
};
