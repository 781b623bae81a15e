// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/attribute/gpu_gaps.h"

#define LONG_GAP_NS MILLISECOND
#define SAMPLES_SEARCHED 64
#define SMALL_COPY_BYTES 65536
#define MAX_SYNC_DEBTS 65536

static bool is_long_gap(const struct gpu_phase *phase)
{
    return period_length(phase->gap) >= LONG_GAP_NS;
}

/*
 * From when a gap is the doing of the thread that ends it. Until the step thread has its batch and
 * has handed the work over, it is the step thread's.
 */
static uint64_t start_of_launchers_turn(const struct path_context *setting,
                                        const struct thread *launcher, struct period gap)
{
    const struct thread_history *past = history_of(setting->history, launcher);
    uint64_t turn_ns = gap.end_ns;

    for (size_t i = intervals_begun_by(past, gap.end_ns); i-- && turn_ns > gap.start_ns;) {
        const struct past_interval *interval = &past->intervals.items[i];

        if (interval->period.end_ns < turn_ns ||
            (interval->state == STATE_BLOCKED &&
             reason_for(past, interval)->other == setting->thread))
            break;
        turn_ns = max_u64(interval->period.start_ns, gap.start_ns);
    }
    const struct period_set *inputs = setting->inputs;
    size_t begun =
        inputs ? vector_partition(&inputs->periods, input, input->start_ns < gap.end_ns) : 0;

    return begun ? max_u64(turn_ns, min_u64(inputs->periods.items[begun - 1].end_ns, gap.end_ns))
                 : turn_ns;
}

static void follow_gap(const struct path_context *setting, const struct gpu_phases *phases,
                       const struct gpu_phase *phase, struct step_detail *detail)
{
    struct path_context launchers = *setting;
    uint64_t turn_ns = phase->gap.end_ns;

    launchers.thread = phase->op ? phase->op->launch.thread : NULL;
    launchers.anchor = NULL;
    if (launchers.thread != setting->thread && is_launcher(phases, launchers.thread))
        turn_ns = start_of_launchers_turn(setting, launchers.thread, phase->gap);
    follow_critical_path(setting, (struct period){phase->gap.start_ns, turn_ns}, detail);
    follow_critical_path(&launchers, (struct period){turn_ns, phase->gap.end_ns}, detail);
}

void follow_gaps(const struct path_context *setting, const struct gpu_phases *phases,
                 struct step_detail *detail)
{
    struct period rest = {phases->all.items[0].period.start_ns,
                          vector_last(&phases->all)->period.end_ns};

    vector_for_each (phase, &phases->all) {
        if (!is_long_gap(phase) || phase->gap.start_ns < rest.start_ns)
            continue;
        follow_critical_path(setting, (struct period){rest.start_ns, phase->gap.start_ns}, detail);
        follow_gap(setting, phases, phase, detail);
        rest.start_ns = phase->gap.end_ns;
    }
    follow_critical_path(setting, rest, detail);
}

/* The judging of one step. */
struct judging {
    const struct history *history;
    struct stack_table *stacks;
    const struct gpu_phases *phases;
    struct sync_debts *debts;
    struct step *step;
    struct step_detail *detail;
    const struct gpu_call *call; /* the latest that was blamed, and who made it from where */
    struct segment caller;
};

static const struct gpu_phase *phase_at(const struct gpu_phases *phases, uint64_t time_ns)
{
    size_t index = vector_partition(&phases->all, phase, phase->period.end_ns <= time_ns);

    return index < phases->all.count && phases->all.items[index].period.start_ns <= time_ns
               ? &phases->all.items[index]
               : NULL;
}

static bool is_in_call_like(const struct judging *judging, const struct gpu_call *call,
                            const struct stack_sample *sample)
{
    const struct gpu_phase *phase = phase_at(judging->phases, sample->period.end_ns);

    return phase && phase->wait && phase->wait->thread == call->thread &&
           phase->wait->name == call->name;
}

/* A call may spin or sleep, and a short one has a stack only now and then: a like one's serves. */
static const struct stack *stack_of_call(const struct judging *judging, const struct gpu_call *call)
{
    const struct thread_history *past = history_of(judging->history, call->thread);
    size_t sleep =
        vector_partition(&past->calls, old, old->period.start_ns < call->period.start_ns);
    size_t next = vector_partition(&past->samples, old, old->period.end_ns < call->period.start_ns);

    if (call->python)
        return stack_parse(judging->stacks, call->python);
    if (sleep < past->calls.count && past->calls.items[sleep].period.end_ns <= call->period.end_ns)
        return past->calls.items[sleep].python;
    for (size_t i = 0; i < SAMPLES_SEARCHED; i++) {
        size_t index = i % 2 ? next - (i + 1) / 2 : next + i / 2;

        if (index < past->samples.count &&
            is_in_call_like(judging, call, &past->samples.items[index]))
            return past->samples.items[index].python;
    }
    return NULL;
}

static struct segment blame_call(struct judging *judging, const struct gpu_call *call,
                                 enum part part)
{
    if (judging->call != call && call->thread)
        judging->caller = (struct segment){.thread = call->thread,
                                           .python = stack_of_call(judging, call),
                                           .resource = call->operator_name ?: call->name};
    judging->call = call->thread ? call : judging->call;
    struct segment segment = call->thread ? judging->caller : (struct segment){0};

    segment.part = part;
    return segment;
}

static struct segment blame_wait(struct judging *judging, const struct gpu_phase *phase)
{
    return blame_call(judging, phase->wait, phase->waits_to_upload ? PART_GPU_COPY : PART_GPU_SYNC);
}

static void add_piece(struct judging *judging, struct segment piece, struct period period)
{
    struct step_detail *detail = judging->detail;
    struct segment *last =
        detail->segments.count > detail->gap_segments ? vector_last(&detail->segments) : NULL;

    piece.period = period;
    piece.lost_ns = period_length(period);
    if (last && piece.part == last->part && !is_cause(piece.part) && piece.thread == last->thread &&
        piece.python == last->python && piece.native == last->native &&
        piece.is_running == last->is_running) {
        last->period.end_ns = period.end_ns;
        last->lost_ns += piece.lost_ns;
    } else if (piece.lost_ns) {
        vector_push(&detail->segments, piece);
    }
}

static void add_sync_debt(struct judging *judging, const struct gpu_phase *phase,
                          uint64_t length_ns)
{
    struct sync_debts *debts = judging->debts;
    struct segment blame = blame_wait(judging, phase);

    blame.period = phase->wait->period;
    if (!debts->all.count || vector_last(&debts->all)->blame.period.end_ns != blame.period.end_ns) {
        if (debts->all.count == MAX_SYNC_DEBTS)
            vector_remove(&debts->all, 0, MAX_SYNC_DEBTS / 2);
        vector_push(&debts->all, (struct sync_debt){blame});
        judging->step->gpu.syncs++;
    }
    vector_last(&debts->all)->left_ns += length_ns;
}

/*
 * Had the host kept its lead, the GPU would have had work for so much longer. A host cause uses the
 * lead up too, but keeps its own name.
 */
static void judge_gap(struct judging *judging, const struct gpu_phase *phase, struct segment host,
                      struct period period)
{
    bool is_nameless = host.part == PART_COMPUTE || host.part == PART_UNKNOWN;
    const struct gpu_call *next = phase->op ? &phase->op->launch : NULL;

    while (period_length(period) && judging->debts->all.count) {
        struct sync_debt *lead = vector_last(&judging->debts->all);
        uint64_t used_ns = min_u64(lead->left_ns, period_length(period));

        add_piece(judging, is_nameless ? lead->blame : host,
                  (struct period){period.start_ns, period.start_ns + used_ns});
        period.start_ns += used_ns;
        lead->left_ns -= used_ns;
        judging->debts->all.count -= !lead->left_ns;
    }
    if (host.part == PART_COMPUTE && judging->step->gpu.kernels) {
        host.part = PART_LAUNCH_BOUND;
        if (next && next->thread) {
            host.thread = host.thread ?: next->thread;
            host.python = host.python ?: stack_parse(judging->stacks, next->python);
            host.resource = next->operator_name;
        }
        judging->step->gpu.long_gaps_ns += is_long_gap(phase) ? period_length(period) : 0;
    }
    add_piece(judging, host, period);
}

/* To fetch a number or two is to synchronise: the copy itself takes no time worth saving. */
static enum part copy_part(const struct past_op *copy)
{
    return copy->kind == GPU_COPY_TO_HOST && copy->pageable_bytes <= SMALL_COPY_BYTES
               ? PART_GPU_SYNC
               : PART_GPU_COPY;
}

/* Where the host was, under another part. It waited for the GPU, even if it spun. */
static struct segment waiting_as(enum part part, const struct segment *host)
{
    return (struct segment){part, .thread = host->thread, .python = host->python,
                            .native = host->native};
}

static struct segment behind_work(const struct gpu_phase *phase, const struct segment *host)
{
    return host->part == PART_COMPUTE && !phase->wait ? *host : waiting_as(PART_GPU_BUSY, host);
}

static void judge_piece(struct judging *judging, const struct gpu_phase *phase,
                        const struct segment *host, struct period period)
{
    if (phase->wait && (phase->state == PHASE_WORKING || phase->state == PHASE_COLLECTIVE))
        add_sync_debt(judging, phase, period_length(period));
    if (phase->state == PHASE_QUEUED)
        judging->step->gpu.queued_ns += period_length(period);

    if (phase->state == PHASE_WORKING || phase->state == PHASE_QUEUED)
        add_piece(judging, behind_work(phase, host), period);
    else if (phase->state == PHASE_COLLECTIVE)
        add_piece(judging, waiting_as(PART_COLLECTIVE, host), period);
    else if (judging->step->gpu.has_holes)
        add_piece(judging, (struct segment){PART_UNKNOWN}, period);
    else if (phase->state != PHASE_EMPTY)
        add_piece(judging, blame_call(judging, &phase->op->launch, copy_part(phase->op)), period);
    else if (phase->wait)
        add_piece(judging, blame_wait(judging, phase), period);
    else
        judge_gap(judging, phase, *host, period);
}

void judge_gaps(const struct path_context *setting, struct stack_table *stacks,
                const struct gpu_phases *phases, struct sync_debts *debts, struct step *step,
                struct step_detail *detail)
{
    struct judging judging = {setting->history, stacks, phases, debts, step, detail};
    const struct gpu_phase *phase = phases->all.items;
    size_t count = detail->segments.count - detail->gap_segments;
    AUTO_FREE struct segment *hosts = allocate(count, sizeof(*hosts));

    memcpy(hosts, detail->segments.items + detail->gap_segments, count * sizeof(*hosts));
    detail->segments.count = detail->gap_segments;
    for (const struct segment *host = hosts; host < hosts + count; host++) {
        for (struct period left = host->period; period_length(left);) {
            while (phase->period.end_ns <= left.start_ns)
                phase++;
            judge_piece(&judging, phase, host, period_clip(left, phase->period));
            left.start_ns = phase->period.end_ns;
        }
    }
    /* A lead lasts into the next step, and no further. */
    vector_remove(
        &debts->all, 0,
        vector_partition(&debts->all, lead, lead->blame.period.end_ns <= step->period.start_ns));
}
