// SPDX-License-Identifier: BSD-2-Clause
/* Groups stacks' times by line or by function. */
#include "analyze/core/site_totals.h"

#include "base/hash.h"

struct site_entry {
    uint64_t key;
    struct site site;
    UT_hash_handle hh;
};

static int compare_longest_first(const void *left, const void *right)
{
    const struct site *a = left, *b = right;

    if (a->time_ns != b->time_ns)
        return COMPARE(b->time_ns, a->time_ns);
    return strcmp(a->stack->text, b->stack->text);
}

/* The first site added under a key represents that key, so add sites longest first. */
static void add_site(struct site_entry **entries, uint64_t key, struct site site)
{
    struct site_entry *entry = hash_ensure(*entries, key);

    site.time_ns += entry->site.time_ns;
    if (!entry->site.stack)
        entry->site = site;
    entry->site.time_ns = site.time_ns;
}

/* Empties the table into a sorted list. */
static site_list drain_sorted(struct site_entry **entries)
{
    site_list sites = {0};

    hash_for_each (entry, *entries)
        vector_push(&sites, entry->site);
    hash_destroy(*entries, free);
    vector_sort(&sites, compare_longest_first);
    return sites;
}

site_list find_sites(const struct time_totals *stacks, frame_chooser *choose,
                     enum site_grouping grouping)
{
    struct site_entry *entries = NULL;

    vector_for_each (item, &stacks->items) {
        const struct frame *frame = item->subject ? choose(item->subject) : NULL;

        if (frame)
            add_site(
                &entries, frame_line_id(frame),
                (struct site){.stack = item->subject, .frame = frame, .time_ns = item->time_ns});
    }
    site_list lines = drain_sorted(&entries);

    vector_for_each (line, &lines)
        line->line_ns = line->time_ns;
    if (grouping == BY_LINE)
        return lines;
    /*
     * The lines at a script's top level are unrelated to each other, so they are not grouped as a
     * function.
     */
    vector_for_each (line, &lines) {
        bool is_top_level = strcmp(line->frame->function, "<module>") == 0;

        add_site(&entries, is_top_level ? frame_line_id(line->frame) : line->frame->id, *line);
    }
    vector_deinit(&lines);
    return drain_sorted(&entries);
}

static bool has_line(const struct stack *stack, const struct frame *line)
{
    for (size_t i = 0; stack && i < stack->depth; i++)
        if (is_same_function(&stack->frames[i], line) && stack->frames[i].line == line->line)
            return true;
    return false;
}

const struct frame *dominant_frame(const struct time_totals *stacks, const struct site *site)
{
    const struct frame *frames = site->stack->frames;
    AUTO_FREE uint64_t *beneath_ns = allocate(site->stack->depth, sizeof(*beneath_ns));
    size_t first = (size_t)(site->frame - frames) + 1;

    vector_for_each (item, &stacks->items) {
        if (!has_line(item->subject, site->frame))
            continue;
        for (size_t i = first; i < site->stack->depth; i++)
            beneath_ns[i] += stack_find(item->subject, &frames[i]) ? item->time_ns : 0;
    }
    for (size_t i = site->stack->depth; i-- > first;)
        if (beneath_ns[i] >= site->line_ns / 2 && has_own_name(&frames[i]))
            return &frames[i];
    return NULL;
}
