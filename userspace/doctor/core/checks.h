// SPDX-License-Identifier: BSD-2-Clause
/* What the doctor found: a list of checks, which both outputs are made from. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "base/vector.h"

enum check_status {
    CHECK_SKIPPED, /* first, so that nothing is ok until something says so */
    CHECK_OK,
    CHECK_WARNING,
    CHECK_FAILED, /* only for what recording with probes, or viewing anything, needs */
    CHECK_STATUSES
};

struct check {
    const char *group;
    const char *name;
    enum check_status status;
    char *found;    /* or why it was not checked */
    char *impact;   /* this and the rest may be NULL */
    char *remedy;   /* in words */
    char *commands; /* lines to copy, which are never wrapped */
    VECTOR(char *) tried_paths;
    VECTOR(char *) paths; /* in a log directory, those that it is about */
};

struct checks {
    const char *group; /* of those that are added next */
    VECTOR(struct check *) all;
};

void checks_deinit(struct checks *checks);
size_t checks_count(const struct checks *checks, enum check_status status);

/* The list owns the check, and keeps `name` without copying it. */
struct check *checks_add(struct checks *checks, const char *name);

/* This and check_remedy replace their text, and may be given the old one as an argument. */
PRINTF_LIKE(3, 4)
void check_set_result(struct check *check, enum check_status status, const char *format, ...);

/* For a message that may end in "(remedy)", as errors do. */
void check_explain(struct check *check, enum check_status status, const char *message);

void check_set_impact(struct check *check, const char *what);
PRINTF_LIKE(2, 3) void check_remedy(struct check *check, const char *format, ...);

/* Adds lines. Only the format may hold a newline: pass outside names through command_word. */
PRINTF_LIKE(2, 3) void check_command(struct check *check, const char *format, ...);

/* Each returns a new string. */

/* As text_for_terminal, with \xNN also for all that is not ASCII. */
char *text_as_ascii(const char *text);

/* As text_for_shell, in ASCII, so that the command still works when it is copied from a log. */
char *command_word(const char *text);
