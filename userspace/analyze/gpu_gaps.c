// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/gpu_gaps.h"

#define LONG_GAP_NS MILLISECOND
#define SIGHTINGS_SEARCHED 64
#define SMALL_COPY_BYTES 65536
#define MAX_LOST_LEADS 65536

static bool is_long_gap(const struct gpu_phase *phase)
{
    return period_length(phase->gap) >= LONG_GAP_NS;
}

/*
 * From when a gap is the doing of the thread that ends it. Until the step thread has its batch and
 * has handed the work over, it is the step thread's.
 */
static uint64_t start_of_launchers_turn(const struct path_setting *setting,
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

static void follow_gap(const struct path_setting *setting, const struct gpu_phases *phases,
                       const struct gpu_phase *phase, struct step_detail *detail)
{
    struct path_setting launchers = *setting;
    uint64_t turn_ns = phase->gap.end_ns;

    launchers.thread = phase->op ? phase->op->launch.thread : NULL;
    launchers.anchor = NULL;
    if (launchers.thread != setting->thread && is_launcher(phases, launchers.thread))
        turn_ns = start_of_launchers_turn(setting, launchers.thread, phase->gap);
    follow_critical_path(setting, (struct period){phase->gap.start_ns, turn_ns}, detail);
    follow_critical_path(&launchers, (struct period){turn_ns, phase->gap.end_ns}, detail);
}

void follow_gaps(const struct path_setting *setting, const struct gpu_phases *phases,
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
    struct lost_leads *leads;
    struct step *step;
    struct step_detail *detail;
    const struct gpu_call *call; /* the latest that was blamed, and who made it from where */
    struct charge caller;
};

static const struct gpu_phase *phase_at(const struct gpu_phases *phases, uint64_t time_ns)
{
    size_t index = vector_partition(&phases->all, phase, phase->period.end_ns <= time_ns);

    return index < phases->all.count && phases->all.items[index].period.start_ns <= time_ns
               ? &phases->all.items[index]
               : NULL;
}

static bool is_in_call_like(const struct judging *judging, const struct gpu_call *call,
                            const struct sighting *sighting)
{
    const struct gpu_phase *phase = phase_at(judging->phases, sighting->period.end_ns);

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
    for (size_t i = 0; i < SIGHTINGS_SEARCHED; i++) {
        size_t index = i % 2 ? next - (i + 1) / 2 : next + i / 2;

        if (index < past->samples.count &&
            is_in_call_like(judging, call, &past->samples.items[index]))
            return past->samples.items[index].python;
    }
    return NULL;
}

static struct charge blame_call(struct judging *judging, const struct gpu_call *call,
                                enum part part)
{
    if (judging->call != call && call->thread)
        judging->caller = (struct charge){.thread = call->thread,
                                          .python = stack_of_call(judging, call),
                                          .resource = call->operator_name ?: call->name};
    judging->call = call->thread ? call : judging->call;
    struct charge charge = call->thread ? judging->caller : (struct charge){0};

    charge.part = part;
    return charge;
}

static struct charge blame_wait(struct judging *judging, const struct gpu_phase *phase)
{
    return blame_call(judging, phase->wait, phase->waits_to_upload ? PART_GPU_COPY : PART_GPU_SYNC);
}

static void add_piece(struct judging *judging, struct charge piece, struct period period)
{
    struct step_detail *detail = judging->detail;
    struct charge *last =
        detail->charges.count > detail->charges_before ? vector_last(&detail->charges) : NULL;

    piece.period = period;
    piece.lost_ns = period_length(period);
    if (last && piece.part == last->part && !is_cause(piece.part) && piece.thread == last->thread &&
        piece.python == last->python && piece.native == last->native &&
        piece.is_running == last->is_running) {
        last->period.end_ns = period.end_ns;
        last->lost_ns += piece.lost_ns;
    } else if (piece.lost_ns) {
        vector_push(&detail->charges, piece);
    }
}

static void lose_lead(struct judging *judging, const struct gpu_phase *phase, uint64_t length_ns)
{
    struct lost_leads *leads = judging->leads;
    struct charge blame = blame_wait(judging, phase);

    blame.period = phase->wait->period;
    if (!leads->all.count || vector_last(&leads->all)->blame.period.end_ns != blame.period.end_ns) {
        if (leads->all.count == MAX_LOST_LEADS)
            vector_remove(&leads->all, 0, MAX_LOST_LEADS / 2);
        vector_push(&leads->all, (struct lost_lead){blame});
        judging->step->gpu.syncs++;
    }
    vector_last(&leads->all)->left_ns += length_ns;
}

/*
 * Had the host kept its lead, the GPU would have had work for so much longer. A host cause uses the
 * lead up too, but keeps its own name.
 */
static void judge_gap(struct judging *judging, const struct gpu_phase *phase, struct charge host,
                      struct period period)
{
    bool is_nameless = host.part == PART_COMPUTE || host.part == PART_UNKNOWN;
    const struct gpu_call *next = phase->op ? &phase->op->launch : NULL;

    while (period_length(period) && judging->leads->all.count) {
        struct lost_lead *lead = vector_last(&judging->leads->all);
        uint64_t used_ns = min_u64(lead->left_ns, period_length(period));

        add_piece(judging, is_nameless ? lead->blame : host,
                  (struct period){period.start_ns, period.start_ns + used_ns});
        period.start_ns += used_ns;
        lead->left_ns -= used_ns;
        judging->leads->all.count -= !lead->left_ns;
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
static struct charge waiting_as(enum part part, const struct charge *host)
{
    return (struct charge){part, .thread = host->thread, .python = host->python,
                           .native = host->native};
}

static struct charge behind_work(const struct gpu_phase *phase, const struct charge *host)
{
    return host->part == PART_COMPUTE && !phase->wait ? *host : waiting_as(PART_GPU_BUSY, host);
}

static void judge_piece(struct judging *judging, const struct gpu_phase *phase,
                        const struct charge *host, struct period period)
{
    if (phase->wait && (phase->state == PHASE_WORKING || phase->state == PHASE_COLLECTIVE))
        lose_lead(judging, phase, period_length(period));
    if (phase->state == PHASE_QUEUED)
        judging->step->gpu.queued_ns += period_length(period);

    if (phase->state == PHASE_WORKING || phase->state == PHASE_QUEUED)
        add_piece(judging, behind_work(phase, host), period);
    else if (phase->state == PHASE_COLLECTIVE)
        add_piece(judging, waiting_as(PART_COLLECTIVE, host), period);
    else if (judging->step->gpu.has_holes)
        add_piece(judging, (struct charge){PART_UNKNOWN}, period);
    else if (phase->state != PHASE_EMPTY)
        add_piece(judging, blame_call(judging, &phase->op->launch, copy_part(phase->op)), period);
    else if (phase->wait)
        add_piece(judging, blame_wait(judging, phase), period);
    else
        judge_gap(judging, phase, *host, period);
}

void judge_gaps(const struct path_setting *setting, struct stack_table *stacks,
                const struct gpu_phases *phases, struct lost_leads *leads, struct step *step,
                struct step_detail *detail)
{
    struct judging judging = {setting->history, stacks, phases, leads, step, detail};
    const struct gpu_phase *phase = phases->all.items;
    size_t count = detail->charges.count - detail->charges_before;
    AUTO_FREE struct charge *hosts = allocate(count, sizeof(*hosts));

    memcpy(hosts, detail->charges.items + detail->charges_before, count * sizeof(*hosts));
    detail->charges.count = detail->charges_before;
    for (const struct charge *host = hosts; host < hosts + count; host++) {
        for (struct period left = host->period; period_length(left);) {
            while (phase->period.end_ns <= left.start_ns)
                phase++;
            judge_piece(&judging, phase, host, period_clip(left, phase->period));
            left.start_ns = phase->period.end_ns;
        }
    }
    /* A lead lasts into the next step, and no further. */
    vector_remove(
        &leads->all, 0,
        vector_partition(&leads->all, lead, lead->blame.period.end_ns <= step->period.start_ns));
}
