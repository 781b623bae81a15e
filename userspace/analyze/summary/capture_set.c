// SPDX-License-Identifier: BSD-2-Clause
/* Joins the ranks of several captures, and merges their warnings and loss counters. */
#include "analyze/summary/capture_set.h"

#include "analyze/ranks/join.h"
#include "analyze/summary/rank_digest.h"
#include "analyze/summary/summarize.h"
#include "analyze/summary/warnings.h"
#include "base/text.h"

#define MAX_LISTED_JOBS 4

/* The captures that gave one warning. */
struct shared_warning {
    const char *host; /* the host of the first such capture */
    size_t captures;
};

struct shared_warnings {
    struct string_pool texts;
    VECTOR(struct shared_warning) by_id;
    char *steps_missed; /* the first result of describe_steps_missed */
};

static void shared_warnings_deinit(struct shared_warnings *shared_warnings)
{
    string_pool_deinit(&shared_warnings->texts);
    vector_deinit(&shared_warnings->by_id);
    free(shared_warnings->steps_missed);
}

void capture_set_add(struct capture_set *set, const char *path)
{
    struct capture_reader *reader = NULL;
    AUTO_ERROR struct error *error = capture_open(path, &reader);

    if (error)
        vector_push(&set->unread, copy_string(error->message));
    else
        vector_push(&set->captures,
                    (struct set_capture){.path = copy_string(path), .reader = reader});
}

void capture_set_deinit(struct capture_set *set)
{
    vector_for_each (capture, &set->captures) {
        capture_close(capture->reader);
        free(capture->path);
    }
    vector_for_each (reason, &set->unread)
        free(*reason);
    vector_for_each (warning, &set->warnings)
        free(*warning);
    vector_deinit(&set->captures);
    vector_deinit(&set->unread);
    vector_deinit(&set->warnings);
    rank_set_deinit(&set->ranks);
    recording_deinit(&set->sums);
    string_pool_deinit(&set->hosts);
    free(set->no_gpu_reason);
}

struct error *capture_set_summarise(const struct capture_set *set, size_t capture,
                                    struct summary *summary)
{
    const struct set_capture *entry = &set->captures.items[capture];
    struct summary_options options = {
        .wanted = set->wanted,
        .spools_steps = set->spools_steps,
        .ranks = &set->ranks,
        .capture = capture,
    };
    struct error *error = summary_init(summary, entry->reader, options);
    size_t joined = 0;

    if (error)
        return error;
    vector_for_each (loop, &summary->loops)
        if (summary_joined_loop(summary, loop->loop))
            joined++;
    if (joined != summary->loops.count || joined != entry->loops)
        return error_new("%s changed while it was being read (try again)", entry->path);
    return NULL;
}

static void add_losses(struct recording *sums, const struct recording *recording)
{
    vector_for_each (loss, &recording->losses) {
        struct record sum = {.kind = RECORD_LOSS,
                             .loss = {.counter = loss->counter, .count = loss->count}};

        vector_for_each (known, &sums->losses)
            if (strcmp(known->counter, loss->counter) == 0)
                sum.loss.count += known->count;
        recording_push(sums, &sum);
    }
}

static void add_capture_facts(struct capture_set *set, struct set_capture *capture,
                              const struct summary *summary,
                              struct shared_warnings *shared_warnings)
{
    const struct recording *recording = &summary->model->recording;

    capture->host = intern(&set->hosts, recording->settings.host ?: basename(capture->path));
    capture->period = recording->period;
    capture->realtime_ns = recording->settings.realtime_ns;
    capture->loops = summary->loops.count;
    capture->is_imported = recording->settings.imported_from;
    capture->hang_cause = summary->hangs.count ? summary->hangs.items[0].info->key : NULL;
    set->is_complete &= recording_is_complete(recording);
    set->uses_gpu |= summary->uses_gpu;
    set->losses_matter |= losses_matter(summary);
    set->has_gpu |= !summary->no_gpu_reason;
    if (!set->no_gpu_reason)
        set->no_gpu_reason = copy_string(summary->no_gpu_reason);
    add_losses(&set->sums, recording);
    if (!shared_warnings->steps_missed)
        shared_warnings->steps_missed = describe_steps_missed(summary);
    vector_for_each (warning, &summary->warnings) {
        uint32_t id = intern_id(&shared_warnings->texts, *warning);

        if (id > shared_warnings->by_id.count)
            vector_push(&shared_warnings->by_id, (struct shared_warning){.host = capture->host});
        shared_warnings->by_id.items[id - 1].captures++;
    }
}

/*
 * Replaces the set's join with a new one. With NULL `shared_warnings`, it only numbers the steps.
 */
static struct error *join(struct capture_set *set, struct shared_warnings *shared_warnings)
{
    CLEANUP(rank_set_deinit) struct rank_set ranks = {.only_numbers_steps = !shared_warnings};

    for (size_t i = 0; i < set->captures.count; i++) {
        struct set_capture *capture = &set->captures.items[i];
        AUTO_SUMMARY struct summary summary = {0};
        struct summary_options options = {
            .wanted = shared_warnings ? set->wanted : &ALL_STEPS,
            .ranks = &set->ranks,
            .capture = i,
        };
        struct error *error = summary_init(&summary, capture->reader, options);

        if (error)
            return error;
        rank_set_add(&ranks, &summary, i);
        if (shared_warnings)
            add_capture_facts(set, capture, &summary, shared_warnings);
    }
    rank_set_join(&ranks);
    rank_set_deinit(&set->ranks);
    set->ranks = ranks;
    ranks = (struct rank_set){0};
    return NULL;
}

static void add_shared_warnings(struct capture_set *set,
                                const struct shared_warnings *shared_warnings)
{
    for (size_t i = 0; i < shared_warnings->by_id.count; i++) {
        const struct shared_warning *shared_warning = &shared_warnings->by_id.items[i];
        const char *text = shared_warnings->texts.strings.items[i];
        char *warning;

        if (shared_warning->captures >= set->captures.count)
            warning = copy_string(text);
        else if (shared_warning->captures == 1)
            warning = format_string("On %s: %s", shared_warning->host, text);
        else
            warning = format_string("On %s and %zu more: %s", shared_warning->host,
                                    shared_warning->captures - 1, text);
        vector_push(&set->warnings, warning);
    }
}

static bool is_in_a_job(const struct capture_set *set, size_t capture)
{
    vector_for_each (loop, &set->ranks.loops)
        if ((*loop)->capture == capture && (*loop)->job)
            return true;
    return false;
}

static void append_job_name(char **names, size_t *count, const struct rank_loop *first,
                            size_t ranks)
{
    AUTO_FREE char *name = name_rank(first);
    AUTO_FREE char *job = ranks > 1 ? format_string("%s and %zu more", name, ranks - 1) : NULL;

    if (*count < MAX_LISTED_JOBS)
        text_append(names, "; ", job ?: name);
    else if (*count == MAX_LISTED_JOBS)
        text_append(names, "; ", "...");
    (*count)++;
}

static void warn_of_separate_jobs(struct capture_set *set)
{
    AUTO_FREE char *names = NULL;
    size_t count = 0, last_capture = SIZE_MAX;

    vector_for_each (job, &set->ranks.jobs)
        append_job_name(&names, &count, (*job)->ranks.items[0], (*job)->ranks.count);
    vector_for_each (loop, &set->ranks.loops) {
        if ((*loop)->capture != last_capture && !is_in_a_job(set, (*loop)->capture))
            append_job_name(&names, &count, *loop, 1);
        last_capture = (*loop)->capture;
    }
    if (count > 1)
        vector_push(&set->warnings,
                    format_string("These captures are of %zu different jobs or runs, which are not "
                                  "joined (%s). Ranks are joined if one launcher started them, and "
                                  "they recorded the same steps at the same rate.",
                                  count, names));
}

struct error *capture_set_analyse(struct capture_set *set)
{
    CLEANUP(shared_warnings_deinit) struct shared_warnings shared_warnings = {0};

    if (!set->captures.count)
        return error_new("%s", set->unread.count ? set->unread.items[0] : "no captures");
    set->is_complete = !set->unread.count;
    /* Selecting steps by number needs a first join, to give all ranks the same numbers. */
    struct error *error = set->wanted ? join(set, NULL) : NULL;

    if (error)
        return error;
    error = join(set, &shared_warnings);
    if (error)
        return error;
    if (set->wanted && !set->ranks.loops.count)
        return error_new("%s", shared_warnings.steps_missed
                                   ?: "the recordings have no steps (leave --steps out)");
    vector_for_each (reason, &set->unread)
        vector_push(&set->warnings, format_string("Left out: %s.", *reason));
    warn_of_separate_jobs(set);
    vector_for_each (warning, &set->ranks.warnings)
        vector_push(&set->warnings, copy_string(*warning));
    add_shared_warnings(set, &shared_warnings);
    return NULL;
}
