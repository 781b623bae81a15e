// SPDX-License-Identifier: BSD-2-Clause
/* Builds line profiles, and compares two of them with a significance test for each line. */
#include "analyze/loops/extra_code.h"

#include <math.h>

#include "base/clock.h"
#include "base/hash.h"

/* A line stands out only if its odds of being sampled are this many times the baseline's. */
#define MIN_ODDS_RATIO 3
/*
 * The difference must also exceed this many standard errors. The bar is high because every line is
 * tested.
 */
#define MIN_STANDARD_ERRORS 3

struct profiled_line {
    uint64_t key;               /* from frame_line_id */
    struct frame frame, callee; /* from the stack with the most time at this line */
    size_t depth;
    bool is_in_model;
    uint64_t time_ns;
    const struct stack *counted_for; /* the last stack added, so that recursion counts once */
    UT_hash_handle hh;
};

void step_group_merge(struct step_group *group, const struct step_group *from)
{
    time_totals_merge(&group->stacks, &from->stacks);
    time_totals_merge(&group->waits, &from->waits);
    group->samples += from->samples;
    group->wait_samples += from->wait_samples;
    group->steps += from->steps;
}

void step_group_deinit(struct step_group *group)
{
    time_totals_deinit(&group->stacks);
    time_totals_deinit(&group->waits);
    *group = (struct step_group){0};
}

/*
 * Returns the function that `frame` calls, or a zeroed frame. To skip decorators' wrappers, it
 * prefers a user's function up to three frames further in, unless the direct callee has an
 * activity.
 */
static struct frame callee_of(const struct stack *stack, const struct frame *frame)
{
    for (const struct frame *next = frame + 1; next <= innermost(stack) && next <= frame + 3;
         next++)
        if (next->is_user_defined && has_own_name(next) && !(frame[1].activity))
            return *next;
    return frame < innermost(stack) && has_own_name(frame + 1) ? frame[1] : (struct frame){0};
}

static struct frame intern_names(struct frame frame, struct string_pool *strings)
{
    if (strings) {
        frame.function = intern(strings, frame.function);
        frame.file = intern(strings, frame.file);
    }
    return frame;
}

void line_profile_init(struct line_profile *profile, const struct step_group *group,
                       struct string_pool *strings)
{
    *profile = (struct line_profile){
        .total_ns = group->stacks.total_ns, .samples = group->samples, .steps = group->steps};
    vector_for_each (item, &group->stacks.items) {
        const struct stack *stack = item->subject;
        bool is_in_model = false;

        for (const struct frame *frame = stack->frames; frame <= innermost(stack); frame++) {
            is_in_model |= (ACTIVITY_BIT(frame->activity) & MODEL_ACTIVITIES) != 0;
            if (!has_own_name(frame))
                continue;
            struct profiled_line *line = hash_ensure(profile->lines, frame_line_id(frame));

            if (!line->counted_for) {
                line->frame = intern_names(*frame, strings);
                line->callee = intern_names(callee_of(stack, frame), strings);
                line->is_in_model = is_in_model;
                line->depth = (size_t)(frame - stack->frames);
            }
            if (line->counted_for != stack)
                line->time_ns += item->time_ns;
            line->counted_for = stack;
        }
    }
}

void line_profile_trim(struct line_profile *profile)
{
    hash_for_each (line, profile->lines) {
        if (line->time_ns < profile->total_ns / 1000) {
            HASH_DEL(profile->lines, line); /* NOLINT(clang-analyzer-*): it loses uthash's list */
            free(line);
        }
    }
}

void line_profile_deinit(struct line_profile *profile)
{
    hash_destroy(profile->lines, free);
}

static uint64_t time_of_line(const struct line_profile *profile, uint64_t key)
{
    const struct profiled_line *line = hash_find(profile->lines, key);

    return line ? line->time_ns : 0;
}

/* A two-proportion z-test on the share of each set's samples that include the line. */
static bool stands_out(const struct profiled_line *line, const struct line_profile *more,
                       const struct line_profile *baseline)
{
    double samples = (double)more->samples, base_samples = (double)baseline->samples;
    double share = (double)line->time_ns / (double)more->total_ns;
    double base_share = (double)time_of_line(baseline, line->key) / (double)baseline->total_ns;
    double pooled = (share * samples + base_share * base_samples) / (samples + base_samples);
    double error = sqrt(pooled * (1 - pooled) * (1 / samples + 1 / base_samples));

    return share * samples >= MIN_STANDARD_ERRORS &&
           share - base_share > MIN_STANDARD_ERRORS * error &&
           share * (1 - base_share) >= MIN_ODDS_RATIO * base_share * (1 - share) &&
           share >= 1.25 * base_share;
}

static uint64_t extra_step_ns(const struct profiled_line *line, const struct line_profile *more,
                              const struct line_profile *baseline)
{
    return sub_sat(line->time_ns / more->steps,
                   time_of_line(baseline, line->key) / baseline->steps);
}

void extra_code_find(struct extra_code *extra, const struct line_profile *more,
                     const struct line_profile *baseline)
{
    const struct profiled_line *outermost = NULL;
    uint64_t max_ns = 0;

    *extra = (struct extra_code){0};
    if (!more->samples || !baseline->samples || !more->total_ns || !baseline->total_ns)
        return;
    hash_for_each (line, more->lines) {
        if (stands_out(line, more, baseline) && extra_step_ns(line, more, baseline)) {
            id_set_add(&extra->lines, line->key);
            max_ns = max_u64(max_ns, extra_step_ns(line, more, baseline));
        }
    }
    hash_for_each (line, more->lines)
        if (id_set_has(&extra->lines, line->key) &&
            extra_step_ns(line, more, baseline) >= max_ns - max_ns / 4 &&
            (!outermost || line->depth < outermost->depth))
            outermost = line;
    if (!outermost)
        return;
    extra->call = outermost->frame;
    extra->is_in_model = outermost->is_in_model;
    extra->callee = outermost->callee;
    extra->baseline_step_ns = time_of_line(baseline, outermost->key) / baseline->steps;
    extra->step_ns = extra_step_ns(outermost, more, baseline);
}

void extra_code_deinit(struct extra_code *extra)
{
    id_set_deinit(&extra->lines);
}

bool extra_code_is_in(const struct extra_code *extra, const struct stack *stack)
{
    for (size_t i = 0; stack && extra->step_ns && i < stack->depth; i++)
        if (id_set_has(&extra->lines, frame_line_id(&stack->frames[i])))
            return true;
    return false;
}

char *describe_extra_code(const struct extra_code *extra)
{
    AUTO_FREE char *call = describe_frame_briefly(&extra->call);

    if (!extra->callee.function || extra->callee.activity)
        return take(call);
    return format_string("%s, called at %s", extra->callee.function, call);
}
