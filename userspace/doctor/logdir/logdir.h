// SPDX-License-Identifier: BSD-2-Clause
/*
 * What XProf and TensorBoard will find in a log directory, whoever wrote it. logdir.c looks,
 * logdir_fix.c adds what is missing, and logdir_checks.c puts it into words.
 */
#pragma once

#include "doctor/core/checks.h"

enum flaw_kind {
    FLAW_BAD_NAME,   /* a session */
    FLAW_LINKED,     /* a link that the viewer does not follow to its sessions */
    FLAW_UNREADABLE, /* a directory or a file */
    FLAW_UNWRITABLE, /* a session */
    FLAW_EMPTY_SESSION,
    FLAW_NOT_EXPORTED,  /* a capture */
    FLAW_RECORDING,     /* a capture that will get its XSpace when the recording ends */
    FLAW_DAMAGED,       /* an XSpace */
    FLAW_MISPLACED,     /* an XSpace that is in no session */
    FLAW_NO_EVENT_FILE, /* a directory with sessions */
};

struct flaw {
    enum flaw_kind kind;
    char *path;
    const char *detail; /* or NULL */
};

struct logdir {
    char *given;
    struct error *error; /* if it cannot be searched at all */
    char *path;          /* what the viewer should be given, which is above `given` if too deep */
    bool is_too_deep;
    bool has_unlistable_name; /* one is enough to fail the whole list of runs */
    size_t entries;
    size_t event_files;
    size_t sessions;
    size_t valid_sessions; /* which the viewer lists and opens */
    VECTOR(struct flaw) flaws;
};

void logdir_init(struct logdir *logdir, const char *given);
void logdir_deinit(struct logdir *logdir);

/* The log directory that `path` is too deep in, as a new string, or NULL. */
char *logdir_above(const char *path);

typedef struct error *capture_exporter(const char *capture_path, const char *xspace_path);

/* Only ever adds files, then looks again. Says what it did in `checks`. */
void logdir_fix(struct logdir *logdir, capture_exporter *export, struct checks *checks);

/* For a damaged XSpace, where logdir_fix would export it again; NULL if it cannot, or has. */
char *logdir_replacement(const char *xspace_path);

void logdir_check(const struct logdir *logdir, struct checks *checks);

/* A new string, or NULL if there is nothing to view. */
char *logdir_viewer_command(const struct logdir *logdir);
