// SPDX-License-Identifier: BSD-2-Clause
/* Keeps the counters of jobs, GPUs and the daemon, and writes them for Prometheus. */
#include "daemon/metrics/metrics.h"

#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/vector.h"
#include "capture/schema.h"
#include "formats/vocabulary.h"

#define MAX_SERIES 64
#define MAX_LOSS_COUNTERS 48
#define MAX_GPUS 64
#define STALE_NS (10 * SECOND) /* data that should arrive every second is stale at this age */
#define MAX_NAME_BYTES 96
#define OVERFLOW_LABELS "job_name=\"(other)\""
/* An ended job's series is kept for a few scrapes, so that Prometheus sees its last steps. */
#define LINGER_NS (180 * SECOND)

/*
 * The step histogram's bounds, densest at common step times. Each bound adds one line for every job
 * to the text that Prometheus scrapes.
 */
static const uint32_t bucket_ms[] = {5,   10,  20,   35,   50,   75,   100,   150,   250,   350,
                                     500, 750, 1000, 1500, 2500, 5000, 10000, 20000, 60000, 300000};
#define BUCKETS ARRAY_LENGTH(bucket_ms)

/* The counters of all processes that have the same name, rank and owner. */
struct series {
    char *labels;
    /*
     * How many processes use the series. A process that has exited still counts until its detailed
     * capture is saved.
     */
    uint64_t references;
    uint64_t hung_processes;
    uint64_t last_end_ns;        /* when a process last stopped using the series */
    uint64_t steps[BUCKETS + 1]; /* a count for each bucket, not cumulative */
    uint64_t step_ns;
    uint64_t gap_ns;
    uint64_t stall_ns[CATEGORY_COUNT];
    uint64_t gpu_observed_ns;
    uint64_t gpu_idle_ns;
    /* These cover the running processes, and are computed for each scrape. */
    uint64_t running;
    uint64_t verdicts[VERDICT_KINDS];
    double lost_share; /* the highest of any process; negative if none has a verdict */
};

struct process_metrics {
    struct series *series;
    bool is_hung;
    bool has_exited;
    enum verdict_kind verdict;
    double lost_share;
};

struct loss {
    char *label;
    uint64_t count;
};

struct gpu_series {
    char *labels;
    struct gpu_health_record last; /* the latest reading, with its strings set to NULL */
    uint64_t read_ns;              /* when `last` was read */
    size_t processes;
    uint64_t xids; /* how many Xid errors the driver has reported */
    uint32_t last_xid;
};

struct metrics {
    struct daemon_stats stats;
    VECTOR(struct series *) series;
    VECTOR(struct process_metrics *) processes;
    VECTOR(struct gpu_series) gpus;
    VECTOR(struct loss) losses;
    uint64_t lost_events;
};

static void series_destroy(struct series *series)
{
    free(series->labels);
    free(series);
}

struct metrics *metrics_create(void)
{
    return allocate(1, sizeof(struct metrics));
}

void metrics_destroy(struct metrics *metrics)
{
    vector_for_each (series, &metrics->series)
        series_destroy(*series);
    vector_for_each (process, &metrics->processes)
        free(*process);
    vector_for_each (loss, &metrics->losses)
        free(loss->label);
    vector_for_each (gpu, &metrics->gpus)
        free(gpu->labels);
    free(metrics->gpus.items);
    free(metrics->series.items);
    free(metrics->processes.items);
    free(metrics->losses.items);
    free(metrics);
}

struct daemon_stats *metrics_daemon_stats(struct metrics *metrics)
{
    return &metrics->stats;
}

bool metrics_is_monitoring(const struct metrics *metrics)
{
    uint64_t last_batch_ns = metrics->stats.monitor_last_batch_ns;

    return last_batch_ns && monotonic_ns() - last_batch_ns < STALE_NS;
}

/*
 * Returns key="value" as a new string. Control characters become \xNN, since labels are also shown
 * in terminals and included in alerts.
 */
static char *format_label(const char *key, const char *value)
{
    AUTO_FREE char *printable = text_for_terminal(value);
    AUTO_FREE char *abbreviated = text_abbreviate(printable, MAX_NAME_BYTES);
    char quoted[2 * MAX_NAME_BYTES + 1], *out = quoted;

    for (const char *at = abbreviated; *at; at++) {
        if (*at == '\\' || *at == '"')
            *out++ = '\\';
        *out++ = *at;
    }
    *out = '\0';
    return format_string("%s=\"%s\"", key, quoted);
}

void metrics_add_loss(struct metrics *metrics, const char *counter, uint64_t count)
{
    AUTO_FREE char *label = format_label("reason", counter);

    metrics->lost_events += count;
    vector_for_each (loss, &metrics->losses) {
        if (strcmp(loss->label, label) == 0) {
            loss->count += count;
            return;
        }
    }
    if (metrics->losses.count < MAX_LOSS_COUNTERS)
        vector_push(&metrics->losses, (struct loss){.label = take(label), .count = count});
}

/*
 * Removes the series that has been unused for longest, unless it was still in use after
 * `unused_since_ns`. Returns whether one was removed.
 */
static bool remove_unused_series(struct metrics *metrics, uint64_t unused_since_ns)
{
    struct series **first = NULL;

    vector_for_each (series, &metrics->series)
        if (!(*series)->references && (!first || (*series)->last_end_ns < (*first)->last_end_ns))
            first = series;
    if (!first || (*first)->last_end_ns > unused_since_ns)
        return false;
    series_destroy(*first);
    vector_remove(&metrics->series, (size_t)(first - metrics->series.items), 1);
    return true;
}

static void append_label(char **labels, const char *key, const char *value)
{
    AUTO_FREE char *label = format_label(key, value);

    if (*value)
        text_append(labels, ",", label);
}

static char *format_job_labels(const char *name, int64_t rank, const struct job_owner *owner)
{
    AUTO_FREE char *number = format_string("%" PRId64, rank);
    char *labels = format_label("job_name", name);

    append_label(&labels, "rank", rank < 0 ? "" : number);
    append_label(&labels, "user", owner->user);
    append_label(&labels, "slurm_job", owner->slurm_job);
    append_label(&labels, "k8s_namespace", owner->k8s_namespace);
    append_label(&labels, "k8s_pod", owner->k8s_pod);
    return labels;
}

/*
 * Finds or creates a series, or returns NULL if there are too many. Series are looked up by their
 * labels as printed, so two names with the same abbreviation share a series instead of producing
 * duplicates.
 */
static struct series *series_for(struct metrics *metrics, const char *labels)
{
    bool is_overflow = strcmp(labels, OVERFLOW_LABELS) == 0;

    vector_for_each (series, &metrics->series)
        if (strcmp((*series)->labels, labels) == 0)
            return *series;
    if (metrics->series.count >= MAX_SERIES && !is_overflow &&
        !remove_unused_series(metrics, UINT64_MAX))
        return NULL;
    struct series *series = allocate(1, sizeof(*series));

    series->labels = copy_string(labels);
    vector_push(&metrics->series, series);
    return series;
}

struct process_metrics *metrics_add_process(struct metrics *metrics, const char *name, int64_t rank,
                                            const struct job_owner *owner)
{
    struct process_metrics *process = allocate(1, sizeof(*process));
    AUTO_FREE char *labels = format_job_labels(name, rank, owner);

    process->series = series_for(metrics, labels);
    if (!process->series)
        process->series = series_for(metrics, OVERFLOW_LABELS);
    process->series->references++;
    vector_push(&metrics->processes, process);
    return process;
}

void metrics_remove_process(struct metrics *metrics, struct process_metrics *process)
{
    metrics_set_hung(process, false);
    process->series->references--;
    process->series->last_end_ns = monotonic_ns();
    for (size_t i = 0; i < metrics->processes.count; i++)
        if (metrics->processes.items[i] == process)
            vector_remove(&metrics->processes, i, 1);
    free(process);
}

void metrics_set_exited(struct process_metrics *process)
{
    process->has_exited = true;
}

void metrics_add_step(struct process_metrics *process, uint64_t length_ns)
{
    size_t bucket = 0;

    while (bucket < BUCKETS && length_ns > bucket_ms[bucket] * MILLISECOND)
        bucket++;
    process->series->steps[bucket]++;
    process->series->step_ns += length_ns;
}

void metrics_add_gap(struct process_metrics *process, uint64_t length_ns)
{
    process->series->gap_ns += length_ns;
}

void metrics_add_stall(struct process_metrics *process, enum category cause, uint64_t lost_ns)
{
    process->series->stall_ns[is_cause(cause) ? cause : CATEGORY_UNKNOWN] += lost_ns;
}

void metrics_add_gpu_time(struct process_metrics *process, uint64_t observed_ns, uint64_t idle_ns)
{
    process->series->gpu_observed_ns += observed_ns;
    process->series->gpu_idle_ns += idle_ns;
}

void metrics_set_hung(struct process_metrics *process, bool is_hung)
{
    if (is_hung && !process->is_hung)
        process->series->hung_processes++;
    else if (!is_hung && process->is_hung)
        process->series->hung_processes--;
    process->is_hung = is_hung;
}

void metrics_set_verdict(struct process_metrics *process, enum verdict_kind verdict,
                         double lost_share)
{
    process->verdict = verdict;
    process->lost_share = lost_share;
}

/* Finds or creates a GPU's series. Returns NULL if there are too many GPUs. */
static struct gpu_series *gpu_series_for(struct metrics *metrics,
                                         const struct gpu_health_record *reading)
{
    AUTO_FREE char *uuid = format_label("uuid", reading->uuid);
    AUTO_FREE char *labels = format_string("gpu=\"%u\",%s", reading->index, uuid);

    vector_for_each (gpu, &metrics->gpus)
        if (strcmp(gpu->labels, labels) == 0)
            return gpu;
    if (metrics->gpus.count == MAX_GPUS)
        return NULL;
    vector_push(&metrics->gpus, (struct gpu_series){.labels = take(labels)});
    return vector_last(&metrics->gpus);
}

void metrics_add_gpu_reading(struct metrics *metrics, const struct gpu_health_record *reading)
{
    struct gpu_series *gpu = gpu_series_for(metrics, reading);

    if (!gpu)
        return;
    if (reading->xid) {
        gpu->xids++;
        gpu->last_xid = reading->xid;
        return;
    }
    gpu->last = *reading;
    gpu->last.uuid = gpu->last.pids = NULL;
    gpu->read_ns = monotonic_ns();
    gpu->processes = reading->pids ? 1 : 0;
    for (const char *at = reading->pids; at && *at; at++)
        if (*at == ' ')
            gpu->processes++;
}

static void count_verdicts(struct metrics *metrics)
{
    vector_for_each (series, &metrics->series) {
        memset((*series)->verdicts, 0, sizeof((*series)->verdicts));
        (*series)->lost_share = -1;
        (*series)->running = 0;
    }
    vector_for_each (each, &metrics->processes) {
        const struct process_metrics *process = *each;

        if (process->has_exited)
            continue;
        process->series->running++;
        process->series->verdicts[process->is_hung ? VERDICT_HANG : process->verdict]++;
        if (process->verdict != VERDICT_NONE)
            process->series->lost_share = fmax(process->series->lost_share, process->lost_share);
    }
}

/* The rest of this file writes Prometheus's text format, version 0.0.4. */

/* One metric, with its samples for all labels. */
struct family {
    FILE *out;
    const char *name;
    const char *help;
    bool is_histogram;
    /* HELP and TYPE are written with the first sample, so a family with no samples is left out. */
    bool is_declared;
};

static void put_sample(struct family *family, const char *suffix, const char *labels, double value)
{
    const char *type = ends_with(family->name, "_total") ? "counter" : "gauge";

    if (!family->is_declared)
        fprintf(family->out, "# HELP stallplane_%s %s\n# TYPE stallplane_%s %s\n", family->name,
                family->help, family->name, family->is_histogram ? "histogram" : type);
    family->is_declared = true;
    fprintf(family->out, "stallplane_%s%s", family->name, suffix);
    if (labels)
        fprintf(family->out, "{%s}", labels);
    fprintf(family->out, " %.15g\n", value);
}

static double seconds(uint64_t ns)
{
    return (double)ns / (double)SECOND;
}

static void put_steps(struct family *family, const struct series *series)
{
    uint64_t count = 0;

    for (size_t i = 0; i <= BUCKETS; i++) {
        AUTO_FREE char *labels =
            i < BUCKETS ? format_string("%s,le=\"%g\"", series->labels, bucket_ms[i] / 1e3)
                        : format_string("%s,le=\"+Inf\"", series->labels);

        count += series->steps[i];
        put_sample(family, "_bucket", labels, (double)count);
    }
    put_sample(family, "_sum", series->labels, seconds(series->step_ns));
    put_sample(family, "_count", series->labels, (double)count);
}

/*
 * Writes every cause, even at 0: Prometheus's rate() would miss the first stall if the series
 * appeared only then.
 */
static void put_stalls(struct family *family, const struct series *series)
{
    for (enum category category = 0; category < CATEGORY_COUNT; category++) {
        if (!is_cause(category) && category != CATEGORY_UNKNOWN)
            continue;
        AUTO_FREE char *labels =
            format_string("%s,cause=\"%s\"", series->labels, category_info[category].key);

        put_sample(family, "", labels, seconds(series->stall_ns[category]));
    }
}

static void put_gaps(struct family *family, const struct series *series)
{
    put_sample(family, "", series->labels, seconds(series->gap_ns));
}

static void put_verdicts(struct family *family, const struct series *series)
{
    for (enum verdict_kind verdict = VERDICT_OK; verdict < VERDICT_KINDS; verdict++) {
        AUTO_FREE char *labels =
            format_string("%s,verdict=\"%s\"", series->labels, verdict_keys[verdict]);

        put_sample(family, "", labels, (double)series->verdicts[verdict]);
    }
}

static void put_lost_share(struct family *family, const struct series *series)
{
    if (series->lost_share >= 0)
        put_sample(family, "", series->labels, series->lost_share);
}

static void put_running(struct family *family, const struct series *series)
{
    put_sample(family, "", series->labels, (double)series->running);
}

static void put_hung(struct family *family, const struct series *series)
{
    put_sample(family, "", series->labels, (double)series->hung_processes);
}

static void put_gpu_observed(struct family *family, const struct series *series)
{
    if (series->gpu_observed_ns)
        put_sample(family, "", series->labels, seconds(series->gpu_observed_ns));
}

static void put_gpu_idle(struct family *family, const struct series *series)
{
    if (series->gpu_observed_ns)
        put_sample(family, "", series->labels, seconds(series->gpu_idle_ns));
}

static void write_jobs(const struct metrics *metrics, FILE *out)
{
    static const struct {
        const char *name;
        void (*put)(struct family *family, const struct series *series);
        const char *help;
    } families[] = {
        {"jobs", put_running, "Running jobs."},
        {"hung_jobs", put_hung, "Running jobs that have stopped making steps."},
        {"step_duration_seconds", put_steps, "The length of training steps."},
        {"between_steps_seconds_total", put_gaps, "Time from one step's end to the next's start."},
        {"stall_seconds_total", put_stalls, "Time lost in and between steps, by cause."},
        {"jobs_by_verdict", put_verdicts,
         "Running jobs, by the verdict of their last detailed capture."},
        {"lost_ratio", put_lost_share,
         "The share of the loop that was lost in the last detailed capture."},
        {"gpu_observed_seconds_total", put_gpu_observed, "Step time with GPU work recorded."},
        {"gpu_idle_seconds_total", put_gpu_idle, "Observed step time in which the GPU was idle."},
    };

    for (size_t i = 0; i < ARRAY_LENGTH(families); i++) {
        struct family family = {.out = out,
                                .name = families[i].name,
                                .help = families[i].help,
                                .is_histogram = families[i].put == put_steps};

        vector_for_each (series, &metrics->series)
            families[i].put(&family, *series);
    }
}

static void put_flags(struct family *family, const struct gpu_series *gpu, const char *key,
                      const char *const *names, uint32_t flags)
{
    for (size_t bit = 0; names[bit]; bit++) {
        AUTO_FREE char *labels = format_string("%s,%s=\"%s\"", gpu->labels, key, names[bit]);

        put_sample(family, "", labels, flags >> bit & 1);
    }
}

static bool is_fresh(const struct gpu_series *gpu)
{
    return gpu->read_ns && monotonic_ns() - gpu->read_ns < STALE_NS;
}

struct gpu_sample {
    const char *name; /* NULL if the index is past the last metric */
    bool is_known;    /* if false, the sample is not written */
    double value;
    const char *help;
};

/* Returns one of a GPU's metrics, by its index. If the reading is stale, only Xids are known. */
static struct gpu_sample gpu_sample_at(const struct gpu_series *gpu, size_t index)
{
    const struct gpu_health_record *last =
        is_fresh(gpu) ? &gpu->last : &(struct gpu_health_record){0};
    const struct gpu_sample samples[] = {
        {"gpu_busy_ratio", last->known & FIGURE_BUSY, last->busy_percent / 100.0,
         "The share of the time in which a kernel ran."},
        {"gpu_clock_hertz", last->clock_mhz, last->clock_mhz * 1e6, "The multiprocessors' clock."},
        {"gpu_temperature_celsius", last->temperature_c, last->temperature_c,
         "The die's temperature."},
        {"gpu_power_watts", last->power_w, last->power_w, "The power drawn."},
        {"gpu_pcie_width_ratio", last->pcie_width && last->max_pcie_width,
         last->pcie_width / (double)max_u64(last->max_pcie_width, 1),
         "The share of its PCIe lanes that are in use."},
        {"gpu_processes", last->known & FIGURE_PROCESSES, (double)gpu->processes,
         "Processes that compute on the GPU."},
        {"gpu_memory_errors_total", last->known & FIGURE_MEMORY_ERRORS,
         (double)last->uncorrected_errors, "Uncorrectable memory errors."},
        {"gpu_link_errors_total", last->known & FIGURE_LINK_ERRORS, (double)last->link_errors,
         "Replays and recoveries on PCIe and NVLink."},
        {"gpu_xid_errors_total", (gpu->last.known & FIGURE_XIDS) || gpu->xids, (double)gpu->xids,
         "Xid errors seen."},
        {"gpu_last_xid", gpu->xids, gpu->last_xid, "The number of the last Xid error."},
        {NULL},
    };

    return samples[index];
}

static void write_gpus(const struct metrics *metrics, FILE *out)
{
    static const char *const fault_names[] = {"lost", "remap_pending", "remap_failed", NULL};
    struct family throttled = {.out = out,
                               .name = "gpu_throttled",
                               .help = "1 while the GPU's clock is lowered for this reason."};
    struct family faults = {
        .out = out, .name = "gpu_fault", .help = "1 while the GPU has this fault."};

    for (size_t i = 0; metrics->gpus.count && gpu_sample_at(metrics->gpus.items, i).name; i++) {
        struct gpu_sample first = gpu_sample_at(metrics->gpus.items, i);
        struct family family = {.out = out, .name = first.name, .help = first.help};

        vector_for_each (gpu, &metrics->gpus)
            if (gpu_sample_at(gpu, i).is_known)
                put_sample(&family, "", gpu->labels, gpu_sample_at(gpu, i).value);
    }
    vector_for_each (gpu, &metrics->gpus)
        if (is_fresh(gpu) && (gpu->last.known & FIGURE_THROTTLES))
            put_flags(&throttled, gpu, "reason", throttle_names, gpu->last.throttles);
    vector_for_each (gpu, &metrics->gpus)
        if (is_fresh(gpu))
            put_flags(&faults, gpu, "fault", fault_names, gpu->last.faults);
}

static void put_by_reason(struct family *family, const uint64_t counts[CAPTURE_REASONS])
{
    for (enum capture_reason reason = 0; reason < CAPTURE_REASONS; reason++) {
        AUTO_FREE char *label = format_label("reason", capture_reason_name(reason));

        put_sample(family, "", label, (double)counts[reason]);
    }
}

static void write_daemon(const struct metrics *metrics, FILE *out)
{
    const struct daemon_stats *stats = &metrics->stats;
    const struct {
        const char *name;
        double value;
        const char *help;
    } unlabelled[] = {
        {"watching", metrics_is_monitoring(metrics), "1 while the probes' records are arriving."},
        {"config_stale", stats->is_config_stale, "1 if the last reload of the settings failed."},
        {"cpu_seconds_total", seconds(stats->own_cpu_ns),
         "CPU time of the daemon and its helpers."},
        {"probe_cpu_seconds_total", seconds(stats->probe_cpu_ns),
         "CPU time of the probes, estimated."},
        {"cpu_budget_ratio", stats->budget,
         "The share of one CPU that the daemon and probes may use."},
        {"backing_off", stats->is_backing_off, "1 while the budget limits detailed captures."},
        {"saved_runs_total", (double)stats->saved_runs, "Runs saved."},
        {"failed_runs_total", (double)stats->failed_runs, "Runs that could not be saved."},
        {"runs_bytes", (double)stats->runs_bytes, "The size of the saved runs."},
        {"history_bytes", (double)stats->history_bytes, "The size of the history."},
        {"history_write_errors_total", (double)stats->history_write_errors,
         "Failed writes to the history."},
        {"lost_events_total", (double)metrics->lost_events, "Events lost, for any reason."},
    };
    struct family losses = {
        .out = out, .name = "lost_events_by_reason_total", .help = "Events lost, by reason."};

    put_sample(&(struct family){.out = out, .name = "build_info", .help = "The daemon's version."},
               "", "version=\"" STALLPLANE_VERSION "\"", 1);
    for (size_t i = 0; i < ARRAY_LENGTH(unlabelled); i++)
        put_sample(
            &(struct family){.out = out, .name = unlabelled[i].name, .help = unlabelled[i].help},
            "", NULL, unlabelled[i].value);
    vector_for_each (loss, &metrics->losses)
        put_sample(&losses, "", loss->label, (double)loss->count);
    put_by_reason(
        &(struct family){.out = out, .name = "looks_total", .help = "Detailed captures made."},
        stats->captures);
    put_by_reason(
        &(struct family){.out = out,
                         .name = "skipped_looks_total",
                         .help = "Detailed captures skipped for the cooldown or the budget."},
        stats->skipped_captures);
}

void metrics_write(struct metrics *metrics, FILE *out)
{
    while (remove_unused_series(metrics, sub_sat(monotonic_ns(), LINGER_NS)))
        continue;
    count_verdicts(metrics);
    write_daemon(metrics, out);
    write_jobs(metrics, out);
    write_gpus(metrics, out);
}
