// SPDX-License-Identifier: BSD-2-Clause
/* The profiles in the files, archives and directories that a user names. */
#pragma once

#include "import/profile.h"

struct profile_set {
    struct event_store store;
    struct string_pool paths; /* of every file and member that was read */
    VECTOR(struct profile) profiles;
    VECTOR(const char *) skipped; /* JSON of some other kind, in a directory or an archive */
};

/* Deinit it even if this fails. */
MUST_CHECK struct error *profile_set_init(struct profile_set *set);
void profile_set_deinit(struct profile_set *set);

/* "-" is standard input. It is an error if `path` holds no profile. An error adds none. */
MUST_CHECK struct error *profile_set_add(struct profile_set *set, const char *path);

/* Whether the directory has files that may be profiles, going by their names. */
bool directory_has_profiles(const char *path);
