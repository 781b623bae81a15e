// SPDX-License-Identifier: BSD-2-Clause
/*
 * Pseudonyms for private names. Names of each kind are numbered in order of first appearance. So a
 * pseudonym reveals nothing about its name, and, unlike a hash, cannot be used to check a guess at
 * the name.
 *
 * Each put_ function appends to `out`. It keeps the form that the analysis relies on: a path still
 * looks like a path, and a peer like a peer.
 */
#pragma once

#include <stdio.h>

#include "analyze/stacks/activities.h"
#include "base/intern.h"

enum pseudonym_kind {
    PSEUDONYM_OTHER,
    PSEUDONYM_HOST,
    PSEUDONYM_PEER,
    PSEUDONYM_JOB,
    PSEUDONYM_GPU,
    PSEUDONYM_DIRECTORY,
    PSEUDONYM_FILE,
    PSEUDONYM_SOURCE, /* a Python file */
    PSEUDONYM_CGROUP,
    PSEUDONYM_PROGRAM,
    PSEUDONYM_WORD,  /* one word of free text */
    PSEUDONYM_VALUE, /* what follows "=" in the name of a range or operator */
    PSEUDONYM_KINDS,
};

struct pseudonyms {
    struct string_pool names[PSEUDONYM_KINDS];
    struct activity_rules rules;
    struct string_pool rule_components; /* the path components in the built-in rules */
};

void pseudonyms_init(struct pseudonyms *pseudonyms);
void pseudonyms_deinit(struct pseudonyms *pseudonyms);

/* Writes the pseudonym of `name`, such as "host3". */
void put_pseudonym(struct pseudonyms *pseudonyms, enum pseudonym_kind kind, const char *name,
                   FILE *out);

/*
 * Writes a path such as "/dir1/dir2/file7.jpg". `kind` applies to the last component only, except
 * that PSEUDONYM_CGROUP applies to every component.
 */
void put_path(struct pseudonyms *pseudonyms, enum pseudonym_kind kind, const char *path, FILE *out);

/* Writes the path of a Python file. The path of an installed package's file is not changed. */
void put_source_path(struct pseudonyms *pseudonyms, const char *path, FILE *out);

/* Writes what a thread waited on: a path, a peer or a kernel object. */
void put_resource(struct pseudonyms *pseudonyms, const char *resource, FILE *out);

/* Writes the name of a thread, program, script or native library. Well-known names are kept. */
void put_program(struct pseudonyms *pseudonyms, const char *name, FILE *out);

/* Writes a Python or native stack, in the form of formats/records.h. Function names are kept. */
void put_stack(struct pseudonyms *pseudonyms, const char *stack, bool is_native, FILE *out);
