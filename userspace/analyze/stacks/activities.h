// SPDX-License-Identifier: BSD-2-Clause
/* What a moment of a job was for, and the table of rules that reads it from a stack's frames. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "base/vector.h"

/* Where the frames of one stack name several, the later in this list wins. */
enum activity {
    ACTIVITY_OTHER,
    ACTIVITY_IMPORT,
    ACTIVITY_OPTIMIZER,
    ACTIVITY_FORWARD,
    ACTIVITY_BACKWARD,
    ACTIVITY_ENVIRONMENT,
    ACTIVITY_INPUT,
    ACTIVITY_HANDOFF,
    ACTIVITY_COMMUNICATION,
    ACTIVITY_DEBUG,
    ACTIVITY_LOGGING,
    ACTIVITY_COMPILE,
    ACTIVITY_CALL_OVERHEAD,
    ACTIVITY_EVALUATION,
    ACTIVITY_CHECKPOINT,
    /* No frame names these. */
    ACTIVITY_WORKER_STARTUP,
    ACTIVITY_GC,
    ACTIVITY_BETWEEN_STEPS,
    ACTIVITIES,
};

extern const char *const activity_names[ACTIVITIES];

#define ACTIVITY_BIT(activity) (1U << (activity))
#define TRAINING_ACTIVITIES (ACTIVITY_BIT(ACTIVITY_BACKWARD) | ACTIVITY_BIT(ACTIVITY_OPTIMIZER))
#define MODEL_ACTIVITIES (TRAINING_ACTIVITIES | ACTIVITY_BIT(ACTIVITY_FORWARD))

/* The one that wins among a set of bits. */
static inline enum activity main_activity(unsigned activities)
{
    return activities ? (enum activity)(31 - __builtin_clz(activities)) : ACTIVITY_OTHER;
}

/* What a rule may say of a frame in place of an activity. activities.txt explains each. */
enum frame_role {
    FRAME_UNMATCHED,
    FRAME_PLAIN,
    FRAME_WAIT,
    FRAME_GPU_WAIT,
    FRAME_LOADER_WORKER,
    FRAME_PACKAGE,
    FRAME_FRAMEWORK,
    FRAME_LAUNCHER,
    FRAME_PREDICTION,
    FRAME_GUESSED_INPUT,
    FRAME_GUESSED_STEP,
    FRAME_GUESSED_EPOCH,
    FRAME_ROLES,
};

struct activity_rule {
    enum activity activity;
    enum frame_role role;
    char *file;     /* a shell pattern */
    char *function; /* the same */
    bool is_users;
};

struct activity_rules {
    VECTOR(struct activity_rule) all; /* the user's first */
};

/* Names a file of the user's own rules. */
#define ACTIVITIES_VARIABLE "STALLPLANE_ACTIVITIES"

/* The built-in rules are loaded even if this fails. */
MUST_CHECK struct error *activity_rules_init(struct activity_rules *rules);
void activity_rules_deinit(struct activity_rules *rules);

/* Whether the user's rules can be read, for a command to ask before it starts any work. */
MUST_CHECK struct error *activity_rules_check(void);

/*
 * The first rule that matches, or NULL. `module` is the file's path within its library, or a native
 * library's name; NULL for the user's own code.
 */
const struct activity_rule *activity_rules_match(const struct activity_rules *rules,
                                                 const char *path, const char *module,
                                                 const char *function);

/*
 * The user's rules name real files, so under --redact they are matched against what `lookup` gives
 * for a path, which is a new string. Like the rules, it holds for the whole process. NULL ends it.
 */
typedef char *real_path_lookup(void *context, const char *path);
void activity_rules_set_lookup(real_path_lookup *lookup, void *context);

/* Where a known package begins in the path of a source or editable install, or NULL. */
const char *activity_rules_find_package(const struct activity_rules *rules, const char *path);
