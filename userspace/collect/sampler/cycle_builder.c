// SPDX-License-Identifier: BSD-2-Clause
/*
 * A window is the time between two readings. Each window's time is first divided among the three
 * states, and then laid out in order.
 */
#include "collect/sampler/cycle_builder.h"

#define LOOK_AHEAD_NS (30 * MILLISECOND) /* several timer ticks, and several time slices */
#define MAX_HELD_READINGS 256
#define MAX_SLOTS 256
#define MIN_UNSEEN_WAIT_NS (100 * MICROSECOND) /* less than this is an error of measurement */

struct window {
    struct period period;
    uint64_t blocked_ns;
    uint64_t runnable_ns;
    bool starts_blocked;
    bool ends_blocked;
    struct delay_cause delay;
};

/* A place in a window for one wait. */
struct slot {
    uint64_t start_ns;
    uint64_t weight;
};

struct layout {
    struct slot slots[MAX_SLOTS];
    size_t count;
    uint64_t total_weight;
};

void cycle_builder_init(struct cycle_builder *builder, const struct reading *first,
                        cycle_sink *sink, void *context)
{
    *builder = (struct cycle_builder){
        .sink = sink,
        .context = context,
        .placed_ns = first->time_ns,
        .placed = first->counters,
        .blocked_seen_ns = first->is_blocked ? first->time_ns : 0,
    };
}

void cycle_builder_deinit(struct cycle_builder *builder)
{
    vector_deinit(&builder->held);
    vector_deinit(&builder->hints);
}

static void add_slot(struct layout *layout, uint64_t start_ns, uint64_t weight)
{
    layout->slots[layout->count++] = (struct slot){.start_ns = start_ns, .weight = weight};
    layout->total_weight += weight;
}

/* Makes a slot of each hint. Returns false if the hints contradict what was measured. */
static bool lay_out_by_hints(const struct cycle_builder *builder, const struct window *window,
                             struct layout *layout)
{
    struct period period = window->period;
    uint64_t last_end_ns = 0;

    vector_for_each (hint, &builder->hints) {
        struct period inside = period_clip(*hint, period);

        if (!period_length(inside))
            continue;
        if (layout->count == MAX_SLOTS)
            return false;
        add_slot(layout, inside.start_ns, period_length(inside));
        last_end_ns = inside.end_ns;
    }
    return layout->count > (window->starts_blocked && window->ends_blocked) &&
           layout->total_weight >= window->blocked_ns / 4 * 3 &&
           (!window->starts_blocked || layout->slots[0].start_ns == period.start_ns) &&
           (!window->ends_blocked || last_end_ns == period.end_ns);
}

/* Without hints, the blocked time belongs to the waits that were seen, or else to one unseen. */
static void lay_out_by_states(const struct window *window, struct layout *layout)
{
    uint64_t running_ns = period_length(window->period) - window->blocked_ns - window->runnable_ns;

    layout->count = layout->total_weight = 0;
    if (window->starts_blocked)
        add_slot(layout, window->period.start_ns, 1);
    else
        add_slot(layout, window->period.start_ns + running_ns / 2, !window->ends_blocked);
    if (window->ends_blocked)
        add_slot(layout, window->period.end_ns, 1);
}

static void run_until(struct cycle_builder *builder, uint64_t time_ns)
{
    builder->running_ns += time_ns - builder->placed_ns;
    builder->placed_ns = time_ns;
}

/* Sends the running time so far, and the wait that follows it. */
static void send_cycle(struct cycle_builder *builder, struct built_cycle cycle)
{
    builder->placed_ns += cycle.blocked_ns + cycle.runnable_ns;
    cycle.end_ns = builder->placed_ns;
    cycle.running_ns = builder->running_ns;
    builder->running_ns = 0;
    if (cycle.running_ns || cycle.blocked_ns || cycle.runnable_ns || cycle.was_seen)
        builder->sink(builder->context, &cycle);
}

static uint64_t share_of(uint64_t amount, uint64_t weight, uint64_t total_weight)
{
    return total_weight ? (uint64_t)((unsigned __int128)amount * weight / total_weight) : amount;
}

static void place_window(struct cycle_builder *builder, struct window window)
{
    /* The part of a continuing wait that is certain, and so needs no slot. */
    uint64_t certain_ns = 0;
    struct layout layout;

    if (window.starts_blocked)
        certain_ns =
            min_u64(window.blocked_ns,
                    sub_sat(builder->blocked_seen_ns, window.period.start_ns + window.runnable_ns));
    window.period.start_ns += certain_ns;
    window.blocked_ns -= certain_ns;
    layout.count = layout.total_weight = 0;
    if (!window.blocked_ns || !lay_out_by_hints(builder, &window, &layout))
        lay_out_by_states(&window, &layout);

    /* The last slot of a window that ends blocked is the start of the next wait. */
    uint64_t last_weight = window.ends_blocked ? layout.slots[--layout.count].weight : 0;
    uint64_t next_wait_ns = share_of(window.blocked_ns, last_weight, layout.total_weight);
    uint64_t end_ns = window.period.end_ns - next_wait_ns;
    uint64_t blocked_ns = window.blocked_ns - next_wait_ns, runnable_ns = window.runnable_ns;
    uint64_t weight = layout.total_weight - last_weight;

    for (size_t i = 0; i < layout.count; i++) {
        const struct slot *slot = &layout.slots[i];
        struct built_cycle cycle = {
            .blocked_ns = share_of(blocked_ns, slot->weight, weight),
            .runnable_ns = share_of(runnable_ns, slot->weight, weight),
            .was_seen = window.starts_blocked && i == 0,
            .delay = window.delay,
        };

        if (!cycle.was_seen)
            run_until(builder, max_u64(builder->placed_ns,
                                       min_u64(slot->start_ns, end_ns - blocked_ns - runnable_ns)));
        blocked_ns -= cycle.blocked_ns;
        runnable_ns -= cycle.runnable_ns;
        weight -= slot->weight;
        cycle.blocked_ns += cycle.was_seen ? certain_ns : 0;
        if (cycle.was_seen || cycle.blocked_ns || cycle.runnable_ns)
            send_cycle(builder, cycle);
    }
    run_until(builder, end_ns);
    builder->blocked_seen_ns = window.ends_blocked ? window.period.end_ns : 0;
}

/* The time up to a reading that the totals do not explain: an upper bound on the blocked time. */
static uint64_t unexplained_ns(const struct cycle_builder *builder, const struct reading *reading)
{
    return sub_sat(reading->time_ns + builder->placed.run_ns + builder->placed.queued_ns,
                   builder->placed_ns + reading->counters.run_ns + reading->counters.queued_ns);
}

/* Blocked time never shrinks, so every later reading bounds it too. */
static uint64_t blocked_by(const struct cycle_builder *builder, size_t index)
{
    uint64_t blocked_ns = UINT64_MAX;

    for (size_t i = index; i < builder->held.count; i++)
        blocked_ns = min_u64(blocked_ns, unexplained_ns(builder, &builder->held.items[i]));
    return blocked_ns;
}

/* Fills in a window for each held reading, except for its waits for a CPU. */
static void divide_blocked_time(const struct cycle_builder *builder, struct window *windows)
{
    uint64_t start_ns = builder->placed_ns, runs = builder->placed.runs, given_ns = 0;

    for (size_t i = 0; i < builder->held.count; i++) {
        const struct reading *reading = &builder->held.items[i];
        struct window *window = &windows[i];

        *window = (struct window){
            .period = {start_ns, reading->time_ns},
            .starts_blocked = i == 0 && builder->blocked_seen_ns,
            .ends_blocked = reading->is_blocked,
        };
        uint64_t blocked_ns =
            min_u64(sub_sat(blocked_by(builder, i), given_ns), period_length(window->period));

        if (window->starts_blocked || window->ends_blocked ||
            (reading->counters.runs != runs && blocked_ns >= MIN_UNSEEN_WAIT_NS))
            window->blocked_ns = blocked_ns;
        given_ns += window->blocked_ns;
        start_ns = reading->time_ns;
        runs = reading->counters.runs;
    }
}

/* A wait for a CPU is counted when it ends. What does not fit in that window came before it. */
static void divide_runnable_time(const struct cycle_builder *builder, struct window *windows)
{
    struct delay_cause delay = {0};
    uint64_t earlier_ns = 0;
    bool is_in_wait = false;

    for (size_t i = builder->held.count; i--;) {
        const struct reading *reading = &builder->held.items[i];
        struct task_counters before = i ? reading[-1].counters : builder->placed;
        struct window *window = &windows[i];
        uint64_t queued_ns = sub_sat(reading->counters.queued_ns,
                                     max_u64(before.queued_ns, builder->placed.queued_ns));
        uint64_t room_ns = period_length(window->period) - window->blocked_ns;

        if (i)
            room_ns = sub_sat(room_ns, sub_sat(reading->counters.run_ns, before.run_ns));
        if (queued_ns >= earlier_ns)
            delay = reading->delay;
        window->delay = delay;
        /* Leaving the CPU updates run_ns, so a wait cannot have begun while that stood still. */
        is_in_wait = (is_in_wait || earlier_ns) && reading->counters.run_ns <= before.run_ns;
        window->runnable_ns = is_in_wait ? room_ns : min_u64(queued_ns + earlier_ns, room_ns);
        earlier_ns = sub_sat(queued_ns + earlier_ns, window->runnable_ns);
    }
}

/* Places the windows of the first `count` held readings. */
static void place_readings(struct cycle_builder *builder, size_t count)
{
    struct window windows[MAX_HELD_READINGS];
    const struct reading *last = &builder->held.items[count - 1];
    uint64_t unplaced_ns = blocked_by(builder, count - 1);

    divide_blocked_time(builder, windows);
    divide_runnable_time(builder, windows);
    for (const struct window *window = windows; window < windows + count; window++) {
        place_window(builder, *window);
        builder->placed.queued_ns += window->runnable_ns;
        builder->placed.run_ns +=
            period_length(window->period) - window->blocked_ns - window->runnable_ns;
        unplaced_ns = sub_sat(unplaced_ns, window->blocked_ns);
    }
    builder->placed.runs = last->counters.runs;
    if (last->is_blocked) {
        builder->placed = last->counters; /* a blocked thread's totals are exact */
    } else {
        /* Time in which the thread cannot have blocked went to interrupts or to a hypervisor. */
        builder->placed.run_ns -=
            min_u64(unplaced_ns, sub_sat(builder->placed.run_ns, last->counters.run_ns));
        send_cycle(builder, (struct built_cycle){0});
    }
    vector_remove(&builder->held, 0, count);
    vector_remove(&builder->hints, 0,
                  vector_partition(&builder->hints, hint, hint->end_ns <= builder->placed_ns));
}

void cycle_builder_add(struct cycle_builder *builder, const struct reading *reading)
{
    /* If the thread has not run, it may be in a long wait for a CPU, which is not counted yet. */
    bool has_run = builder->held.count &&
                   reading->counters.run_ns != vector_last(&builder->held)->counters.run_ns;

    vector_push(&builder->held, *reading);
    if (reading->is_blocked || builder->held.count == MAX_HELD_READINGS)
        place_readings(builder, builder->held.count);
    else if (has_run && builder->held.items[0].time_ns + 2 * LOOK_AHEAD_NS <= reading->time_ns)
        place_readings(builder, vector_partition(&builder->held, old,
                                                 old->time_ns + LOOK_AHEAD_NS <= reading->time_ns));
}

void cycle_builder_still_blocked(struct cycle_builder *builder, uint64_t time_ns)
{
    builder->blocked_seen_ns = time_ns;
}

bool cycle_builder_flush(struct cycle_builder *builder, struct built_cycle *open)
{
    if (builder->held.count)
        place_readings(builder, builder->held.count);
    *open = (struct built_cycle){
        .end_ns = builder->blocked_seen_ns,
        .running_ns = builder->running_ns,
        .blocked_ns = sub_sat(builder->blocked_seen_ns, builder->placed_ns),
        .was_seen = true,
    };
    return builder->blocked_seen_ns;
}
