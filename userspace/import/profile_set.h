// SPDX-License-Identifier: BSD-2-Clause
/* Finds and parses the profiles in the files, archives and directories that the user names. */
#pragma once

#include "import/profile.h"

struct profile_set {
    struct event_store store;
    struct string_pool paths; /* every file and archive member that was read */
    VECTOR(struct profile) profiles;
    VECTOR(const char *) skipped; /* JSON files in a directory or archive that are not profiles */
};

/* Deinit the set even if this fails. */
MUST_CHECK struct error *profile_set_init(struct profile_set *set);
void profile_set_deinit(struct profile_set *set);

/* "-" is standard input. Fails if `path` holds no profile. On failure, no profile is added. */
MUST_CHECK struct error *profile_set_add(struct profile_set *set, const char *path);

/* Whether the directory has a file whose name suggests a profile. */
bool directory_has_profiles(const char *path);
