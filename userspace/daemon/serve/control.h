// SPDX-License-Identifier: BSD-2-Clause
/* The daemon's Unix socket, through which users get a collector or a snapshot. */
#pragma once

#include "daemon/core/children.h"
#include "daemon/core/settings.h"

struct control;
struct control_call;

/* Borrows `capture_fd`, an empty regular file. Must lead to one control_send_reply, now or later.
 */
typedef void snapshot_handler(void *context, struct control_call *call, int capture_fd,
                              uint64_t last_ns);

/* `settings` is borrowed, and its limits may change. Fails if another daemon has the socket. */
MUST_CHECK struct error *control_create(struct event_base *base, struct children *children,
                                        const struct control_settings *settings,
                                        snapshot_handler *on_snapshot, void *context,
                                        struct control **control);
void control_destroy(struct control *control);

/* Opens the socket to the group in the settings. Call it again when they have been reloaded. */
void control_apply_group(struct control *control);

/* Takes the error, which is NULL for success, and ends the call. */
void control_send_reply(struct control_call *call, struct error *error);
