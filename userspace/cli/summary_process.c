// SPDX-License-Identifier: BSD-2-Clause
/* Publishes a live recording from a child process. */
#include "cli/summary_process.h"

#include <sys/stat.h>

#include "base/progress.h"
#include "capture/reader.h"
#include "capture/run_directory.h"
#include "cli/publish.h"

static bool await_recording(void *context)
{
    struct summary_process *summary = context;

    if (summary->is_following && !analysis_await_recording(&summary->process)) {
        summary->is_following = false;
        progress_allow(summary->shows_progress || summary->process.has_job_ended);
    }
    return summary->is_following;
}

static bool publish_recording(void *context)
{
    struct summary_process *summary = context;
    const struct live_recording *recording = summary->recording;
    struct publish_options options = {
        .bound_bytes = recording->bound_bytes,
        .await_growth = summary->is_following ? await_recording : NULL,
        .context = summary,
    };

    progress_allow(summary->shows_progress || summary->process.has_job_ended);
    return summary->on_published(summary->context,
                                 publish_live(recording->capture_path, &options, summary->out));
}

void summary_process_start_if_long(struct summary_process *summary)
{
    struct stat capture;

    if (summary->is_following || fstat(summary->recording->capture_fd, &capture) < 0 ||
        capture.st_size < FOLLOW_LAG_BYTES)
        return;
    summary->is_following = true;
    analysis_start(&summary->process, publish_recording, summary, false);
}

enum analysis_outcome summary_process_finish(struct summary_process *summary, struct job *job,
                                             int interrupt_fd)
{
    struct live_recording *recording = summary->recording;
    AUTO_FREE char *old_path = copy_string(recording->capture_path);
    struct error *error =
        run_restore(recording->logdir, recording->capture_fd, &recording->capture_path);

    /* If the capture now has another path, a running child would publish the wrong one. */
    if (error || strcmp(old_path, recording->capture_path) != 0)
        analysis_cancel(&summary->process);
    if (error)
        return summary->on_published(summary->context, error) ? ANALYSIS_TRUE : ANALYSIS_FALSE;
    /*
     * Wait for the child that was started during the recording, if any. If it gave up for lack of
     * memory, start another below: more may be free now.
     */
    if (summary->process.pid) {
        enum analysis_outcome outcome = analysis_wait(&summary->process, job, interrupt_fd);

        if (outcome != ANALYSIS_DIED)
            return outcome;
    }
    summary->is_following = false;
    analysis_start(&summary->process, publish_recording, summary, job && job->has_ended);
    return analysis_wait(&summary->process, job, interrupt_fd);
}

struct error *summary_process_error(const struct summary_process *summary,
                                    enum analysis_outcome outcome)
{
    if (outcome != ANALYSIS_INTERRUPTED && outcome != ANALYSIS_DIED)
        return NULL;
    AUTO_FREE char *path = run_path_for_shell(summary->recording->capture_path);

    if (outcome == ANALYSIS_DIED)
        return error_new("the summary could not be made with the memory to spare here. The capture "
                         "is kept: stallplane report %s",
                         path);
    return error_new("the summary was skipped. The capture is kept: stallplane report %s", path);
}
