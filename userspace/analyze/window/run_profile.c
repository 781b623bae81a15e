// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/window/run_profile.h"

#define MAX_THREAD_ENTRIES (1 << 16)
#define MAX_ENTRIES (1 << 21)

/* The thread was at this stack since the entry before. */
struct profile_entry {
    uint64_t end_ns;
    const struct stack *stack;
};

struct thread_profile {
    VECTOR(struct profile_entry) entries;
    /* A run is reported when it has ended, so its samples come first and wait for it. */
    VECTOR(struct profile_entry) unweighed;
    uint64_t unsampled_ns; /* CPU time since the last sample */
};

void run_profile_deinit(struct run_profile *profile)
{
    vector_for_each (each, &profile->by_index) {
        if (!*each)
            continue;
        vector_deinit(&(*each)->entries);
        vector_deinit(&(*each)->unweighed);
        free(*each);
    }
    vector_deinit(&profile->by_index);
    time_totals_deinit(&profile->busy);
}

static struct thread_profile *find(const struct run_profile *profile, const struct thread *thread)
{
    return thread->index < profile->by_index.count ? profile->by_index.items[thread->index] : NULL;
}

static struct thread_profile *ensure(struct run_profile *profile, const struct thread *thread)
{
    while (profile->by_index.count <= thread->index)
        vector_push(&profile->by_index, NULL);
    if (!profile->by_index.items[thread->index])
        profile->by_index.items[thread->index] = allocate(1, sizeof(struct thread_profile));
    return profile->by_index.items[thread->index];
}

/* Halves all but the first quarter, which holds the start-up. Of each two, the longer stays. */
static void thin(struct run_profile *profile, struct thread_profile *own)
{
    struct profile_entry *entries = own->entries.items;
    size_t count = own->entries.count, kept = count / 4 + 1, i = kept;

    for (; i + 1 < count; i += 2) {
        bool is_first_longer = entries[i].end_ns - entries[kept - 1].end_ns >
                               entries[i + 1].end_ns - entries[i].end_ns;

        entries[kept++] = (struct profile_entry){entries[i + 1].end_ns,
                                                 entries[is_first_longer ? i : i + 1].stack};
    }
    if (i < count)
        entries[kept++] = entries[i];
    profile->entries -= count - kept;
    own->entries.count = kept;
}

static void add_entry(struct run_profile *profile, struct thread_profile *own,
                      struct profile_entry entry)
{
    struct profile_entry *last = own->entries.count ? vector_last(&own->entries) : NULL;

    if (last && (entry.end_ns <= last->end_ns || last->stack == entry.stack)) {
        last->end_ns = max_u64(last->end_ns, entry.end_ns);
        return;
    }
    vector_push(&own->entries, entry);
    profile->entries++;
    if (own->entries.count >=
        (profile->entries > MAX_ENTRIES ? SAMPLES_SEARCHED : MAX_THREAD_ENTRIES))
        thin(profile, own);
}

void run_profile_add_sample(struct run_profile *profile, const struct thread *thread,
                            const struct stack_sample *sample, bool is_on_cpu)
{
    const struct stack *stack = sample->python ?: sample->native;
    struct thread_profile *own = ensure(profile, thread);

    if (is_on_cpu && own->unweighed.count < INTERVALS_SEARCHED)
        vector_push(&own->unweighed, (struct profile_entry){sample->period.end_ns, stack});
    if (sample->python ? sample->python->is_in_worker : thread != thread->leader)
        return; /* no loop of steps runs there */
    uint64_t last_ns = own->entries.count ? vector_last(&own->entries)->end_ns : 0;

    /* One sample does not speak for a long silence before it. */
    if (sub_sat(sample->period.start_ns, last_ns) > SAMPLE_REACH_NS)
        add_entry(profile, own,
                  (struct profile_entry){.end_ns = sample->period.start_ns - SAMPLE_PERIOD_NS});
    else if (period_length(sample->period) && own->entries.count)
        vector_last(&own->entries)->end_ns = max_u64(last_ns, sample->period.start_ns);
    add_entry(profile, own, (struct profile_entry){sample->period.end_ns, stack});
}

void run_profile_add_interval(struct run_profile *profile, const struct thread *thread,
                              const struct interval *interval)
{
    struct thread_profile *own = find(profile, thread);
    uint64_t from_ns = interval->period.start_ns;
    size_t done = 0;

    if (!own || interval->state != STATE_RUNNING)
        return;
    for (; done < own->unweighed.count &&
           own->unweighed.items[done].end_ns <= interval->period.end_ns;
         done++) {
        const struct profile_entry *sample = &own->unweighed.items[done];

        time_totals_add(&profile->busy, sample->stack, 0,
                        own->unsampled_ns + sub_sat(sample->end_ns, from_ns));
        own->unsampled_ns = 0;
        from_ns = max_u64(from_ns, sample->end_ns);
    }
    own->unsampled_ns += sub_sat(interval->period.end_ns, from_ns);
    vector_remove(&own->unweighed, 0, done);
}

void run_profile_finish(struct run_profile *profile)
{
    time_totals_finish(&profile->busy);
}

void run_profile_sum_period(const struct run_profile *profile, const struct thread *thread,
                            struct period period, struct time_totals *stacks)
{
    const struct thread_profile *own = find(profile, thread);

    for (size_t i = own ? vector_partition(&own->entries, old, old->end_ns <= period.start_ns) : 0;
         own && i < own->entries.count; i++) {
        const struct profile_entry *entry = &own->entries.items[i];
        struct period held = {i ? entry[-1].end_ns : thread->born_ns, entry->end_ns};

        if (held.start_ns >= period.end_ns)
            return;
        time_totals_add(stacks, entry->stack, 0, period_overlap(held, period));
    }
}
