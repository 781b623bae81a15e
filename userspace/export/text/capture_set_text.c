// SPDX-License-Identifier: BSD-2-Clause
/* The text report of several captures. Its length does not grow with their number. */
#include "analyze/summary/warnings.h"
#include "export/report.h"
#include "export/text/gpu_text.h"
#include "export/text/ranks_text.h"
#include "export/text/terminal.h"

#define MAX_SHOWN 3 /* the limit on causes of hangs, and separately on loops */
#define MAX_WARNINGS 8

/*
 * Counts the captures whose hang has the same cause as `capture`'s, including `capture` itself.
 * Returns 0 if an earlier capture has that cause, so that each cause is counted once.
 */
static size_t count_same_hang(const struct capture_set *set, const struct set_capture *capture)
{
    size_t count = 0;

    vector_for_each (other, &set->captures) {
        if (other->hang_cause != capture->hang_cause)
            continue;
        if (other < capture)
            return 0;
        count++;
    }
    return count;
}

/*
 * When one rank hangs, all of them do. So print one capture for each cause of a hang, with the
 * rarest cause first. If the hang is explained by a rank that is absent from a collective, print
 * only the capture of a rank that waits for it.
 */
static struct error *print_hung_hosts(FILE *out, const struct capture_set *set)
{
    size_t hung = 0, shown = 0;

    if (set->ranks.absence.waiter) {
        AUTO_SUMMARY struct summary summary = {0};
        struct error *error =
            capture_set_summarise(set, set->ranks.absence.waiter->capture, &summary);

        if (!error)
            print_hangs(out, &summary);
        return error;
    }
    vector_for_each (capture, &set->captures)
        if (capture->hang_cause)
            hung++;
    for (size_t group_size = 1; group_size <= hung && shown < MAX_SHOWN; group_size++) {
        vector_for_each (capture, &set->captures) {
            size_t same_cause_count = count_same_hang(set, capture);

            if (!capture->hang_cause || same_cause_count != group_size || shown++ >= MAX_SHOWN)
                continue;
            AUTO_SUMMARY struct summary summary = {0};
            struct error *error =
                capture_set_summarise(set, (size_t)(capture - set->captures.items), &summary);

            if (error)
                return error;
            if (same_cause_count > 1)
                print_wrapped(out, "", "On %s, and likewise on %zu more:", capture->host,
                              same_cause_count - 1);
            else
                print_wrapped(out, "", "On %s:", capture->host);
            print_hangs(out, &summary);
        }
    }
    return NULL;
}

static uint64_t worst_loss_ns(const struct rank_loop *loop)
{
    return max_u64(loop->own.finding.lost_ns, loop->waits.straggler.lost_ns);
}

static int compare_most_notable_first(const void *left, const void *right)
{
    const struct rank_loop *a = *(struct rank_loop *const *)left;
    const struct rank_loop *b = *(struct rank_loop *const *)right;

    if (is_among_ranks(a) != is_among_ranks(b))
        return COMPARE(is_among_ranks(b), is_among_ranks(a));
    if (worst_loss_ns(a) != worst_loss_ns(b))
        return COMPARE(worst_loss_ns(b), worst_loss_ns(a));
    if (a->is_evaluation != b->is_evaluation)
        return COMPARE(a->is_evaluation, b->is_evaluation);
    return COMPARE(a->position, b->position);
}

static struct error *print_loops(FILE *out, const struct capture_set *set)
{
    VECTOR(const struct rank_loop *) loops = {0};
    struct error *error = NULL;
    bool has_hung = false;

    vector_for_each (capture, &set->captures)
        has_hung |= capture->hang_cause != NULL;
    vector_for_each (job, &set->ranks.jobs)
        vector_push(&loops, rank_to_show(*job));
    /* Each rank has its own evaluation loop, so show one only if it is slow. */
    vector_for_each (loop, &set->ranks.loops)
        if (!(*loop)->job && (!(*loop)->has_rank || (*loop)->own.finding.lost_ns))
            vector_push(&loops, *loop);
    vector_sort(&loops, compare_most_notable_first);
    for (size_t i = 0; i < loops.count && i < MAX_SHOWN && !error; i++) {
        AUTO_SUMMARY struct summary summary = {0};

        fputs(i ? "\n" : "", out);
        if (is_among_ranks(loops.items[i]))
            print_job(out, loops.items[i]->job, has_hung);
        error = capture_set_summarise(set, loops.items[i]->capture, &summary);
        if (!error)
            print_rank(out, loops.items[i], &summary, i ? DETAIL_LITTLE : DETAIL_LESS);
        if (!error && !i && is_gpu_bound(&loops.items[i]->totals))
            print_top_kernels(out, &summary);
    }
    if (loops.count > MAX_SHOWN)
        print_line(out, "and %zu more loops or jobs; --json lists them all.",
                   loops.count - MAX_SHOWN);
    if (!loops.count)
        print_line(out, "No steps in any of the %zu captures.", set->captures.count);
    vector_deinit(&loops);
    return error;
}

struct error *capture_set_write_text(const struct capture_set *set, const char *viewer_command,
                                     FILE *out)
{
    AUTO_FREE char *losses = describe_losses(&set->sums);
    struct error *error = print_hung_hosts(out, set);

    if (!error)
        error = print_loops(out, set);
    if (error)
        return error;
    if (set->uses_gpu && !set->has_gpu)
        print_sentence(out, "No GPU data: %s.", set->no_gpu_reason);
    for (size_t i = 0; i < set->warnings.count && i < MAX_WARNINGS; i++)
        print_sentence(out, "Warning: %s", set->warnings.items[i]);
    if (set->warnings.count > MAX_WARNINGS)
        print_line(out, "and %zu more warnings; --json lists them all.",
                   set->warnings.count - MAX_WARNINGS);
    if (set->losses_matter)
        print_wrapped(out, "", "%s", losses);
    print_viewer(out, viewer_command);
    return NULL;
}
