// SPDX-License-Identifier: BSD-2-Clause
/* Keeps the open spans in a hash table until their end marks arrive. */
#include "model/spans.h"

#include "base/hash.h"

#define MAX_OPEN_SPANS 65536 /* a job may start ranges and never end them */

struct span_key {
    uint64_t scope; /* the thread's index, or the pid for a start/end range */
    uint64_t kind;  /* the source, and whether it nests */
    uint64_t key;   /* the mark's own key */
};

struct open_span {
    struct span_key key;
    struct span span;
    UT_hash_handle hh;
    char name[];
};

static void end_span(struct span_table *table, const struct observer *observer,
                     struct open_span *open, uint64_t time_ns, bool is_cut)
{
    open->span.period.end_ns = time_ns;
    open->span.is_cut = is_cut;
    NOTIFY(observer, span_end, &open->span);
    HASH_DEL(table->open, open); /* NOLINT(clang-analyzer-*): the analyzer cannot follow uthash */
    free(open);
}

void spans_push(struct span_table *table, const struct observer *observer,
                const struct thread *thread, const struct record *record)
{
    const struct mark_record *mark = &record->mark;
    bool nests = mark->kind == MARK_PUSH || mark->kind == MARK_POP;
    bool begins = mark->kind == MARK_PUSH || mark->kind == MARK_RANGE_START;
    struct span_key key = {
        .scope = nests ? thread->index : mark->pid,
        .kind = pair_key(mark->source, nests),
        .key = mark->key,
    };
    struct open_span *open = hash_find(table->open, key);

    /*
     * Any mark with the same key ends the open span. If the mark begins a new span, the old one's
     * end mark was lost.
     */
    if (open) {
        open->span.end_value = begins ? 0 : mark->value;
        end_span(table, observer, open, record->time_ns, begins);
    }
    if (!begins)
        return;
    if (HASH_COUNT(table->open) == MAX_OPEN_SPANS)
        end_span(table, observer, table->open, record->time_ns, true);

    const char *name = mark->name ?: "";
    open = allocate(1, sizeof(*open) + strlen(name) + 1);
    open->key = key;
    open->span = (struct span){
        .thread = thread,
        .serial = ++table->last_serial,
        .source = mark->source,
        .nests = nests,
        .period = {.start_ns = record->time_ns, .end_ns = record->time_ns},
        .name = memcpy(open->name, name, strlen(name) + 1),
        .begin_value = mark->value,
    };
    hash_add(table->open, open);
    NOTIFY(observer, span_begin, &open->span);
}

void spans_cut_all(struct span_table *table, const struct observer *observer, uint64_t time_ns)
{
    hash_for_each (open, table->open) {
        const struct thread *thread = open->span.thread;
        uint64_t end_ns = thread->has_exited ? thread->known_until_ns : time_ns;

        end_span(table, observer, open, max_u64(end_ns, open->span.period.start_ns), true);
    }
}

void spans_deinit(struct span_table *table)
{
    hash_destroy(table->open, free);
}
