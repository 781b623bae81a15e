// SPDX-License-Identifier: BSD-2-Clause
#include "cli/import_into.h"

#include "analyze/summary/summarize.h"
#include "base/files.h"
#include "base/text.h"
#include "capture/run_directory.h"
#include "formats/capture.h"
#include "import/merge.h"

struct placed_profile {
    struct profile *profile;
    struct placement placement;
};

/* One of the run's captures. */
struct target {
    char *path;
    struct capture_reader *reader;
    struct survey survey;
    VECTOR(struct placed_profile) profiles;
};
typedef VECTOR(struct target) target_list;

static void targets_deinit(target_list *targets)
{
    vector_for_each (target, targets) {
        vector_deinit(&target->profiles);
        survey_deinit(&target->survey);
        capture_close_indirect(&target->reader);
        free(target->path);
    }
    vector_deinit(targets);
}

/* Only the analysis knows when the recording has steps of its own. */
static struct error *note_steps(struct target *target)
{
    AUTO_SUMMARY struct summary summary;
    struct error *error =
        summary_init(&summary, target->reader, (struct summary_options){.wanted = &ALL_STEPS});

    for (size_t i = 0; !error && i < summary.loops.count; i++) {
        const struct loop_summary *loop = &summary.loops.items[i];
        struct surveyed_process *process =
            hash_ensure(target->survey.processes, loop->loop->thread->pid);

        if (loop->loop->method != METHOD_IMPORTED && loop->loop->method != METHOD_IMPORTED_FETCH)
            vector_push(&process->steps, (struct period){loop->steps.items[0].period.start_ns,
                                                         vector_last(&loop->steps)->period.end_ns});
    }
    return error;
}

static struct error *add_target(target_list *targets, const char *path)
{
    if (run_is_recording(path))
        return error_new("%s is still being recorded (import once that has ended)", path);
    vector_push(targets, (struct target){.path = copy_string(path)});
    struct target *target = vector_last(targets);

    return capture_open(path, &target->reader) ?: survey_init(&target->survey, target->reader) ?: note_steps(target);
}

static struct error *open_targets(const char *run, target_list *targets)
{
    AUTO_CAPTURES struct capture_list captures = {0};
    struct error *error = run_find_all(run, &captures);

    for (size_t i = 0; !error && i < captures.paths.count; i++)
        error = add_target(targets, captures.paths.items[i]);
    return error;
}

/* If no capture takes it, the most telling refusal is that of its own host's. */
static struct error *place(target_list *targets, struct profile *profile)
{
    AUTO_ERROR struct error *refusal = NULL;

    vector_for_each (target, targets) {
        struct placed_profile placed = {profile};
        AUTO_ERROR struct error *error = merge_place(&target->survey, profile, &placed.placement);

        if (!error) {
            vector_push(&target->profiles, placed);
            return NULL;
        }
        if (!refusal || is_of_same_host(&target->survey, profile)) {
            error_destroy(refusal);
            refusal =
                error_context(take(error), "cannot join %s with %s", profile->path, target->path);
        }
    }
    return take(refusal);
}

static struct error *produce_merge(struct capture_writer *writer, void *context)
{
    struct target *target = context;

    vector_for_each (placed, &target->profiles) {
        struct error *error =
            merge_add_profile(&target->survey, placed->profile, &placed->placement, writer);

        if (error)
            return error;
    }
    return merge_add_recording(&target->survey, writer);
}

/* A capture that has been taken out of its log directory gets one around it. */
static struct error *begin_beside(struct new_session *session, const char *capture_path)
{
    int length = (int)(basename(capture_path) - capture_path);
    AUTO_FREE char *logdir =
        run_logdir(capture_path)
            ?: format_string("%s%.*s", *capture_path == '/' ? "" : "./", length, capture_path);

    return new_session_init(session, logdir);
}

struct error *import_into(const char *run, struct profile *profiles, size_t count,
                          struct new_session *session)
{
    CLEANUP(targets_deinit) target_list targets = {0};
    struct error *error = open_targets(run, &targets);

    for (size_t i = 0; !error && i < count; i++)
        error = place(&targets, &profiles[i]);
    if (error)
        return error;

    for (size_t i = 0; !error && i < targets.count; i++) {
        AUTO_FREE char *name = copy_string(basename(targets.items[i].path));

        if (ends_with(name, CAPTURE_SUFFIX))
            name[strlen(name) - strlen(CAPTURE_SUFFIX)] = '\0';
        error = (i ? NULL : begin_beside(session, targets.items[i].path))
                    ?: new_session_add(session, name, produce_merge, &targets.items[i]);
    }
    return error;
}
