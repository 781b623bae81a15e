// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/steps/function.h"

/* Either may lack the class: the user need not give it, and old Pythons do not. */
static bool is_named(const struct frame *frame, const char *name)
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
    state->loop.is_undersampled = 2 * finder->samples < 3 * (size_t)state->steps_found;
}

static void begin_step(struct function_steps *finder, struct loop_state *state,
                       const struct loop_sample *sample)
{
    uint64_t start_ns = time_of_change(sample, finder->seen_ns);

    end_step(finder, state, start_ns);
    state->open_ns = start_ns;
}

void function_steps_add(struct function_steps *finder, const char *name,
                        const struct loop_sample *sample)
{
    const struct stack *stack = sample->stack;
    size_t index = 0;

    while (stack && index < stack->depth && !is_named(&stack->frames[index], name))
        index++;
    if (!stack || (index == stack->depth && stack->is_partial))
        return;
    bool is_inside = index < stack->depth;

    if (is_inside && !finder->state) {
        finder->state =
            loop_create(finder->loops, finder->thread, METHOD_PYTHON_FUNCTION, finder->inputs);
        finder->restarts =
            loop_create(finder->loops, finder->thread, METHOD_PYTHON_LOOP, finder->inputs);
        finder->restarts->loop.is_of_step_function = true;
        finder->state->activities.anchor = finder->restarts->activities.anchor = stack;
    }
    finder->samples += finder->state != NULL;
    if (is_inside) {
        uint64_t caller_line = index ? frame_line_id(&stack->frames[index - 1]) : 0;
        bool is_new = !finder->is_inside || caller_line != finder->caller_line ||
                      (sample->lap && sample->lap <= index);

        if (is_new)
            begin_step(finder, finder->state, sample);
        if (finder->state->steps_found) {
            finder->restarts->has_ended = true;
            finder->restarts->open_ns = NEVER;
        } else if (is_new || sample->lap == index + 1) {
            begin_step(finder, finder->restarts, sample);
        }
        finder->caller_line = caller_line;
        finder->inside_ns = sample->period.end_ns;
    }
    finder->is_inside = is_inside;
    finder->seen_ns = max_u64(finder->seen_ns, sample->period.end_ns);
}

void function_steps_finish(struct function_steps *finder, bool has_ended)
{
    if (!finder->state)
        return;
    struct loop_state *state = finder->state;

    if (!state->steps_found && finder->restarts->steps_found >= LEAST_ITERATIONS)
        state = finder->restarts;
    if (has_ended || !finder->is_inside)
        end_step(finder, state, finder->inside_ns);
    finder->state->open_ns = finder->restarts->open_ns = NEVER;
}
