// SPDX-License-Identifier: BSD-2-Clause
/* What the daemon is configured to do. docs/reference/daemon.md says what each setting means. */
#pragma once

#include <limits.h>
#include <stdio.h>

#include "base/error.h"
#include "policy/policy.h"

#define DEFAULT_CONFIG_PATH "/etc/stallplane/daemon.ini"
#define DEFAULT_STATE_DIRECTORY "/var/lib/stallplane"
#define DEFAULT_GROUP "stallplane"
#define SETTING_BYTES 256

struct control_settings {
    char socket[PATH_MAX];
    char group[SETTING_BYTES]; /* who may use the socket; see groups.h */
    /* The limit on simultaneous recordings by all users together; 0 turns recording off. */
    uint64_t max_recordings;
    uint64_t max_recordings_per_user;
};

struct remote_settings {
    char address[SETTING_BYTES]; /* empty: off */
    char group[SETTING_BYTES];   /* who may call on loopback; see groups.h */
    uint64_t max_duration_ns;
    uint64_t max_bytes;    /* the largest reply */
    uint64_t max_captures; /* how many captures may run at once */
};

struct storage_settings {
    char directory[PATH_MAX]; /* the state directory */
    uint64_t history_ns;      /* the history's maximum age */
    uint64_t history_bytes;   /* the history's maximum size */
    uint64_t runs_ns;         /* the maximum age of a saved run */
    uint64_t runs_bytes;      /* the maximum size of all this host's saved runs */
};

struct daemon_settings {
    char user[SETTING_BYTES];            /* the metrics and gRPC servers run as this user */
    char metrics_address[SETTING_BYTES]; /* empty: off */
    /* If set, the names of jobs and of their owners are kept out of the metrics and the log. */
    bool hides_names;
    struct control_settings control;
    struct remote_settings remote;
    struct policy_settings policy;
    struct storage_settings storage;
};

struct daemon_settings settings_default(void);

/* Changes `settings` only if the whole file is valid. `name` is the file's name in messages. */
MUST_CHECK struct error *settings_read(FILE *file, const char *name,
                                       struct daemon_settings *settings);

/* Sets one setting, with the same checks as for a line of the file. */
MUST_CHECK struct error *settings_set(struct daemon_settings *settings, const char *section,
                                      const char *key, const char *value);
