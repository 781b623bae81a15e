// SPDX-License-Identifier: BSD-2-Clause
/* Parses the activity rules and matches frames against them. */
#include "analyze/stacks/activities.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <strings.h>

#include "base/embed.h"
#include "base/files.h"
#include "base/text.h"

#define SPACES " \t\r\n"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

EMBED(builtin_activity_rules, EMBEDDED_FILE("userspace/analyze/stacks/activities.txt"));

const char *const activity_names[ACTIVITIES] = {
    [ACTIVITY_OTHER] = "other",
    [ACTIVITY_IMPORT] = "import",
    [ACTIVITY_OPTIMIZER] = "optimizer",
    [ACTIVITY_FORWARD] = "forward",
    [ACTIVITY_BACKWARD] = "backward",
    [ACTIVITY_ENVIRONMENT] = "environment",
    [ACTIVITY_INPUT] = "input",
    [ACTIVITY_HANDOFF] = "handoff",
    [ACTIVITY_COMMUNICATION] = "communication",
    [ACTIVITY_DEBUG] = "debug",
    [ACTIVITY_LOGGING] = "logging",
    [ACTIVITY_COMPILE] = "compile",
    [ACTIVITY_CALL_OVERHEAD] = "call_overhead",
    [ACTIVITY_EVALUATION] = "evaluation",
    [ACTIVITY_CHECKPOINT] = "checkpoint",
    [ACTIVITY_WORKER_STARTUP] = "worker_startup",
    [ACTIVITY_GC] = "gc",
    [ACTIVITY_BETWEEN_STEPS] = "between_steps",
};

static const char *const role_names[FRAME_ROLES] = {
    [FRAME_WAIT] = "wait",
    [FRAME_GPU_WAIT] = "gpu_wait",
    [FRAME_LOADER_WORKER] = "worker",
    [FRAME_PACKAGE] = "package",
    [FRAME_FRAMEWORK] = "framework",
    [FRAME_LAUNCHER] = "launcher",
    [FRAME_PREDICTION] = "prediction",
    [FRAME_GUESSED_INPUT] = "input?",
    [FRAME_GUESSED_STEP] = "step?",
    [FRAME_GUESSED_EPOCH] = "epoch?",
};

static struct error *parse_kind(const char *word, struct activity_rule *rule)
{
    AUTO_FREE char *choices = NULL;

    for (enum frame_role role = 0; role < FRAME_ROLES; role++) {
        if (role_names[role] && strcasecmp(word, role_names[role]) == 0) {
            rule->role = role;
            return NULL;
        }
    }
    for (enum activity activity = 0; activity < ACTIVITY_WORKER_STARTUP; activity++) {
        if (strcasecmp(word, activity_names[activity]) == 0) {
            rule->activity = activity;
            rule->role = FRAME_PLAIN;
            return NULL;
        }
        text_append(&choices, ", ", activity_names[activity]);
    }
    return error_new("\"%s\" is not an activity (choose from %s)", word, choices);
}

/* A line has an activity or role, a file, and any number of functions. Adds a rule per function. */
static struct error *parse_line(struct activity_rules *rules, char *line, bool is_user_defined)
{
    struct activity_rule rule = {.is_user_defined = is_user_defined};
    char *rest = NULL;

    *strchrnul(line, '#') = '\0';
    const char *kind = strtok_r(line, SPACES, &rest);

    if (!kind)
        return NULL;
    struct error *error = parse_kind(kind, &rule);

    if (error)
        return error;
    const char *file = strtok_r(NULL, SPACES, &rest);

    if (!file)
        return error_new("the rule has no file (write: %s FILE FUNCTION, with * for any)", kind);
    for (const char *function = strtok_r(NULL, SPACES, &rest) ?: "*"; function;
         function = strtok_r(NULL, SPACES, &rest)) {
        rule.file = copy_string(file);
        rule.function = copy_string(function);
        vector_push(&rules->all, rule);
    }
    return NULL;
}

static struct error *parse_file(struct activity_rules *rules, FILE *file, bool is_user_defined)
{
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    ssize_t length;

    for (size_t number = 1; (length = getline(&line, &capacity, file)) >= 0; number++) {
        size_t skipped = starts_with(line, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;

        if (strlen(line) != (size_t)length)
            return error_new("it is not UTF-8 text (save it as UTF-8)");
        struct error *error = parse_line(rules, line + skipped, is_user_defined);

        if (error)
            return error_context(error, "line %zu", number);
    }
    return ferror(file) ? error_system(errno, "cannot read it") : NULL;
}

static struct error *add_user_rules(struct activity_rules *rules)
{
    const char *path = secure_getenv(ACTIVITIES_VARIABLE);

    if (!path || !*path)
        return NULL;
    AUTO_FCLOSE FILE *file = fopen(path, "re");

    if (!file)
        return error_remedy(error_system(errno, "cannot open the activity rules %s", path),
                            "correct or unset " ACTIVITIES_VARIABLE);
    return error_context(parse_file(rules, file, true), "activity rules %s", path);
}

struct error *activity_rules_init(struct activity_rules *rules)
{
    struct error *error = add_user_rules(rules);
    AUTO_FCLOSE FILE *builtin =
        fmemopen((void *)builtin_activity_rules, strlen(builtin_activity_rules), "r");

    if (!builtin)
        out_of_memory();
    struct error *builtin_error = parse_file(rules, builtin, false);

    if (!error)
        return builtin_error;
    error_destroy(builtin_error);
    return error;
}

void activity_rules_deinit(struct activity_rules *rules)
{
    vector_for_each (rule, &rules->all) {
        free(rule->file);
        free(rule->function);
    }
    vector_deinit(&rules->all);
}

struct error *activity_rules_check(void)
{
    CLEANUP(activity_rules_deinit) struct activity_rules rules = {0};

    return activity_rules_init(&rules);
}

/* Most patterns fail at their first character, so test that before calling fnmatch. */
static bool matches(const char *pattern, const char *text)
{
    return (*pattern == *text || strchr("*?[", *pattern)) && fnmatch(pattern, text, 0) == 0;
}

static struct {
    real_path_lookup *lookup;
    void *context;
} real_paths;

void activity_rules_set_lookup(real_path_lookup *lookup, void *context)
{
    real_paths.lookup = lookup;
    real_paths.context = context;
}

/* A user's rule may match the whole path, or any number of its trailing components. */
static bool matches_file(const struct activity_rule *rule, const char *path, const char *module)
{
    if (!rule->is_user_defined)
        return matches(rule->file, module ?: "");
    AUTO_FREE char *real = real_paths.lookup ? real_paths.lookup(real_paths.context, path) : NULL;

    path = real ?: path;
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/'))
        if (matches(rule->file, slash + 1))
            return true;
    return matches(rule->file, path);
}

const struct activity_rule *activity_rules_match(const struct activity_rules *rules,
                                                 const char *path, const char *module,
                                                 const char *function)
{
    const char *dot = strrchr(function, '.');

    vector_for_each (rule, &rules->all)
        if (rule->role != FRAME_PACKAGE && matches_file(rule, path, module) &&
            (matches(rule->function, dot ? dot + 1 : function) ||
             (strchr(rule->function, '.') && matches(rule->function, function))))
            return rule;
    return NULL;
}

static bool is_directory_named(const char *path, const char *name)
{
    return starts_with(path, name) && path[strlen(name)] == '/';
}

const char *activity_rules_find_package(const struct activity_rules *rules, const char *path)
{
    const char *found = NULL, *package = NULL;

    /*
     * Use the last match, because a checkout's directory is often named after its package, as in
     * transformers/src/transformers.
     */
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        vector_for_each (rule, &rules->all) {
            if (rule->role == FRAME_PACKAGE && (!package || package == rule->file) &&
                is_directory_named(slash + 1, rule->file)) {
                package = rule->file;
                found = slash + 1;
            }
        }
    }
    return found;
}
