// SPDX-License-Identifier: BSD-2-Clause
/* Parses a stack's text into frames, and finds the stack's activities and its key frames. */
#include "analyze/stacks/stacks.h"

#include "base/hash.h"
#include "base/text.h"
#include "formats/records.h"
#include "symbols/demangle.h"

#define MAX_TABLE_BYTES (64 << 20)
#define MAX_DEPTH 256

struct parsed_stack {
    struct stack *stack;
    UT_hash_handle hh;
    char text[];
};

struct function_key {
    const char *function;
    const char *file;
};

struct known_function {
    struct function_key key;
    struct frame frame; /* its `line` is not set */
    UT_hash_handle hh;
};

static void parsed_destroy(struct parsed_stack *entry)
{
    free(entry->stack);
    free(entry);
}

void stack_table_deinit(struct stack_table *table)
{
    hash_destroy(table->parsed, parsed_destroy);
    hash_destroy(table->functions, free);
    string_pool_deinit(&table->names);
    activity_rules_deinit(&table->rules);
}

/*
 * Whether a file that looks like part of a known package is really the user's own: it is under the
 * script's directory, or the script is inside that package. `package` points into `file`.
 */
static bool is_in_project(const char *script, const char *file, const char *package)
{
    const char *last_slash = script ? strrchr(script, '/') : NULL;

    if (!last_slash)
        return false;
    size_t script_directory_length = (size_t)(last_slash - script) + 1;
    size_t package_directory_length = (size_t)(strchr(package, '/') - file) + 1;

    return strncmp(script, file, script_directory_length) == 0 ||
           strncmp(script, file, package_directory_length) == 0;
}

/* Decides whose code a function is, and applies the activity rules to it. */
static struct frame classify_function(struct stack_table *table, struct function_key key,
                                      bool is_native)
{
    struct frame frame = {.function = key.function, .file = key.file};
    const char *module = is_native ? key.file : NULL;

    frame.id = hash_text(hash_text(1, key.function), key.file);
    if (!key.file)
        return frame;
    frame.is_user_defined = !starts_with(key.file, LIBRARY_PREFIX);
    if (!frame.is_user_defined) {
        module = key.file + strlen(LIBRARY_PREFIX);
    } else if (!is_native) {
        module = activity_rules_find_package(&table->rules, key.file);
        if (module && !is_in_project(table->script, key.file, module)) {
            AUTO_FREE char *installed = format_string(LIBRARY_PREFIX "%s", module);

            frame.file = intern(&table->names, installed);
            frame.is_user_defined = false;
        }
    }
    if (module && !is_native && !frame.is_user_defined) {
        AUTO_FREE char *path = format_string("/%s", module);

        frame.is_in_package = activity_rules_find_package(&table->rules, path);
    }
    const struct activity_rule *rule =
        activity_rules_match(&table->rules, key.file, module, key.function);

    if (rule && (rule->role != FRAME_GUESSED_INPUT || frame.is_user_defined)) {
        frame.activity = rule->activity;
        frame.role = rule->role;
    }
    return frame;
}

/* Parses "function (file:line)". Modifies `text`. */
static struct frame parse_frame(struct stack_table *table, char *text, bool may_be_script)
{
    bool is_generator = starts_with(text, GENERATOR_PREFIX), has_line = false;
    char *file = ends_with(text, ")") ? strstr(text, " (") : NULL;
    const char *name = is_generator ? text + strlen(GENERATOR_PREFIX) : text;
    uint32_t line = 0;

    if (file) {
        *strrchr(file, ')') = '\0';
        *file = '\0';
        file += strlen(" (");
        char *colon = strrchr(file, ':');

        has_line = colon && colon[1] && !colon[1 + strspn(colon + 1, "0123456789")];
        if (has_line) {
            line = (uint32_t)strtoul(colon + 1, NULL, 10);
            *colon = '\0';
        }
    }
    /* A bare address is of no use, so code without a symbol is identified by its file alone. */
    struct function_key key = {
        .function = intern(&table->names, starts_with(text, "0x") ? "" : name),
        .file = intern(&table->names, file),
    };
    struct known_function *known = hash_ensure(table->functions, key);

    if (may_be_script && file && *file == '/' && strcmp(key.function, "<module>") == 0)
        table->script = key.file;
    if (!known->frame.function) {
        known->frame = classify_function(table, key, !has_line);
        table->size_bytes += sizeof(*known);
    }
    struct frame frame = known->frame;

    frame.line = line;
    frame.is_generator = is_generator;
    return frame;
}

/* A library's top-level code runs only on import, unless `python -m` runs it as the script. */
static bool is_import(const struct stack *stack, const struct frame *frame)
{
    return frame > stack->frames && !frame->is_user_defined &&
           strcmp(frame->function, "<module>") == 0 && !strstr(frame[-1].file ?: "", "runpy");
}

static void find_activities(struct stack *stack)
{
    for (const struct frame *frame = stack->frames; frame <= innermost(stack); frame++) {
        unsigned named = frame->activity ? ACTIVITY_BIT(frame->activity) : 0;

        stack->roles |= 1U << frame->role;
        /* A forked worker still has its parent's frames, so ignore their activities. */
        if (frame->role == FRAME_LOADER_WORKER) {
            stack->is_in_worker = true;
            stack->activities = 0;
        }
        /*
         * multiprocessing calls the user's code to run a worker or to pickle. Time in that code is
         * not a hand-off.
         */
        if (frame->is_user_defined)
            stack->activities &= ~ACTIVITY_BIT(ACTIVITY_HANDOFF);
        /*
         * Inside an import, only model activities count: importing the compiler is not compiling.
         */
        if (stack_has_activity(stack, ACTIVITY_IMPORT))
            named &= MODEL_ACTIVITIES;
        /*
         * An import happens only once, so it overrides whatever triggered it, such as an optimiser,
         * a logger or a first save.
         */
        if (is_import(stack, frame))
            stack->activities = ACTIVITY_BIT(ACTIVITY_IMPORT);
        else
            stack->activities |= named;
    }
}

static bool is_waiting_frame(const struct frame *frame)
{
    return frame->role == FRAME_WAIT || frame->activity == ACTIVITY_HANDOFF;
}

static bool ends_in_wait(const struct stack *stack)
{
    const struct frame *frame = innermost(stack);

    /* The caller of __enter__ shows whether the lock is a queue's or the job's own. */
    if (stack->depth > 1 && frame->role == FRAME_WAIT &&
        ends_with(frame->file, "/synchronize.py") && strcmp(frame_method(frame), "__enter__") == 0)
        frame--;
    return is_waiting_frame(frame);
}

static bool is_in_same_package(const struct frame *a, const struct frame *b)
{
    const char *first = frame_path(a), *second = frame_path(b);

    return first && second && strncmp(first, second, strcspn(first, "/") + 1) == 0;
}

/*
 * Finds the first package that `entry` calls, apart from the package that `entry` is in. That is
 * usually a dataset's package. Returns its innermost frame, or NULL.
 */
static const struct frame *called_package_site(const struct stack *stack, const struct frame *entry)
{
    const struct frame *site = NULL;

    for (const struct frame *frame = entry; frame <= innermost(stack); frame++)
        if (has_own_name(frame) && !is_waiting_frame(frame) &&
            (site ? is_in_same_package(frame, site) : !is_in_same_package(frame, entry)))
            site = frame;
    return site;
}

/*
 * The innermost `forward` or `call` frame that is not one of the framework's built-in layers.
 * Failing that, the innermost built-in layer, or NULL.
 */
static const struct frame *module_site(const struct stack *stack)
{
    const struct frame *layer = NULL;

    for (const struct frame *frame = innermost(stack); frame > stack->frames; frame--) {
        if (!is_listed(" forward call ", frame_method(frame)))
            continue;
        if (frame[-1].activity != ACTIVITY_FORWARD || !is_in_same_package(frame, frame - 1))
            return frame;
        layer = layer ?: frame;
    }
    return layer;
}

/*
 * An installed program has no user code: a launcher in bin/, or runpy, calls into its package.
 * Returns the first frame of that package, or NULL for other programs.
 */
static const struct frame *first_frame_of_installed_program(const struct stack *stack)
{
    const struct frame *user_frame = stack_user_frame(stack);
    bool is_launcher_script = user_frame == stack->frames && user_frame->line &&
                              !ends_with(user_frame->file, ".py") &&
                              strstr(user_frame->file, "/bin/");

    if (user_frame && !is_launcher_script)
        return NULL;
    for (const struct frame *frame = stack->frames; frame <= innermost(stack); frame++)
        if (frame->file && !frame->is_user_defined && !is_waiting_frame(frame) &&
            frame->role != FRAME_LAUNCHER && strchr(frame_path(frame), '/'))
            return frame;
    return NULL;
}

/*
 * The innermost named frame, up to `last`, in the program's own code. Failing that, the innermost
 * named frame of any library, or `last` itself.
 */
static const struct frame *program_frame(const struct stack *stack, const struct frame *last)
{
    const struct frame *installed = first_frame_of_installed_program(stack), *named = NULL;

    for (const struct frame *frame = last; frame >= stack->frames; frame--) {
        if (!has_own_name(frame))
            continue;
        if (installed ? is_in_same_package(frame, installed) : frame->is_user_defined)
            return frame;
        named = named ?: frame;
    }
    return named ?: last;
}

/*
 * Sets the stack's site and caller. The site is usually the user's innermost line. If that line
 * only calls a library's loader or model, a frame inside the library is more informative.
 */
static void find_sites(struct stack *stack)
{
    enum activity activity = stack_activity(stack);
    const struct frame *user_frame = stack_user_frame(stack), *site = NULL;
    const struct frame *entry = activity ? stack_find_activity(stack, activity) : NULL;

    if (entry && (!user_frame || user_frame < entry)) {
        if (activity == ACTIVITY_INPUT)
            site = called_package_site(stack, entry);
        else if (activity == ACTIVITY_FORWARD)
            site = module_site(stack);
    }
    site = site ?: program_frame(stack, innermost(stack));
    stack->site = (uint16_t)(site - stack->frames);
    stack->caller = (uint16_t)((entry ? program_frame(stack, entry) : site) - stack->frames);
}

static struct stack *parse(struct stack_table *table, const char *text)
{
    AUTO_FREE char *copy = copy_string(text);
    char *frames[MAX_DEPTH], *rest = copy;
    size_t depth = 0;

    while (rest && depth < MAX_DEPTH)
        frames[depth++] = strsep(&rest, ";");
    bool ends_with_cut = depth > 1 && strcmp(frames[depth - 1], STACK_CUT) == 0;

    if (ends_with_cut)
        depth--;
    struct stack *stack = allocate(1, sizeof(*stack) + depth * sizeof(struct frame));
    bool has_user_frame = false;

    stack->is_cut = stack->is_partial = ends_with_cut || rest;
    stack->depth = depth;
    for (size_t i = 0; i < depth; i++) {
        stack->frames[i] =
            parse_frame(table, frames[depth - 1 - i], !has_user_frame && !stack->is_cut);
        has_user_frame |= stack->frames[i].is_user_defined;
        stack->is_partial |= strcmp(stack->frames[i].function, STACK_CUT) == 0;
    }
    find_activities(stack);
    stack->awaits = ends_in_wait(stack);
    find_sites(stack);
    return stack;
}

const struct stack *stack_parse(struct stack_table *table, const char *text)
{
    struct parsed_stack *entry;

    if (!text)
        return NULL;
    size_t length = strlen(text);
    HASH_FIND(hh, table->parsed, text, length, entry);
    if (entry)
        return entry->stack;
    if (table->size_bytes + table->names.size_bytes > MAX_TABLE_BYTES) {
        table->dropped++;
        return NULL;
    }

    /* activity_rules_check has already reported any error in the user's rules. */
    if (!table->rules.all.count)
        error_destroy(activity_rules_init(&table->rules));
    entry = allocate(1, sizeof(*entry) + length + 1);
    entry->stack = parse(table, text);
    entry->stack->text = memcpy(entry->text, text, length + 1);
    table->size_bytes += sizeof(*entry) + length + entry->stack->depth * sizeof(struct frame);
    HASH_ADD_KEYPTR(hh, table->parsed, entry->text, length, entry);
    return entry->stack;
}

uint64_t frame_line_id(const struct frame *frame)
{
    return hash_mix(frame->id, frame->line);
}

const char *frame_method(const struct frame *frame)
{
    const char *dot = strrchr(frame->function, '.');

    return dot ? dot + 1 : frame->function;
}

const struct frame *stack_find(const struct stack *stack, const struct frame *function)
{
    for (size_t i = 0; stack && i < stack->depth; i++)
        if (is_same_function(&stack->frames[i], function))
            return &stack->frames[i];
    return NULL;
}

const struct frame *stack_find_activity(const struct stack *stack, enum activity activity)
{
    for (size_t i = 0; stack && i < stack->depth; i++)
        if (stack->frames[i].activity == activity)
            return &stack->frames[i];
    return NULL;
}

const struct frame *stack_user_frame(const struct stack *stack)
{
    for (size_t i = stack ? stack->depth : 0; i--;)
        if (stack->frames[i].is_user_defined && has_own_name(&stack->frames[i]))
            return &stack->frames[i];
    return NULL;
}

bool has_own_name(const struct frame *frame)
{
    return frame->file && (frame->function[0] != '<' || strcmp(frame->function, "<module>") == 0);
}

enum fetch_evidence fetch_evidence_at(const struct stack *stack, size_t index)
{
    if (index + 1 >= stack->depth)
        return NOT_FETCHING;
    const struct frame *callee = &stack->frames[index + 1];

    /*
     * A generator expression that calls no user code and does not wait is usually just the argument
     * of sum() or the like.
     */
    if (strcmp(callee->function, "<genexpr>") == 0) {
        bool is_fetch = callee != innermost(stack) && (callee[1].is_user_defined || stack->awaits);

        return is_fetch ? FETCHING : NOT_FETCHING;
    }
    if (!has_own_name(callee) && callee != innermost(stack))
        callee++;
    if (callee->activity == ACTIVITY_INPUT)
        return FETCHING;
    if (is_waiting_frame(callee)) {
        bool gets_item = is_listed(" get recv recv_bytes result next ", frame_method(callee));

        return gets_item || callee->is_generator ? FETCHING : NOT_FETCHING;
    }
    /* A generator that matches a rule, such as model.parameters(), does not produce batches. */
    if (callee->role == FRAME_PLAIN)
        return NOT_FETCHING;
    if (callee->is_generator || strcmp(frame_method(callee), "__next__") == 0)
        return FETCHING;
    return callee->role == FRAME_GUESSED_INPUT ? FETCHING_BY_NAME : NOT_FETCHING;
}

enum fetch_evidence fetch_evidence_for(const struct stack *stack, const struct stack *anchor)
{
    if (!stack || !anchor)
        return NOT_FETCHING;
    /*
     * The loop's frame is in both stacks, at different lines. Deep stacks lack some frames, so
     * search from the anchor's innermost frame outwards.
     */
    for (const struct frame *outer = innermost(anchor); outer >= anchor->frames; outer--) {
        const struct frame *frame = outer->activity ? NULL : stack_find(stack, outer);

        if (frame && frame->line != outer->line)
            return fetch_evidence_at(stack, (size_t)(frame - stack->frames));
    }
    return NOT_FETCHING;
}

char *describe_function(const struct frame *frame)
{
    if (!*frame->function && frame->file)
        return copy_string(frame->file);
    char *name = frame->line ? copy_string(frame->function) : demangle(frame->function);

    if (strcmp(name, frame->function) != 0)
        shorten_cxx_name(name);
    return name;
}

const char *frame_path(const struct frame *frame)
{
    return frame->file && !frame->is_user_defined ? frame->file + strlen(LIBRARY_PREFIX)
                                                  : frame->file;
}

char *describe_frame(const struct frame *frame)
{
    AUTO_FREE char *name = describe_function(frame);

    if (!frame->file || !*frame->function)
        return take(name);
    if (!frame->line)
        return format_string("%s (%s)", name, frame->file);
    return format_string("%s (%s:%u)", name,
                         frame->is_user_defined ? basename(frame->file) : frame_path(frame),
                         frame->line);
}

char *describe_frame_briefly(const struct frame *frame)
{
    const char *path = frame->is_user_defined || !frame->line ? NULL : frame_path(frame);
    const char *first_slash = path ? strchr(path, '/') : NULL;

    if (!first_slash || strrchr(path, '/') - first_slash <= (ptrdiff_t)strlen("/.../"))
        return describe_frame(frame);
    return format_string("%s (%.*s/.../%s:%u)", frame->function, (int)(first_slash - path), path,
                         basename(path), frame->line);
}
