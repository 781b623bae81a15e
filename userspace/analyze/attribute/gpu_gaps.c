// SPDX-License-Identifier: BSD-2-Clause
/* Explains the GPU's idle time from the host's critical path and its blocking CUDA calls. */
#include "analyze/attribute/gpu_gaps.h"

#define MAX_SYNC_DEBTS 65536
/*
 * A gap between queued kernels that is shorter than this is the normal cost of starting a kernel or
 * changing streams.
 */
#define QUEUE_STALL_NS (100 * MICROSECOND)

/* The labels for GPU idle time during a call that blocks the host, and after that call. */
static const struct {
    enum gpu_label during, after;
} hold_labels[HOLD_REASONS] = {
    [HOLD_SYNC] = {GPU_LABEL_SYNCING, GPU_LABEL_IDLE_AFTER_SYNC},
    [HOLD_UPLOAD] = {GPU_LABEL_COPYING, GPU_LABEL_IDLE_AFTER_COPY},
    [HOLD_ALLOCATION] = {GPU_LABEL_ALLOCATING, GPU_LABEL_IDLE_AFTER_ALLOCATING},
    [HOLD_LOADING] = {GPU_LABEL_LOADING, GPU_LABEL_IDLE_AFTER_LOADING},
};

static bool is_long_gap(const struct gpu_phase *phase)
{
    return phase->state == PHASE_EMPTY && period_length(phase->gap) >= BRIEF_NS;
}

/*
 * The time from which a gap is attributed to the thread whose launch ends it. Before that, the step
 * thread was still getting its batch or had not handed the work over.
 */
static uint64_t launcher_start_ns(const struct path_context *context, const struct thread *launcher,
                                  struct period gap)
{
    const struct thread_past *past = thread_past_of(context->window, launcher);
    uint64_t handover_ns = gap.end_ns;

    for (size_t i = intervals_begun_by(past, gap.end_ns); i-- && handover_ns > gap.start_ns;) {
        const struct past_interval *interval = &past->intervals.items[i];

        if (interval->period.end_ns < handover_ns ||
            (interval->state == STATE_BLOCKED &&
             wait_reason_of(past, interval)->other == context->thread))
            break;
        handover_ns = max_u64(interval->period.start_ns, gap.start_ns);
    }
    const struct period_set *inputs = context->marks.input;
    size_t begun =
        inputs ? vector_partition(&inputs->periods, input, input->start_ns < gap.end_ns) : 0;

    if (!begun)
        return handover_ns;
    return max_u64(handover_ns, min_u64(inputs->periods.items[begun - 1].end_ns, gap.end_ns));
}

static void follow_gap(const struct path_context *context, const struct gpu_phases *phases,
                       const struct gpu_phase *phase, segment_list *segments)
{
    struct path_context launcher_context = *context;
    uint64_t handover_ns = phase->gap.end_ns;

    launcher_context.thread = phase->op ? phase->op->launch.thread : NULL;
    launcher_context.walked = NULL;
    if (launcher_context.thread != context->thread && is_launcher(phases, launcher_context.thread))
        handover_ns = launcher_start_ns(context, launcher_context.thread, phase->gap);
    follow_critical_path(context, (struct period){phase->gap.start_ns, handover_ns}, segments);
    follow_critical_path(&launcher_context, (struct period){handover_ns, phase->gap.end_ns},
                         segments);
}

void follow_gaps(const struct path_context *context, const struct gpu_phases *phases,
                 segment_list *segments)
{
    struct period rest = {phases->all.items[0].period.start_ns,
                          vector_last(&phases->all)->period.end_ns};

    vector_for_each (phase, &phases->all) {
        if (!is_long_gap(phase) || phase->gap.start_ns < rest.start_ns)
            continue;
        follow_critical_path(context, (struct period){rest.start_ns, phase->gap.start_ns},
                             segments);
        follow_gap(context, phases, phase, segments);
        rest.start_ns = phase->gap.end_ns;
    }
    follow_critical_path(context, rest, segments);
}

/* The state for labelling one step, or the time between two steps. */
struct labelling {
    const struct thread_window *window;
    struct stack_table *stacks;
    const struct gpu_phases *phases;
    struct sync_debts *debts;
    struct step_gpu *gpu;
    segment_list *segments;
    size_t first_segment;
    const struct gpu_call *call; /* the last call that attribute_to_call looked up */
    struct segment caller;       /* that call's thread, stack and name */
};

static const struct gpu_phase *phase_at(const struct gpu_phases *phases, uint64_t time_ns)
{
    size_t index = vector_partition(&phases->all, phase, phase->period.end_ns <= time_ns);

    return index < phases->all.count && phases->all.items[index].period.start_ns <= time_ns
               ? &phases->all.items[index]
               : NULL;
}

static bool is_in_similar_call(const struct labelling *labelling, const struct gpu_call *call,
                               const struct stack_sample *sample)
{
    const struct gpu_phase *phase = phase_at(labelling->phases, sample->period.end_ns);

    return phase && phase->wait && phase->wait->thread == call->thread &&
           phase->wait->name == call->name;
}

/*
 * Finds a CUDA call's Python stack. If the call was recorded without one, it may have a syscall's
 * stack (if it slept) or CPU samples (if it spun). A short call often has neither, so a nearby call
 * of the same name is used.
 */
static const struct stack *stack_of_call(const struct labelling *labelling,
                                         const struct gpu_call *call)
{
    const struct thread_past *past = thread_past_of(labelling->window, call->thread);
    size_t sleep =
        vector_partition(&past->calls, old, old->period.start_ns < call->period.start_ns);
    size_t next = vector_partition(&past->samples, old, old->period.end_ns < call->period.start_ns);

    if (call->python)
        return stack_parse(labelling->stacks, call->python);
    if (sleep < past->calls.count && past->calls.items[sleep].period.end_ns <= call->period.end_ns)
        return past->calls.items[sleep].python;
    for (size_t i = 0; i < (size_t)2 * SAMPLES_SEARCHED; i++) {
        size_t index = i % 2 ? next - (i + 1) / 2 : next + i / 2;

        if (index < past->samples.count &&
            is_in_similar_call(labelling, call, &past->samples.items[index]))
            return past->samples.items[index].python;
    }
    return NULL;
}

/* Returns a segment with the host's state and activity, and the call's thread, stack and name. */
static struct segment attribute_to_call(struct labelling *labelling, const struct segment *host,
                                        const struct gpu_call *call, enum gpu_label label)
{
    if (labelling->call != call && call->thread) {
        labelling->call = call;
        labelling->caller = (struct segment){
            .thread = call->thread,
            .python = stack_of_call(labelling, call),
            .resource = call->operator_name ?: call->name,
        };
    }
    struct segment segment = call->thread ? labelling->caller : (struct segment){0};

    segment.state = host->state;
    segment.activity = host->activity;
    segment.gpu = label;
    return segment;
}

static void add_piece(struct labelling *labelling, struct segment piece, struct period period)
{
    segment_list *segments = labelling->segments;
    struct segment *last =
        segments->count > labelling->first_segment ? vector_last(segments) : NULL;

    piece.category = category_of(piece.state, piece.activity, piece.gpu);
    piece.period = period;
    piece.lost_ns = period_length(period);
    if (last && piece.category == last->category && !is_cause(piece.category) &&
        piece.thread == last->thread && piece.python == last->python &&
        piece.native == last->native && piece.activity == last->activity &&
        piece.is_running == last->is_running) {
        last->period.end_ns = period.end_ns;
        last->lost_ns += piece.lost_ns;
    } else if (piece.lost_ns) {
        vector_push(segments, piece);
    }
}

/* JAX and TensorFlow wait for the GPU on a future, not in a CUDA call. */
static bool awaits_result(const struct segment *host)
{
    return stack_has_role(host->step_python, FRAME_GPU_WAIT);
}

static struct segment attribute_to_wait(struct labelling *labelling, const struct gpu_phase *phase,
                                        const struct segment *host, enum gpu_label label)
{
    if (phase->wait)
        return attribute_to_call(labelling, host, phase->wait, label);
    return (struct segment){
        .state = host->state,
        .activity = host->activity,
        .gpu = label,
        .thread = labelling->phases->launchers.items[0],
        .python = host->step_python,
    };
}

static void add_sync_debt(struct labelling *labelling, const struct gpu_phase *phase,
                          const struct segment *host, struct period period)
{
    struct sync_debts *debts = labelling->debts;
    struct sync_debt *last = debts->all.count ? vector_last(&debts->all) : NULL;
    struct segment held =
        attribute_to_wait(labelling, phase, host, hold_labels[phase->wait_reason].after);

    held.period = phase->wait ? phase->wait->period : host->period;
    if (last && last->segment.period.end_ns >= held.period.start_ns &&
        last->segment.gpu == held.gpu && last->segment.python == held.python) {
        last->segment.period.end_ns = max_u64(last->segment.period.end_ns, held.period.end_ns);
    } else {
        if (last && debts->all.count == MAX_SYNC_DEBTS)
            vector_remove(&debts->all, 0, MAX_SYNC_DEBTS / 2);
        vector_push(&debts->all, (struct sync_debt){.segment = held});
        if (phase->wait_reason <= HOLD_UPLOAD)
            labelling->gpu->syncs++;
    }
    vector_last(&debts->all)->left_ns += period_length(period);
}

/*
 * Labels a period in which the GPU has nothing queued. While there are sync debts, the time is
 * attributed to their calls, latest first, and deducted from them. If the host has a cause of its
 * own, the time is still deducted, but keeps that cause.
 */
static void label_idle(struct labelling *labelling, const struct gpu_phase *phase,
                       struct segment host, struct period period)
{
    enum category host_category = host_category_of(host.state, host.activity);
    bool host_has_cause = host_category != CATEGORY_COMPUTE && host_category != CATEGORY_UNKNOWN;
    const struct gpu_call *next = phase->op ? &phase->op->launch : NULL;

    while (period_length(period) && labelling->debts->all.count) {
        struct sync_debt *debt = vector_last(&labelling->debts->all);
        uint64_t paid_ns = min_u64(debt->left_ns, period_length(period));
        struct segment piece = host_has_cause ? host : debt->segment;

        piece.state = host.state;
        piece.activity = host.activity;
        piece.gpu = debt->segment.gpu;
        add_piece(labelling, piece, (struct period){period.start_ns, period.start_ns + paid_ns});
        period.start_ns += paid_ns;
        debt->left_ns -= paid_ns;
        if (!debt->left_ns)
            labelling->debts->all.count--;
    }
    host.gpu = labelling->gpu->kernels ? GPU_LABEL_IDLE : GPU_LABEL_NONE;
    if (host_category == CATEGORY_COMPUTE && labelling->gpu->kernels) {
        if (next && next->thread) {
            host.thread = host.thread ?: next->thread;
            host.python = host.python ?: stack_parse(labelling->stacks, next->python);
            host.resource = next->operator_name;
        }
        labelling->gpu->long_gaps_ns += is_long_gap(phase) ? period_length(period) : 0;
    }
    add_piece(labelling, host, period);
}

/*
 * A small copy to the host, such as .item() makes, counts as a synchronisation and not as a copy.
 */
static enum gpu_label copy_label(const struct gpu_phase *phase)
{
    if (phase->state == PHASE_TRANSFERRING)
        return GPU_LABEL_TRANSFERRING;
    if (phase->op->kind == GPU_COPY_TO_HOST && phase->op->host_bytes <= SMALL_COPY_BYTES)
        return GPU_LABEL_SYNCING;
    return GPU_LABEL_COPYING;
}

/*
 * Labels host time that GPU work overlaps. If the GPU label decides the category, the segment keeps
 * the host's stacks but drops the details of what the host waited for.
 */
static struct segment overlapped_by_gpu(const struct segment *host, enum gpu_label label)
{
    struct segment segment = *host;

    segment.gpu = label;
    if (category_of(host->state, host->activity, label) ==
            host_category_of(host->state, host->activity) &&
        label != GPU_LABEL_COLLECTIVE)
        return segment;
    return (struct segment){
        .state = host->state,
        .activity = host->activity,
        .gpu = label,
        .thread = host->thread,
        .python = host->python,
        .native = host->native,
    };
}

static void label_piece(struct labelling *labelling, const struct gpu_phase *phase,
                        const struct segment *host, struct period period)
{
    bool is_host_blocked = phase->wait || awaits_result(host);
    bool is_stalled = phase->state == PHASE_QUEUED && period_length(phase->gap) >= QUEUE_STALL_NS;
    struct segment piece;

    if (is_host_blocked && (phase->state == PHASE_WORKING || phase->state == PHASE_COLLECTIVE))
        add_sync_debt(labelling, phase, host, period);
    if (phase->state == PHASE_QUEUED) {
        labelling->gpu->queued_ns += period_length(period);
        if (phase->op && phase->op->is_in_graph)
            labelling->gpu->queued_in_graphs_ns += period_length(period);
    }

    if (phase->state == PHASE_WORKING || (phase->state == PHASE_QUEUED && !is_stalled)) {
        piece = overlapped_by_gpu(host, GPU_LABEL_WORKING);
    } else if (phase->state == PHASE_COLLECTIVE) {
        piece = overlapped_by_gpu(host, GPU_LABEL_COLLECTIVE);
    } else if (labelling->gpu->has_lost_records) {
        piece = (struct segment){.gpu = GPU_LABEL_UNSEEN};
    } else if (is_stalled) {
        piece = (struct segment){
            .state = host->state, .activity = host->activity, .gpu = GPU_LABEL_QUEUED};
    } else if (phase->state != PHASE_EMPTY) {
        piece = attribute_to_call(labelling, host, &phase->op->launch, copy_label(phase));
    } else if (is_host_blocked) {
        piece = attribute_to_wait(labelling, phase, host, hold_labels[phase->wait_reason].during);
    } else {
        label_idle(labelling, phase, *host, period);
        return;
    }
    add_piece(labelling, piece, period);
}

void label_gpu(struct thread_window *window, const struct gpu_phases *phases,
               struct sync_debts *debts, struct step_gpu *gpu, const struct segment *host_segments,
               size_t count, segment_list *segments)
{
    struct labelling labelling = {
        .window = window,
        .stacks = &window->stacks,
        .phases = phases,
        .debts = debts,
        .gpu = gpu,
        .segments = segments,
        .first_segment = segments->count,
    };
    const struct gpu_phase *phase = phases->all.items;

    for (const struct segment *host = host_segments; host < host_segments + count; host++) {
        for (struct period left = host->period; period_length(left);) {
            while (phase->period.end_ns <= left.start_ns)
                phase++;
            label_piece(&labelling, phase, host, period_clip(left, phase->period));
            left.start_ns = phase->period.end_ns;
        }
    }
}

void sync_debts_forget_before(struct sync_debts *debts, uint64_t time_ns)
{
    vector_remove(&debts->all, 0,
                  vector_partition(&debts->all, debt, debt->segment.period.end_ns <= time_ns));
}
