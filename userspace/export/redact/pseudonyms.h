// SPDX-License-Identifier: BSD-2-Clause
/*
 * Stand-ins for private names. Each kind of name is numbered in order of first appearance, so a
 * stand-in says nothing of its name, and a guess cannot be checked against it as against a hash.
 *
 * Each function appends to `out`, and keeps what the analysis tells things apart by: a path stays
 * a path, and a peer a peer.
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
    PSEUDONYM_SOURCE,
    PSEUDONYM_CGROUP,
    PSEUDONYM_PROGRAM,
    PSEUDONYM_WORD,
    PSEUDONYM_VALUE,
    PSEUDONYM_KINDS,
};

struct pseudonyms {
    struct string_pool names[PSEUDONYM_KINDS];
    struct activity_rules rules;
    struct string_pool rule_components; /* of the paths in the built-in rules */
};

void pseudonyms_init(struct pseudonyms *pseudonyms);
void pseudonyms_deinit(struct pseudonyms *pseudonyms);

/* Such as host3. */
void put_pseudonym(struct pseudonyms *pseudonyms, enum pseudonym_kind kind, const char *name,
                   FILE *out);

/* /dir1/dir2/file7.jpg. `kind` is that of the last component. */
void put_path(struct pseudonyms *pseudonyms, enum pseudonym_kind kind, const char *path, FILE *out);

/* A Python file. An installed module's path is kept. */
void put_source_path(struct pseudonyms *pseudonyms, const char *path, FILE *out);

/* What a thread waited on: a path, a peer, or an object of the kernel's. */
void put_resource(struct pseudonyms *pseudonyms, const char *resource, FILE *out);

/* The name of a thread, a program, a script or a native library. Well-known ones are kept. */
void put_program(struct pseudonyms *pseudonyms, const char *name, FILE *out);

/* Python or native frames, as formats/records.h describes them. Functions' names are kept. */
void put_stack(struct pseudonyms *pseudonyms, const char *stack, bool is_native, FILE *out);
