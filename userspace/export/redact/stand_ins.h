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

enum stand_in_kind {
    STAND_IN_OTHER,
    STAND_IN_HOST,
    STAND_IN_PEER,
    STAND_IN_JOB,
    STAND_IN_GPU,
    STAND_IN_DIRECTORY,
    STAND_IN_FILE,
    STAND_IN_SOURCE,
    STAND_IN_CGROUP,
    STAND_IN_PROGRAM,
    STAND_IN_WORD,
    STAND_IN_VALUE,
    STAND_IN_KINDS,
};

struct stand_ins {
    struct string_pool names[STAND_IN_KINDS];
    struct activity_rules rules;
    struct string_pool rule_components; /* of the paths in the built-in rules */
};

void stand_ins_init(struct stand_ins *stand_ins);
void stand_ins_deinit(struct stand_ins *stand_ins);

/* Such as host3. */
void put_stand_in(struct stand_ins *stand_ins, enum stand_in_kind kind, const char *name,
                  FILE *out);

/* /dir1/dir2/file7.jpg. `kind` is that of the last component. */
void put_path(struct stand_ins *stand_ins, enum stand_in_kind kind, const char *path, FILE *out);

/* A Python file. An installed module's path is kept. */
void put_source_path(struct stand_ins *stand_ins, const char *path, FILE *out);

/* What a thread waited on: a path, a peer, or an object of the kernel's. */
void put_resource(struct stand_ins *stand_ins, const char *resource, FILE *out);

/* The name of a thread, a program, a script or a native library. Well-known ones are kept. */
void put_program(struct stand_ins *stand_ins, const char *name, FILE *out);

/* Python or native frames, as formats/records.h describes them. Functions' names are kept. */
void put_stack(struct stand_ins *stand_ins, const char *stack, bool is_native, FILE *out);
