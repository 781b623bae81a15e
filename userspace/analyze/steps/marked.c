// SPDX-License-Identifier: BSD-2-Clause
/*
 * Finds one thread's explicitly marked steps. The marks come from the API, from NVTX ranges, from a
 * probe on a native function, or from an imported profile.
 */
#include "analyze/steps/step_source.h"

#include <ctype.h>
#include <strings.h>

#include "analyze/steps/torch_fetches.h"

#define MAX_NUMBER_DIGITS 18

struct marked_loop {
    struct loop_state *state;
    int64_t number;       /* the number of the step in progress */
    uint64_t span_serial; /* identifies the NVTX range that began the step */
};

struct marked_steps {
    struct loop_table *loops;
    const struct thread *thread;
    struct period_set *inputs;
    const struct start_record *settings;
    struct marked_loop api;
    struct marked_loop nvtx;
    struct marked_loop imported;
    struct marked_loop function;
    bool is_in_input;
    uint64_t input_start_ns;
};

static void marked_steps_init(void *self, const struct finder_context *context)
{
    *(struct marked_steps *)self = (struct marked_steps){
        .loops = context->loops,
        .thread = context->thread,
        .inputs = &context->marks->inputs,
        .settings = context->settings,
    };
}

static void close_step(struct marked_steps *finder, struct marked_loop *marked, uint64_t end_ns)
{
    struct loop_state *state = marked->state;

    if (!state || state->open_ns == NEVER)
        return;
    struct found_step step = {
        .number = marked->number,
        .period = {.start_ns = state->open_ns, .end_ns = end_ns},
        .may_have_input = true,
    };

    loop_add_step(finder->loops, state, step, state->open_ns);
    state->open_ns = NEVER;
}

static void open_step(struct marked_steps *finder, struct marked_loop *marked,
                      enum step_method method, uint64_t start_ns)
{
    if (!marked->state)
        marked->state = loop_create(finder->loops, finder->thread, method, finder->inputs);
    close_step(finder, marked, start_ns);
    marked->state->open_ns = start_ns;
    marked->number = loop_next_number(marked->state);
}

/*
 * Records the input wait in progress up to `time_ns`, so that a step that ends during the wait gets
 * its share.
 */
static void record_input_so_far(struct marked_steps *finder, uint64_t time_ns)
{
    if (finder->is_in_input)
        period_set_add(finder->inputs,
                       (struct period){.start_ns = finder->input_start_ns, .end_ns = time_ns});
    finder->input_start_ns = time_ns;
}

static void marked_steps_mark(void *self, const struct record *record)
{
    struct marked_steps *finder = self;
    struct marked_loop *marked = &finder->api;
    enum step_method method = METHOD_API;

    if (record->mark.source == SOURCE_IMPORTED) {
        marked = &finder->imported;
        method = record->mark.key ? METHOD_IMPORTED_FETCH : METHOD_IMPORTED;
    } else if (record->mark.source == SOURCE_FUNCTION) {
        marked = &finder->function;
        method = METHOD_NATIVE_FUNCTION;
    }
    record_input_so_far(finder, record->time_ns);
    switch (record->mark.kind) {
    case MARK_STEP_BEGIN:
        open_step(finder, marked, method, record->time_ns);
        if (method == METHOD_API || method == METHOD_IMPORTED)
            marked->number = record->mark.value;
        break;
    case MARK_STEP_END:
        /* A nonzero value cancels the step. */
        if (record->mark.value && marked->state)
            marked->state->open_ns = NEVER;
        close_step(finder, marked, record->time_ns);
        break;
    case MARK_INPUT_BEGIN:
    case MARK_INPUT_END:
        finder->is_in_input = record->mark.kind == MARK_INPUT_BEGIN;
        break;
    default:
        break;
    }
}

/* A name like "step 12", split into its stem and its trailing number. */
struct numbered_name {
    size_t stem_length;
    const char *digits; /* NULL if there is no number */
};

static struct numbered_name split_number(const char *name)
{
    /* PyTorch's emit_nvtx appends ", op_id = 3" and the like. */
    const char *extras = strstr(name, ", ");
    size_t end = extras ? (size_t)(extras - name) : strlen(name), length = end;

    while (length && isdigit((unsigned char)name[length - 1]))
        length--;
    const char *digits = length < end && end - length <= MAX_NUMBER_DIGITS ? name + length : NULL;
    while (length && strchr(" _-#:=", name[length - 1]))
        length--;
    return (struct numbered_name){.stem_length = length, .digits = digits};
}

/*
 * Whether the two names are equal, ignoring case and trailing numbers. `split` is
 * split_number(name).
 */
static bool has_stem(const char *name, struct numbered_name split, const char *wanted)
{
    return split.stem_length == split_number(wanted).stem_length &&
           strncasecmp(name, wanted, split.stem_length) == 0;
}

/* `step_range` is the name that the user gave, or NULL for the default names. */
static bool is_step_name(const char *name, struct numbered_name split, const char *step_range)
{
    static const char *const default_names[] = {"step", "train_step", "iteration", "ProfilerStep"};

    if (step_range)
        return has_stem(name, split, step_range);
    for (size_t i = 0; i < ARRAY_LENGTH(default_names); i++)
        if (has_stem(name, split, default_names[i]))
            return true;
    return false;
}

static void marked_steps_span_begin(void *self, const struct span *span)
{
    struct marked_steps *finder = self;
    struct marked_loop *nvtx = &finder->nvtx;
    struct numbered_name split = split_number(span->name);
    bool is_inside_step = span->nests && nvtx->state && nvtx->state->open_ns != NEVER;

    /* A range inside a step is never a step: "step" inside "iteration" is the optimiser's. */
    if (is_inside_step || !is_step_name(span->name, split, finder->settings->step_range))
        return;
    open_step(finder, nvtx, METHOD_NVTX, span->period.start_ns);
    nvtx->span_serial = span->serial;
    if (split.digits)
        nvtx->number = strtoll(split.digits, NULL, 10);
}

static void marked_steps_span_end(void *self, const struct span *span)
{
    struct marked_steps *finder = self;
    struct marked_loop *nvtx = &finder->nvtx;

    record_input_so_far(finder, span->period.end_ns);
    if (is_dataloader_fetch(span->name) && !span->is_cut)
        period_set_add(finder->inputs, span->period);
    if (span->serial != nvtx->span_serial)
        return;
    if (span->is_cut)
        nvtx->state->open_ns = NEVER;
    close_step(finder, nvtx, span->period.end_ns);
}

static void close_last_step(struct marked_steps *finder, struct marked_loop *marked,
                            uint64_t latest_ns)
{
    struct loop_state *state = marked->state;

    if (!state || state->open_ns == NEVER)
        return;
    uint64_t end_ns =
        max_u64(loop_typical_end(state, state->open_ns, latest_ns), finder->input_start_ns);

    record_input_so_far(finder, end_ns);
    close_step(finder, marked, end_ns);
}

static uint64_t marked_steps_open_fetch_ns(const void *self)
{
    const struct marked_steps *finder = self;

    return finder->is_in_input ? finder->input_start_ns : NEVER;
}

static void marked_steps_finish(void *self, bool has_ended, uint64_t latest_ns)
{
    struct marked_steps *finder = self;

    if (!has_ended)
        return;
    close_last_step(finder, &finder->api, latest_ns);
    close_last_step(finder, &finder->function, latest_ns);
}

const struct step_source marked_step_source = {
    .finder_bytes = sizeof(struct marked_steps),
    .mark_sources = MARK_SOURCE_BIT(SOURCE_API) | MARK_SOURCE_BIT(SOURCE_IMPORTED) |
                    MARK_SOURCE_BIT(SOURCE_FUNCTION),
    .span_sources = MARK_SOURCE_BIT(SOURCE_NVTX),
    .init = marked_steps_init,
    .mark = marked_steps_mark,
    .span_begin = marked_steps_span_begin,
    .span_end = marked_steps_span_end,
    .open_fetch_ns = marked_steps_open_fetch_ns,
    .finish = marked_steps_finish,
};
