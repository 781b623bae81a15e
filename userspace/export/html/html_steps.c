// SPDX-License-Identifier: BSD-2-Clause
/* Encodes a loop's steps as columns of numbers. The Steps class in page/data.js decodes them. */
#include "export/html/html_steps.h"

#define CATEGORY_SCALE 250 /* a rounded time is in units of 1/250 of its step */

/* Returns `time_ns` as the page stores it: in nanoseconds, or as a rounded fraction of the step. */
static int64_t encode_time(const struct html_capture *capture, const struct step *step,
                           uint64_t time_ns)
{
    double length_ns = (double)max_u64(step_whole_ns(step), 1);

    return capture->rounds_categories
               ? (int64_t)((double)time_ns / length_ns * CATEGORY_SCALE + 0.5)
               : (int64_t)time_ns;
}

/*
 * Returns one category's column, or NULL if it is 0 in every step. Each value is the difference of
 * two rounded running totals, so that a step's categories still add up after rounding.
 */
static json_t *describe_category(const struct html_capture *capture,
                                 const struct loop_summary *loop, enum category category)
{
    AUTO_MEMORY_FILE struct memory_file column;
    bool has_time = false;

    memory_file_open(&column);
    vector_for_each (step, &loop->steps) {
        uint64_t before_ns = 0;

        for (enum category earlier = 0; earlier < category; earlier++)
            before_ns += step_category_ns(step, earlier);
        int64_t amount = encode_time(capture, step, before_ns + step_category_ns(step, category)) -
                         encode_time(capture, step, before_ns);

        column_add(&column, amount);
        has_time |= amount != 0;
    }
    return has_time ? column_finish(&column) : NULL;
}

/*
 * `numbers` holds each step's number minus the previous step's. `skips` holds the time from the
 * previous step's end, or the recording's start, to the start of the gap before the step.
 */
json_t *html_describe_steps(const struct html_capture *capture, const struct loop_summary *loop)
{
    struct memory_file numbers, skips, gaps, lengths, inputs;
    uint64_t last_number = 0, last_end_ns = capture->summary->model->recording.period.start_ns;
    json_t *categories = json_object();

    memory_file_open(&numbers);
    memory_file_open(&skips);
    memory_file_open(&gaps);
    memory_file_open(&lengths);
    memory_file_open(&inputs);
    vector_for_each (step, &loop->steps) {
        column_add(&numbers, (int64_t)((uint64_t)step->number - last_number));
        column_add(&skips, (int64_t)(step_whole_period(step).start_ns - last_end_ns));
        column_add(&gaps, (int64_t)step->gap.length_ns);
        column_add(&lengths, (int64_t)period_length(step->period));
        if (step->has_input)
            column_add(&inputs, encode_time(capture, step, step_input_ns(step)));
        else /* an empty value means that the step's input was not measured */
            fputc(',', inputs.out);
        last_number = (uint64_t)step->number;
        last_end_ns = step->period.end_ns;
    }
    for (enum category category = 0; category < CATEGORY_COUNT; category++) {
        json_t *column = describe_category(capture, loop, category);

        if (column)
            json_object_set_new(categories, category_info[category].key, column);
    }
    return OBJECT({"numbers", column_finish(&numbers)}, {"skips", column_finish(&skips)},
                  {"gaps", column_finish(&gaps)}, {"lengths", column_finish(&lengths)},
                  {"inputs", column_finish(&inputs)},
                  {"scale", number(capture->rounds_categories ? CATEGORY_SCALE : 0)},
                  {"parts", categories});
}
