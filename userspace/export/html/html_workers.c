// SPDX-License-Identifier: BSD-2-Clause
/* Replays a loop with each number of workers, up to well past the best. */
#include "export/html/html_workers.h"

#include "analyze/replay/sizing.h"
#include "export/json/what_if_json.h"

#define MIN_PLOTTED_WORKERS 8

static void add_point(json_t *points, struct replay *replay, unsigned workers)
{
    struct prediction prediction =
        replay_predict(replay, &(struct what_if){.sets_workers = true, .workers = workers});
    json_t *point = describe_prediction(&prediction);

    json_object_set_new(point, "workers", number(workers));
    json_array_append_new(points, point);
}

json_t *html_describe_workers(const struct loop_summary *loop)
{
    const struct replay_check *check = replay_check(loop->replay);
    struct what_if more = {.sets_workers = true, .workers = check->workers + 1};

    if (replay_score(loop->replay, &more) <= 0)
        return json_null();
    struct what_if best = choose_workers(loop->replay);
    unsigned most =
        (unsigned)max_u64(2 * max_u64(best.workers, check->workers), MIN_PLOTTED_WORKERS);
    json_t *points = json_array();
    bool has_recorded = false;

    for (size_t i = 0; i < worker_count_choices && worker_counts[i] <= most; i++) {
        if (!has_recorded && worker_counts[i] > check->workers)
            add_point(points, loop->replay, check->workers);
        has_recorded |= worker_counts[i] >= check->workers;
        add_point(points, loop->replay, worker_counts[i]);
    }
    if (!has_recorded)
        add_point(points, loop->replay, check->workers);
    return OBJECT({"recorded", number(check->workers)}, {"mean_ns", json_real(check->mean_ns)},
                  {"advised", measured(best.sets_workers, best.workers)}, {"points", points});
}
