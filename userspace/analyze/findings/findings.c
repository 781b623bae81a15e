// SPDX-License-Identifier: BSD-2-Clause
/* Copies and frees findings, and answers simple questions about them. */
#include "analyze/findings/findings.h"

#include "base/text.h"

void insert_by_gain(remedy_list *remedies, struct remedy remedy)
{
    size_t at = remedies->count;

    vector_push(remedies, remedy);
    for (; at && remedies->items[at - 1].gain.speedup < remedy.gain.speedup; at--)
        remedies->items[at] = remedies->items[at - 1];
    remedies->items[at] = remedy;
}

void finding_clear_remedies(struct finding *finding)
{
    vector_for_each (remedy, &finding->remedies)
        free(remedy->change);
    vector_deinit(&finding->remedies);
    free(take(finding->advice));
}

void finding_deinit(struct finding *finding)
{
    evidence_deinit(&finding->evidence);
    where_deinit(&finding->where);
    finding_clear_remedies(finding);
}

void finding_list_deinit(finding_list *findings)
{
    vector_for_each (finding, findings)
        finding_deinit(finding);
    vector_deinit(findings);
}

struct finding finding_copy(const struct finding *finding)
{
    struct finding copy = *finding;

    copy.evidence = (struct evidence){0};
    copy.where = where_copy(&finding->where);
    copy.advice = copy_string(finding->advice);
    memset(&copy.remedies, 0, sizeof(copy.remedies));
    evidence_append(&copy.evidence, &finding->evidence);
    vector_for_each (remedy, &finding->remedies) {
        vector_push(&copy.remedies, *remedy);
        vector_last(&copy.remedies)->change = copy_string(remedy->change);
    }
    return copy;
}

void finding_push_remedy(struct finding *finding, struct remedy remedy)
{
    AUTO_FREE char *sentence = format_string(remedy.is_setting ? "Use %s." : "%s", remedy.change);

    vector_push(&finding->remedies, remedy);
    text_append(&finding->advice, " ", sentence);
}

void finding_add_remedy(struct finding *finding, char *change)
{
    finding_push_remedy(finding, (struct remedy){.change = change});
}

bool detects_anomalies(const struct loop_summary *loop)
{
    const struct stack *stack =
        time_totals_top(&loop->by_category[CATEGORY_DEBUG].views[BY_PYTHON_STACK]).subject;
    const struct frame *entry = stack_find_activity(stack, ACTIVITY_DEBUG);

    return entry && strcmp(frame_path(entry), "torch/fx/traceback.py") == 0 &&
           has_percent(loop->totals.categories_ns[CATEGORY_DEBUG], loop->totals.whole_ns,
                       LISTED_PERCENT);
}

bool finding_affects_step(const struct finding *finding, const struct step *step)
{
    const struct loop_summary *loop = finding->loop;

    if (finding->is_first_batch)
        return step < loop->steps.items + loop->warm_up_steps;
    return step >= loop_summary_first_counted(loop) &&
           step_category_ns(step, finding->cause) > finding->spill_ns &&
           is_significant_loss(step_category_ns(step, finding->cause),
                               loop->totals.whole_median_ns);
}

double speedup_without(uint64_t lost_ns, uint64_t whole_ns)
{
    uint64_t left_ns = sub_sat(whole_ns, lost_ns);

    return left_ns > whole_ns / 1000 ? (double)whole_ns / (double)left_ns : 0;
}
