// SPDX-License-Identifier: BSD-2-Clause
/* Queues requests for snapshots, and starts a saver for each. */
#include "daemon/runs/snapshots.h"

#include "daemon/runs/saver.h"

static void on_saved(void *call, const struct save_result *outcome)
{
    control_send_reply(call, outcome->failure[0] ? error_new("%s", outcome->failure) : NULL);
}

void snapshots_add(void *context, struct control_call *call, int capture_fd, uint64_t last_ns)
{
    struct snapshots *snapshots = context;
    uint64_t now_ns = monotonic_ns();
    /* An excerpt begins at a tick, so start a second early to include all that was asked for. */
    struct period period = {.start_ns = last_ns ? sub_sat(sub_sat(now_ns, last_ns), SECOND) : 0,
                            .end_ns = now_ns};

    vector_push(&snapshots->waiting, (struct snapshot_request){
                                         .call = call, .capture_fd = capture_fd, .period = period});
    if (!monitor_is_started(snapshots->monitor))
        snapshots_update(snapshots, UINT64_MAX);
}

void snapshots_update(struct snapshots *snapshots, uint64_t now_ns)
{
    struct history_files *history = monitor_history(snapshots->monitor);

    while (snapshots->waiting.count && now_ns >= snapshots->waiting.items[0].period.end_ns) {
        struct snapshot_request request = snapshots->waiting.items[0];
        struct save_request save_request = {
            .history = history_files_seal(history, request.period.start_ns),
            .excerpt.period = {.start_ns = request.period.start_ns, .end_ns = now_ns},
        };

        vector_remove(&snapshots->waiting, 0, 1);
        saver_start(snapshots->children, &save_request, request.capture_fd, on_saved, request.call);
    }
}

void snapshots_deinit(struct snapshots *snapshots)
{
    vector_for_each (request, &snapshots->waiting)
        control_send_reply(request->call, error_new("the daemon is stopping"));
    vector_deinit(&snapshots->waiting);
}
