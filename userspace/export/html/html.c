// SPDX-License-Identifier: BSD-2-Clause
/* Chooses which captures and loops get graphs, and divides the page's bytes among them. */
#include "export/html/html.h"

#include "export/html/html_flames.h"
#include "export/html/html_ranks.h"
#include "export/html/html_tables.h"
#include "export/html/html_timeline.h"
#include "export/report.h"
#include "export/text/ranks_text.h"

#define MAX_CAPTURES 8
#define MAX_LOOPS 16
#define MAX_STEPS 100000          /* the limit for all loops together; the first may exceed it */
#define MAX_UNROUNDED_STEPS 10000 /* a page with more steps rounds their times by category */
#define FLAME_BYTES 700000        /* all flame graphs, before compression */
#define DETAIL_BYTES 1500000      /* all timelines and memory curves, compressed and in base64 */

struct page {
    const struct rank_set *ranks;
    VECTOR(const struct rank_loop *) loops; /* the loops that get graphs, by priority */
    VECTOR(size_t) captures;                /* the captures that get graphs, by priority */
    size_t steps;                           /* the number of steps in all of `loops` */
    struct memory_file transcript;          /* the text report */
    struct memory_file blocks;              /* results of html_block */
};

static void page_init(struct page *page, const struct rank_set *ranks)
{
    *page = (struct page){.ranks = ranks};
    memory_file_open(&page->transcript);
    memory_file_open(&page->blocks);
}

static void page_deinit(struct page *page)
{
    vector_deinit(&page->loops);
    vector_deinit(&page->captures);
    memory_file_deinit(&page->transcript);
    memory_file_deinit(&page->blocks);
}

/* Adds the capture to the page, unless it is there already. Returns false if the page is full. */
static bool choose_capture(struct page *page, size_t capture)
{
    vector_for_each (chosen, &page->captures)
        if (*chosen == capture)
            return true;
    if (page->captures.count == MAX_CAPTURES)
        return false;
    vector_push(&page->captures, capture);
    return true;
}

/* Whether this is the rank that its job's verdict is about. */
static bool is_subject_of_verdict(const struct rank_loop *loop)
{
    return is_among_ranks(loop) && rank_to_show(loop->job) == loop;
}

struct candidate {
    const struct rank_loop *loop;
    bool is_verdict_subject;
};

static int compare_by_priority(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;

    if (a->is_verdict_subject != b->is_verdict_subject)
        return COMPARE(b->is_verdict_subject, a->is_verdict_subject);
    if (a->loop->waits.caused_ns != b->loop->waits.caused_ns)
        return COMPARE(b->loop->waits.caused_ns, a->loop->waits.caused_ns);
    return COMPARE(a->loop->position, b->loop->position);
}

static void choose_loops(struct page *page)
{
    VECTOR(struct candidate) candidates = {0};

    vector_for_each (loop, &page->ranks->loops)
        vector_push(
            &candidates,
            (struct candidate){.loop = *loop, .is_verdict_subject = is_subject_of_verdict(*loop)});
    vector_sort(&candidates, compare_by_priority);
    vector_for_each (candidate, &candidates) {
        const struct rank_loop *loop = candidate->loop;
        bool has_too_many_steps = page->loops.count && page->steps + loop->totals.steps > MAX_STEPS;

        if (page->loops.count == MAX_LOOPS || has_too_many_steps ||
            !choose_capture(page, loop->capture))
            continue;
        page->steps += loop->totals.steps;
        vector_push(&page->loops, loop);
    }
    vector_deinit(&candidates);
}

static void add_block(struct page *page, char *block)
{
    fputs(block, page->blocks.out);
    free(block);
}

static struct error *describe_capture(struct page *page, const struct html_capture *capture)
{
    json_t *flames = NULL;
    struct error *error = html_describe_flames(capture, &flames);

    if (error)
        return error;
    json_t *described = html_describe_capture(capture->summary), *loops = json_array();

    vector_for_each (loop, &capture->loops)
        json_array_append_new(loops, html_describe_loop(capture, *loop));
    json_object_set_new(described, "loops", loops);
    json_object_set_new(described, "flames", flames);
    add_block(page, html_block("capture", described));
    return NULL;
}

/* The first capture gets half of DETAIL_BYTES, and the others share the rest. */
static size_t detail_budget_bytes(const struct page *page, size_t capture)
{
    size_t others = page->captures.count - 1;

    if (!others)
        return DETAIL_BYTES;
    if (capture == page->captures.items[0])
        return DETAIL_BYTES / 2;
    return DETAIL_BYTES / (2 * others);
}

static struct error *add_capture(struct page *page, const struct summary *summary,
                                 struct capture_reader *reader)
{
    struct html_capture capture = {
        .summary = summary,
        .reader = reader,
        .rounds_categories = page->steps > MAX_UNROUNDED_STEPS,
        .max_flame_bytes = FLAME_BYTES / max_u64(page->loops.count, page->captures.count),
        .max_detail_bytes = detail_budget_bytes(page, summary->join.capture),
    };
    char *detail = NULL;

    vector_for_each (chosen, &page->loops)
        vector_for_each (loop, &summary->loops)
            if (summary_joined_loop(summary, loop->loop) == *chosen)
                vector_push(&capture.loops, loop);
    struct error *error = describe_capture(page, &capture);

    if (!error)
        error = html_pack_detail(&capture, &detail);
    if (!error)
        add_block(page, detail);
    vector_deinit(&capture.loops);
    return error;
}

static json_t *describe_categories(void)
{
    json_t *categories = json_array();

    for (enum category category = 0; category < CATEGORY_COUNT; category++)
        json_array_append_new(categories,
                              OBJECT({"key", text(category_info[category].key)},
                                     {"label", text(category_info[category].label)},
                                     {"colour", text(category_info[category].paint.colour)},
                                     {"pattern", text(category_info[category].paint.pattern)},
                                     {"is_cause", json_boolean(is_cause(category))}));
    return categories;
}

static void write_page(struct page *page, size_t capture_count, FILE *out)
{
    add_block(page, html_block("page", OBJECT({"version", text(STALLPLANE_VERSION)},
                                              {"parts", describe_categories()},
                                              {"capture_count", number(capture_count)},
                                              {"loop_count", number(page->ranks->loops.count)},
                                              {"jobs", html_describe_jobs(page->ranks)})));
    html_write_document(memory_file_text(&page->transcript), memory_file_text(&page->blocks), out);
}

struct error *report_write_html(const struct summary *summary, struct capture_reader *reader,
                                FILE *out)
{
    CLEANUP(page_deinit) struct page page;

    page_init(&page, summary->join.ranks);
    report_write_text(summary, NULL, page.transcript.out);
    choose_capture(&page, summary->join.capture);
    choose_loops(&page);
    struct error *error = add_capture(&page, summary, reader);

    if (!error)
        write_page(&page, 1, out);
    return error;
}

/*
 * Chooses one capture for each cause of a hang, up to half of MAX_CAPTURES. One is enough, because
 * when one rank hangs, all of them do.
 */
static void choose_hung_captures(struct page *page, const struct capture_set *set)
{
    const struct set_capture *captures = set->captures.items;

    for (size_t i = 0; i < set->captures.count && page->captures.count < MAX_CAPTURES / 2; i++) {
        bool has_new_cause = captures[i].hang_cause;

        vector_for_each (chosen, &page->captures)
            has_new_cause &= captures[*chosen].hang_cause != captures[i].hang_cause;
        if (has_new_cause)
            choose_capture(page, i);
    }
}

struct error *capture_set_write_html(const struct capture_set *set, FILE *out)
{
    CLEANUP(page_deinit) struct page page;

    page_init(&page, &set->ranks);
    struct error *error = capture_set_write_text(set, NULL, page.transcript.out);

    choose_hung_captures(&page, set);
    choose_loops(&page);
    /* Add the captures that have no loops, since choose_loops did not consider them. */
    for (size_t i = 0; i < set->captures.count; i++)
        if (!set->captures.items[i].loops)
            choose_capture(&page, i);
    for (size_t i = 0; i < page.captures.count && !error; i++) {
        size_t index = page.captures.items[i];
        AUTO_SUMMARY struct summary summary = {0};

        error = capture_set_summarise(set, index, &summary);
        if (!error)
            error = add_capture(&page, &summary, set->captures.items[index].reader);
    }
    if (!error)
        write_page(&page, set->captures.count, out);
    return error;
}
