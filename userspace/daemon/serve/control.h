// SPDX-License-Identifier: BSD-2-Clause
/* The daemon's Unix socket, through which users get a collector or a snapshot. */
#pragma once

#include "daemon/core/children.h"
#include "daemon/core/settings.h"

struct control;
struct control_call; /* one client's connection, until its request is answered */

/*
 * Writes the last `last_ns` of the history (all of it, if 0) to `capture_fd`, an empty regular file
 * that it borrows. Must call control_send_reply once, now or later.
 */
typedef void snapshot_handler(void *context, struct control_call *call, int capture_fd,
                              uint64_t last_ns);

/*
 * `settings` is borrowed, and the caller may change its limits later. Fails if another daemon has
 * the socket.
 */
MUST_CHECK struct error *control_create(struct event_base *base, struct children *children,
                                        const struct control_settings *settings,
                                        snapshot_handler *on_snapshot, void *context,
                                        struct control **control);
void control_destroy(struct control *control);

/* Lets the group that the settings name connect to the socket. Call this again after a reload. */
void control_apply_group(struct control *control);

/* Sends the reply, and frees the call and the error. The error is NULL for success. */
void control_send_reply(struct control_call *call, struct error *error);
