// SPDX-License-Identifier: BSD-2-Clause
/*
 * Finds one thread's steps from the calls of the Python function that --step-function names. A step
 * runs from one call to the next. A sample shows a new call if the previous sample was outside the
 * function, or if one of the calling frames has begun a new loop iteration since then.
 */
#include "analyze/steps/step_source.h"

struct function_steps {
    struct loop_table *loops;
    const struct thread *thread;
    const struct period_set *inputs;
    const struct start_record *settings;
    struct loop_state *state; /* NULL until the first call */
    /*
     * A fallback for loops like `while True: step()`, whose calling frame never appears to change.
     * There, a new call shows only as a jump back in the function's own frame.
     */
    struct loop_state *fallback;
    bool is_inside;          /* the previous sample was in the function */
    uint64_t caller_line;    /* the frame_line_id of the latest call site */
    uint64_t seen_ns;        /* the end of the previous sample */
    uint64_t last_inside_ns; /* when the thread was last seen in the function */
    size_t samples;          /* the number of samples since the first call */
};

static void function_steps_init(void *self, const struct finder_context *context)
{
    *(struct function_steps *)self = (struct function_steps){
        .loops = context->loops,
        .thread = context->thread,
        .inputs = &context->marks->inputs,
        .settings = context->settings,
    };
}

/*
 * Matches a frame to "method" or "Class.method". The class is optional on both sides: the user need
 * not give it, and old Python versions do not record it.
 */
static bool frame_has_name(const struct frame *frame, const char *name)
{
    const char *dot = strrchr(name, '.');

    if (!dot)
        return strcmp(frame_method(frame), name) == 0;
    return strcmp(frame->function, name) == 0 || strcmp(frame->function, dot + 1) == 0;
}

static void end_step(struct function_steps *finder, struct loop_state *state, uint64_t end_ns)
{
    struct found_step step = {.number = loop_next_number(state),
                              .period = {state->open_ns, end_ns},
                              .may_have_input = true};

    if (state->open_ns != NEVER)
        loop_add_step(finder->loops, state, step, step.period.start_ns);
    state->open_ns = NEVER;
    /* With under 1.5 samples per step, some calls were probably missed. */
    state->loop.is_undersampled = 2 * finder->samples < 3 * (size_t)state->steps_found;
}

static void begin_step(struct function_steps *finder, struct loop_state *state,
                       const struct loop_sample *sample)
{
    uint64_t start_ns = time_of_change(sample, finder->seen_ns);

    end_step(finder, state, start_ns);
    state->open_ns = start_ns;
}

static void function_steps_sample(void *self, const struct loop_sample *sample)
{
    struct function_steps *finder = self;
    const struct stack *stack = sample->stack;
    size_t index = 0;

    while (stack && index < stack->depth &&
           !frame_has_name(&stack->frames[index], finder->settings->step_function))
        index++;
    if (!stack || (index == stack->depth && stack->is_partial))
        return;
    bool is_inside = index < stack->depth;

    if (is_inside && !finder->state) {
        finder->state =
            loop_create(finder->loops, finder->thread, METHOD_PYTHON_FUNCTION, finder->inputs);
        finder->fallback =
            loop_create(finder->loops, finder->thread, METHOD_PYTHON_LOOP, finder->inputs);
        finder->fallback->loop.is_of_step_function = true;
        finder->state->activities.anchor = finder->fallback->activities.anchor = stack;
    }
    if (finder->state)
        finder->samples++;
    if (is_inside) {
        uint64_t caller_line = index ? frame_line_id(&stack->frames[index - 1]) : 0;
        bool is_new = !finder->is_inside || caller_line != finder->caller_line ||
                      (sample->loop_frame && sample->loop_frame <= index);

        if (is_new)
            begin_step(finder, finder->state, sample);
        if (finder->state->steps_found) {
            finder->fallback->has_ended = true;
            finder->fallback->open_ns = NEVER;
        } else if (is_new || sample->loop_frame == index + 1) {
            begin_step(finder, finder->fallback, sample);
        }
        finder->caller_line = caller_line;
        finder->last_inside_ns = sample->period.end_ns;
    }
    finder->is_inside = is_inside;
    finder->seen_ns = max_u64(finder->seen_ns, sample->period.end_ns);
}

static void function_steps_finish(void *self, bool has_ended, uint64_t latest_ns)
{
    struct function_steps *finder = self;

    if (!finder->state)
        return;
    struct loop_state *state = finder->state;

    if (!state->steps_found && finder->fallback->steps_found >= MIN_ITERATIONS)
        state = finder->fallback;
    if (has_ended || !finder->is_inside)
        end_step(finder, state, finder->last_inside_ns);
    finder->state->open_ns = finder->fallback->open_ns = NEVER;
}

static bool function_steps_wants_sample(const void *self, const struct start_record *settings,
                                        const struct loop_sample *sample)
{
    return settings->step_function && sample->stack;
}

const struct step_source function_step_source = {
    .finder_bytes = sizeof(struct function_steps),
    .init = function_steps_init,
    .wants_sample = function_steps_wants_sample,
    .sample = function_steps_sample,
    .finish = function_steps_finish,
};
