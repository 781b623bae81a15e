// SPDX-License-Identifier: BSD-2-Clause
/* Sums samples by stack, and keeps the stacks with the most time, up to a size limit. */
#include "export/html/html_flames.h"

#include "analyze/flames/flames.h"
#include "base/hash.h"

#define ENTRY_BYTES 20 /* the estimated JSON size of a stack or sample, without its names */

struct flame_key {
    const struct flame_stack *stack;
    const char *thread_name; /* set only if the capture has no steps */
    uint32_t category;
    uint32_t state;
};

struct flame_sum {
    struct flame_key key;
    uint64_t time_ns;
    UT_hash_handle hh;
};

struct flame_sums {
    const struct html_capture *capture;
    struct flame_sum **by_loop; /* a hash table for each graph */
};

/* The stacks that one graph keeps. Each is [caller's position, function, file, is user's code]. */
struct flame_tree {
    json_t *stacks;
    uint32_t *positions; /* each stack id's 1-based position in `stacks`; 0 if not kept */
    size_t size_bytes;   /* the estimated JSON size of `stacks` */
};

static void add_sample(void *context, const struct flame_sample *sample)
{
    struct flame_sums *sums = context;
    const struct html_capture *capture = sums->capture;
    struct flame_key key = {
        .stack = sample->stack, .category = sample->cause, .state = sample->state};
    size_t index = 0;

    if (sample->loop) {
        while (index < capture->loops.count && capture->loops.items[index] != sample->loop)
            index++;
        /* Skip loops that get no graph, and steps that the verdict leaves out. */
        if (index == capture->loops.count ||
            sample->step < loop_summary_first_counted(sample->loop))
            return;
    } else {
        bool has_name = sample->thread && sample->thread->name;

        key.thread_name = has_name ? sample->thread->name : "unnamed";
    }
    hash_ensure(sums->by_loop[index], key)->time_ns += sample->time_ns;
}

static uint32_t position_of(const struct flame_tree *tree, const struct flame_stack *stack)
{
    return stack ? tree->positions[stack->id] : 0;
}

static const struct flame_stack *nearest_kept_stack(const struct flame_tree *tree,
                                                    const struct flame_stack *stack)
{
    while (stack && !tree->positions[stack->id])
        stack = stack->caller;
    return stack;
}

/* Adds the stack to the tree, first adding any of its callers that are not there yet. */
static void keep_stack(struct flame_tree *tree, const struct flame_stack *stack)
{
    VECTOR(const struct flame_stack *) missing = {0};

    for (; stack && !tree->positions[stack->id]; stack = stack->caller)
        vector_push(&missing, stack);
    while (missing.count) {
        const struct flame_stack *next = missing.items[--missing.count];
        json_t *function = page_name(next->frame->function), *file = page_name(next->frame->file);

        tree->size_bytes += ENTRY_BYTES + json_string_length(function) + json_string_length(file);

        json_array_append_new(tree->stacks,
                              json_pack("[ioob]", (int)position_of(tree, next->caller), function,
                                        file, next->frame->is_user_defined));
        tree->positions[next->id] = (uint32_t)json_array_size(tree->stacks);
    }
    vector_deinit(&missing);
}

static int compare_longest_first(const struct flame_sum *a, const struct flame_sum *b)
{
    return COMPARE(b->time_ns, a->time_ns);
}

static json_t *describe_flame(struct flame_sum **sums, const struct flame_table *table,
                              size_t budget_bytes)
{
    AUTO_FREE uint32_t *positions = allocate(table->stacks.count + 1, sizeof(*positions));
    struct flame_tree tree = {.stacks = json_array(), .positions = positions};
    struct flame_sum *kept = NULL;
    json_t *samples = json_array();
    uint64_t merged_ns = 0; /* the time in stacks that were merged into a caller */

    HASH_SORT(*sums, compare_longest_first);
    hash_for_each (sum, *sums) {
        struct flame_key key = sum->key;

        if (tree.size_bytes + (size_t)HASH_COUNT(kept) * ENTRY_BYTES < budget_bytes) {
            keep_stack(&tree, key.stack);
        } else {
            key.stack = nearest_kept_stack(&tree, key.stack);
            const struct flame_sum *existing = hash_find(kept, key);

            /* The graph is full, so a thread with no entry for this key joins "other threads". */
            if (key.thread_name && !existing)
                key.thread_name = "other threads";
            if (key.stack != sum->key.stack)
                merged_ns += sum->time_ns;
        }
        hash_ensure(kept, key)->time_ns += sum->time_ns;
    }
    hash_for_each (sum, kept)
        json_array_append_new(samples, json_pack("[ssoio]", flame_state_names[sum->key.state],
                                                 category_info[sum->key.category].key,
                                                 page_name(sum->key.thread_name),
                                                 (int)position_of(&tree, sum->key.stack),
                                                 number(sum->time_ns)));
    hash_destroy(kept, free);
    return OBJECT({"stacks", tree.stacks}, {"samples", samples}, {"cut_ns", number(merged_ns)});
}

struct error *html_describe_flames(const struct html_capture *capture, json_t **flames)
{
    size_t count = max_u64(capture->loops.count, 1);
    AUTO_FREE struct flame_sum **by_loop = allocate(count, sizeof(struct flame_sum *));
    AUTO_FLAME_TABLE struct flame_table table = {0};
    struct error *error = flames_read(capture->summary, capture->reader, &table, add_sample,
                                      &(struct flame_sums){.capture = capture, .by_loop = by_loop});

    *flames = error ? NULL : json_array();
    for (size_t i = 0; i < count; i++) {
        if (!error)
            json_array_append_new(*flames,
                                  describe_flame(&by_loop[i], &table, capture->max_flame_bytes));
        hash_destroy(by_loop[i], free);
    }
    return error;
}
