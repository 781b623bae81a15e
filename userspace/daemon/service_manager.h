// SPDX-License-Identifier: BSD-2-Clause
/* systemd's readiness protocol: one datagram, which is not worth linking libsystemd for. */
#pragma once

/* Sends a state, such as "READY=1". Does nothing unless NOTIFY_SOCKET is set. */
void service_manager_notify(const char *state);
