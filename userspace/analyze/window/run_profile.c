// SPDX-License-Identifier: BSD-2-Clause
/* Builds a coarse timeline of each thread's stacks, and sums CPU time by stack. */
#include "analyze/window/run_profile.h"

#define MAX_THREAD_ENTRIES (1 << 16)
#define MAX_ENTRIES (1 << 21)

/* The thread was in `stack` from the end of the previous entry until `end_ns`. */
struct profile_entry {
    uint64_t end_ns;
    const struct stack *stack;
};

struct thread_profile {
    VECTOR(struct profile_entry) entries;
    /*
     * CPU samples that have not yet been given their share of CPU time. A running interval is
     * reported only when it ends, so its samples arrive before it.
     */
    VECTOR(struct profile_entry) pending_samples;
    uint64_t unsampled_ns; /* CPU time since the last sample */
};

void run_profile_deinit(struct run_profile *profile)
{
    vector_for_each (each, &profile->by_index) {
        if (!*each)
            continue;
        vector_deinit(&(*each)->entries);
        vector_deinit(&(*each)->pending_samples);
        free(*each);
    }
    vector_deinit(&profile->by_index);
    time_totals_deinit(&profile->busy);
}

static struct thread_profile *find_thread_profile(const struct run_profile *profile,
                                                  const struct thread *thread)
{
    return thread->index < profile->by_index.count ? profile->by_index.items[thread->index] : NULL;
}

static struct thread_profile *ensure_thread_profile(struct run_profile *profile,
                                                    const struct thread *thread)
{
    while (profile->by_index.count <= thread->index)
        vector_push(&profile->by_index, NULL);
    if (!profile->by_index.items[thread->index])
        profile->by_index.items[thread->index] = allocate(1, sizeof(struct thread_profile));
    return profile->by_index.items[thread->index];
}

/*
 * Merges pairs of entries, keeping the stack of the longer entry in each pair. The first quarter is
 * left alone, because it covers start-up.
 */
static void merge_entry_pairs(struct run_profile *profile, struct thread_profile *timeline)
{
    struct profile_entry *entries = timeline->entries.items;
    size_t count = timeline->entries.count, kept = count / 4 + 1, i = kept;

    for (; i + 1 < count; i += 2) {
        bool is_first_longer = entries[i].end_ns - entries[kept - 1].end_ns >
                               entries[i + 1].end_ns - entries[i].end_ns;

        entries[kept++] = (struct profile_entry){
            .end_ns = entries[i + 1].end_ns,
            .stack = entries[is_first_longer ? i : i + 1].stack,
        };
    }
    if (i < count)
        entries[kept++] = entries[i];
    profile->entries -= count - kept;
    timeline->entries.count = kept;
}

static void add_entry(struct run_profile *profile, struct thread_profile *timeline,
                      struct profile_entry entry)
{
    struct profile_entry *last = timeline->entries.count ? vector_last(&timeline->entries) : NULL;

    if (last && (entry.end_ns <= last->end_ns || last->stack == entry.stack)) {
        last->end_ns = max_u64(last->end_ns, entry.end_ns);
        return;
    }
    vector_push(&timeline->entries, entry);
    profile->entries++;
    /*
     * Once all the timelines together exceed MAX_ENTRIES, each thread may keep only a few entries.
     */
    size_t max_entries = profile->entries > MAX_ENTRIES ? SAMPLES_SEARCHED : MAX_THREAD_ENTRIES;

    if (timeline->entries.count >= max_entries)
        merge_entry_pairs(profile, timeline);
}

void run_profile_add_sample(struct run_profile *profile, const struct thread *thread,
                            const struct stack_sample *sample, bool is_on_cpu)
{
    const struct stack *stack = sample->python ?: sample->native;
    struct thread_profile *timeline = ensure_thread_profile(profile, thread);

    if (is_on_cpu && timeline->pending_samples.count < INTERVALS_SEARCHED)
        vector_push(&timeline->pending_samples,
                    (struct profile_entry){.end_ns = sample->period.end_ns, .stack = stack});
    if (sample->python ? sample->python->is_in_worker : thread != thread->leader)
        return; /* a loader's worker or a native helper thread runs no loop of steps */
    uint64_t last_ns = timeline->entries.count ? vector_last(&timeline->entries)->end_ns : 0;

    /* After a long time with no samples, give that time an entry with no stack. */
    if (sub_sat(sample->period.start_ns, last_ns) > SAMPLE_REACH_NS)
        add_entry(profile, timeline,
                  (struct profile_entry){.end_ns = sample->period.start_ns - SAMPLE_PERIOD_NS});
    else if (period_length(sample->period) && timeline->entries.count)
        vector_last(&timeline->entries)->end_ns = max_u64(last_ns, sample->period.start_ns);
    add_entry(profile, timeline,
              (struct profile_entry){.end_ns = sample->period.end_ns, .stack = stack});
}

void run_profile_add_interval(struct run_profile *profile, const struct thread *thread,
                              const struct interval *interval)
{
    struct thread_profile *timeline = find_thread_profile(profile, thread);
    uint64_t from_ns = interval->period.start_ns;
    size_t weighted = 0;

    if (!timeline || interval->state != STATE_RUNNING)
        return;
    for (; weighted < timeline->pending_samples.count &&
           timeline->pending_samples.items[weighted].end_ns <= interval->period.end_ns;
         weighted++) {
        const struct profile_entry *sample = &timeline->pending_samples.items[weighted];

        time_totals_add(&profile->busy, sample->stack, 0,
                        timeline->unsampled_ns + sub_sat(sample->end_ns, from_ns));
        timeline->unsampled_ns = 0;
        from_ns = max_u64(from_ns, sample->end_ns);
    }
    timeline->unsampled_ns += sub_sat(interval->period.end_ns, from_ns);
    vector_remove(&timeline->pending_samples, 0, weighted);
}

void run_profile_finish(struct run_profile *profile)
{
    time_totals_finish(&profile->busy);
}

void run_profile_sum_period(const struct run_profile *profile, const struct thread *thread,
                            struct period period, struct time_totals *stacks)
{
    const struct thread_profile *timeline = find_thread_profile(profile, thread);

    if (!timeline)
        return;
    for (size_t i = vector_partition(&timeline->entries, old, old->end_ns <= period.start_ns);
         i < timeline->entries.count; i++) {
        const struct profile_entry *entry = &timeline->entries.items[i];
        struct period covered = {i ? entry[-1].end_ns : thread->born_ns, entry->end_ns};

        if (covered.start_ns >= period.end_ns)
            return;
        time_totals_add(stacks, entry->stack, 0, period_overlap(covered, period));
    }
}
