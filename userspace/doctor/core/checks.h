// SPDX-License-Identifier: BSD-2-Clause
/* The doctor's results: a list of checks, from which the text and JSON outputs are made. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "base/vector.h"

enum check_status {
    CHECK_SKIPPED, /* zero, so that a check is never ok by default */
    CHECK_OK,
    CHECK_WARNING,
    CHECK_FAILED, /* only if the probes cannot work, or no profile can be viewed */
    CHECK_STATUSES
};

struct check {
    const char *group;
    const char *name;
    enum check_status status;
    char *found;                /* the result, or why the check was skipped */
    char *impact;               /* what the user loses; may be NULL */
    char *remedy;               /* what to do; may be NULL */
    char *commands;             /* shell or settings lines to copy, never wrapped; may be NULL */
    VECTOR(char *) tried_paths; /* where a library was searched for */
    VECTOR(char *) paths;       /* the files in a log directory that the check concerns */
};

#define SOURCE_NAME_PROBES "probes"
#define SOURCE_NAME_SAMPLED "sampled"
#define SOURCE_NAME_NONE "none"

struct checks {
    const char *source; /* one of those names, for what `record` would use; NULL if unknown */
    const char *group;  /* the heading for the checks that are added next */
    VECTOR(struct check *) all;
};

void checks_deinit(struct checks *checks);
size_t checks_count(const struct checks *checks, enum check_status status);

/* The list owns the check, and keeps `name` without copying it. */
struct check *checks_add(struct checks *checks, const char *name);

/*
 * Replaces the status and `found`. Here and in check_set_remedy, an argument may point into the
 * text that is being replaced.
 */
PRINTF_LIKE(3, 4)
void check_set_result(struct check *check, enum check_status status, const char *format, ...);

/* Sets the result from an error message. A final "(...)" in the message becomes the remedy. */
void check_set_from_message(struct check *check, enum check_status status, const char *message);

void check_set_impact(struct check *check, const char *what);
PRINTF_LIKE(2, 3) void check_set_remedy(struct check *check, const char *format, ...);

/*
 * Appends command lines. Only `format` may hold a newline: quote untrusted names with command_word.
 */
PRINTF_LIKE(2, 3) void check_add_command(struct check *check, const char *format, ...);

/* Like text_for_terminal, but also escapes non-ASCII bytes as \xNN. Returns a new string. */
char *text_as_ascii(const char *text);

/*
 * Like text_for_shell, but in ASCII, so that the command still works when it is copied from a log.
 * Returns a new string.
 */
char *command_word(const char *text);
