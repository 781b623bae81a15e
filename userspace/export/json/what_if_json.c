// SPDX-License-Identifier: BSD-2-Clause
/* Writes the answer of `stallplane what-if` as JSON. */
#include "export/json/what_if_json.h"

#include <math.h>

#include "export/what_if.h"

static json_t *real_or_null(bool is_known, double value)
{
    return is_known ? json_real(value) : json_null();
}

static json_t *time_or_null(bool is_known, double time_ns)
{
    return measured(is_known, (uint64_t)fmin(round(time_ns), 1e18));
}

json_t *with_gain(json_t *object, struct gain gain)
{
    bool is_known = gain.speedup > 0;

    json_object_update_new(object, OBJECT({"speedup", real_or_null(is_known, gain.speedup)},
                                          {"low", real_or_null(is_known, gain.low)},
                                          {"high", real_or_null(is_known, gain.high)}));
    return object;
}

json_t *describe_prediction(const struct prediction *prediction)
{
    bool is_known = !prediction->obstacle;
    json_t *assumptions = json_array();
    json_t *object = with_gain(
        OBJECT({"predicted_ns", time_or_null(is_known, prediction->step_ns)}), prediction->gain);

    for (enum assumption assumption = 0; assumption < ASSUMPTIONS; assumption++)
        if (prediction->assumptions & 1U << assumption)
            json_array_append_new(assumptions, text(assumption_texts[assumption]));
    json_object_update_new(
        object, OBJECT({"limit", text(is_known ? category_info[prediction->limit].key : NULL)},
                       {"reason", text(prediction->obstacle)}, {"assumptions", assumptions}));
    return object;
}

static json_t *describe_recorded(const struct what_if_answer *answer)
{
    const struct replay_check *check = answer->check;
    const struct rank_loop *loop = answer->loop;

    return OBJECT(
        {"loop", number(loop->position)}, {"rank", measured(loop->has_rank, loop->rank.rank)},
        {"steps", number(answer->steps)}, {"workers", measured(check->has_input, check->workers)},
        {"cpus", real_or_null(check->cpus > 0, check->cpus)});
}

void what_if_write_json(const struct what_if_answer *answer, FILE *out)
{
    const struct replay_check *check = answer->check;
    json_t *document =
        OBJECT({"format", number(WHAT_IF_FORMAT)}, {"mean_ns", time_or_null(true, check->mean_ns)});

    json_object_update_new(document, describe_prediction(&answer->prediction));
    json_object_update_new(document,
                           OBJECT({"replay_error", real_or_null(check->has_run, check->error)},
                                  {"recorded", describe_recorded(answer)}));
    json_dumpf(document, out, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(6));
    fputc('\n', out);
    json_decref(document);
}
