// SPDX-License-Identifier: BSD-2-Clause
/* Compares the steps that were only timed with the steps that have detail. */
#include "analyze/findings/timed_steps.h"

#include <inttypes.h>

#include "analyze/findings/findings.h"
#include "base/hash.h"
#include "base/text.h"

struct main_loop {
    uint32_t key; /* pid */
    struct loop_summary *loop;
    UT_hash_handle hh;
};

void attach_timed_steps(const struct thinned *thinned, loop_list *loops)
{
    struct main_loop *mains = NULL;

    vector_for_each (loop, loops) {
        if (loop->loop->is_evaluation || !timed_steps_of(thinned, loop->loop->thread->pid))
            continue;
        struct main_loop *main = hash_ensure(mains, loop->loop->thread->pid);

        if (!main->loop || loop_has_more_steps(loop, main->loop))
            main->loop = loop;
    }
    hash_for_each (main, mains) {
        struct loop_summary *loop = main->loop;

        loop->timed_list = timed_steps_of(thinned, main->key);
        loop->timed = timed_steps_sum(loop->timed_list);
        loop->found_period.end_ns = max_u64(loop->found_period.end_ns, loop->timed.period.end_ns);
    }
    hash_destroy(mains, free);
}

bool is_slow_without_detail(const struct loop_summary *loop)
{
    const struct loop_totals *totals = &loop->totals;

    if (!loop->timed.count || !totals->steps)
        return false;
    /* What one step would take with no lost time. */
    double needed_ns = (double)sub_sat(totals->whole_ns, loop->lost_ns) / (double)totals->steps;
    double whole_ns = (double)totals->whole_ns + (double)loop->timed.whole_ns;
    double lost_ns = whole_ns - needed_ns * (double)(totals->steps + loop->timed.count);

    return 100 * lost_ns >= SLOW_PERCENT * whole_ns;
}

char *describe_slow_without_detail(const struct loop_summary *loop)
{
    size_t later = loop_summary_seek(loop, loop->timed_list->items[0].period.end_ns);
    char *text =
        format_string("the %s steps that were only timed take %s each, and those with detail %s.",
                      format_count(loop->timed.count).text,
                      format_duration(loop->timed.whole_ns / loop->timed.count).text,
                      format_duration(loop->totals.whole_ns / loop->totals.steps).text);
    AUTO_FREE char *advice =
        later < loop->steps.count
            ? format_string("To judge the later detail alone, report with --steps=%" PRId64 ":",
                            loop->steps.items[later].number)
            : copy_string("Record the job again while it is slow, with --pid.");

    text_append(&text, " ", advice);
    return text;
}
