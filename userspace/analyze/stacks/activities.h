// SPDX-License-Identifier: BSD-2-Clause
/* Activities say what a job's time was for. Rules map a stack's frames to activities. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "base/vector.h"

/* If one stack's frames have several activities, the one that is latest in this list wins. */
enum activity {
    ACTIVITY_OTHER,
    ACTIVITY_IMPORT,
    ACTIVITY_OPTIMIZER,
    ACTIVITY_FORWARD,
    ACTIVITY_BACKWARD,
    ACTIVITY_ENVIRONMENT, /* a reinforcement-learning environment */
    ACTIVITY_INPUT,
    ACTIVITY_HANDOFF, /* passing batches between processes */
    ACTIVITY_COMMUNICATION,
    ACTIVITY_DEBUG,
    ACTIVITY_LOGGING,
    ACTIVITY_COMPILE,
    ACTIVITY_CALL_OVERHEAD, /* set-up work that is repeated in each step */
    ACTIVITY_EVALUATION,
    ACTIVITY_CHECKPOINT,
    /* The activities below are never set by a rule. */
    ACTIVITY_WORKER_STARTUP,
    ACTIVITY_GC,
    ACTIVITY_BETWEEN_STEPS,
    ACTIVITIES,
};

extern const char *const activity_names[ACTIVITIES];

#define ACTIVITY_BIT(activity) (1U << (activity))
#define TRAINING_ACTIVITIES (ACTIVITY_BIT(ACTIVITY_BACKWARD) | ACTIVITY_BIT(ACTIVITY_OPTIMIZER))
#define MODEL_ACTIVITIES (TRAINING_ACTIVITIES | ACTIVITY_BIT(ACTIVITY_FORWARD))

/* The activity that wins in a set of ACTIVITY_BITs. */
static inline enum activity main_activity(unsigned activities)
{
    return activities ? (enum activity)(31 - __builtin_clz(activities)) : ACTIVITY_OTHER;
}

/* A rule can give a frame a role instead of an activity. */
enum frame_role {
    FRAME_UNMATCHED,
    FRAME_PLAIN,    /* the frame matched a rule that gives an activity */
    FRAME_WAIT,     /* waits for other threads, or hands work to them */
    FRAME_GPU_WAIT, /* waits for a GPU result without a CUDA call */
    FRAME_LOADER_WORKER,
    FRAME_PACKAGE, /* the rule names a package that counts as a library wherever it is installed */
    FRAME_FRAMEWORK,  /* in a native library that does the model's arithmetic */
    FRAME_LAUNCHER,   /* only parses a command line and calls the program */
    FRAME_PREDICTION, /* runs the model on data that is not training data */
    /* The roles below are guessed from the function's name. */
    FRAME_GUESSED_INPUT,
    FRAME_GUESSED_STEP,
    FRAME_GUESSED_EPOCH,
    FRAME_ROLES,
};

struct activity_rule {
    enum activity activity;
    enum frame_role role;
    char *file;           /* a shell pattern */
    char *function;       /* a shell pattern */
    bool is_user_defined; /* from the user's file, not built in */
};

struct activity_rules {
    VECTOR(struct activity_rule) all; /* the user's rules come before the built-in ones */
};

/* The environment variable that names a file of the user's own rules. */
#define ACTIVITIES_VARIABLE "STALLPLANE_ACTIVITIES"

/* Loads the user's rules and the built-in ones. The built-in rules are loaded even on failure. */
MUST_CHECK struct error *activity_rules_init(struct activity_rules *rules);
void activity_rules_deinit(struct activity_rules *rules);

/* Checks that the user's rules can be loaded. Commands call this before they start any work. */
MUST_CHECK struct error *activity_rules_check(void);

/*
 * Returns the first rule that matches, or NULL. `module` is the file's path within its library, or
 * a native library's name. It is NULL for the user's own code.
 */
const struct activity_rule *activity_rules_match(const struct activity_rules *rules,
                                                 const char *path, const char *module,
                                                 const char *function);

/*
 * The user's rules name real files, but --redact replaces the paths in stacks. `lookup` returns the
 * real path as a new string, and the rules are matched against that path. The setting applies to
 * the whole process. Pass NULL to remove the lookup.
 */
typedef char *real_path_lookup(void *context, const char *path);
void activity_rules_set_lookup(real_path_lookup *lookup, void *context);

/*
 * For a source checkout or an editable install, returns the part of `path` that starts at a known
 * package's directory. Otherwise NULL.
 */
const char *activity_rules_find_package(const struct activity_rules *rules, const char *path);
