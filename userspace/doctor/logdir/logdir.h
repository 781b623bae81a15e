// SPDX-License-Identifier: BSD-2-Clause
/*
 * What XProf and TensorBoard will find in a log directory, whoever wrote it. logdir.c finds the
 * flaws, logdir_fix.c adds missing files, and logdir_checks.c turns the flaws into checks.
 */
#pragma once

#include "doctor/core/checks.h"

/* Each comment says what the flaw's path names. */
enum flaw_kind {
    FLAW_BAD_NAME,      /* a session */
    FLAW_LINKED,        /* a link that leads to sessions, but that the viewer does not follow */
    FLAW_UNREADABLE,    /* a directory or a file */
    FLAW_UNWRITABLE,    /* a session */
    FLAW_EMPTY_SESSION, /* a session */
    FLAW_NOT_EXPORTED,  /* a capture that has no XSpace */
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
    char *given;         /* the user's argument, expanded */
    struct error *error; /* why the directory cannot be searched at all, or NULL */
    char *path;          /* the directory to give the viewer; see is_too_deep */
    bool is_too_deep;    /* `given` is inside the log directory, so the viewer would find nothing */
    /* A session's path has invalid UTF-8, which breaks the viewer's whole list of runs. */
    bool has_unlistable_name;
    size_t entries;     /* files and directories that the search visited */
    size_t event_files; /* TensorBoard's event files, not counting *.profile-empty */
    size_t sessions;
    size_t valid_sessions; /* sessions that the viewer can list and open */
    VECTOR(struct flaw) flaws;
};

void logdir_init(struct logdir *logdir, const char *given);
void logdir_deinit(struct logdir *logdir);

/*
 * If `path` is in a log directory's `plugins` directory, returns that log directory as a new
 * string. Otherwise returns NULL.
 */
char *logdir_above(const char *path);

typedef struct error *capture_exporter(const char *capture_path, const char *xspace_path);

/*
 * Adds missing files, lists them in `checks`, and searches the directory again. Never changes an
 * existing file.
 */
void logdir_fix(struct logdir *logdir, capture_exporter *export, struct checks *checks);

/*
 * Returns the path to which logdir_fix would export a damaged XSpace again, as a new string.
 * Returns NULL if the capture is missing or that path already exists.
 */
char *logdir_replacement(const char *xspace_path);

void logdir_check(const struct logdir *logdir, struct checks *checks);

/*
 * Returns the command that opens the viewer, as a new string, or NULL if there is nothing to view.
 */
char *logdir_viewer_command(const struct logdir *logdir);
