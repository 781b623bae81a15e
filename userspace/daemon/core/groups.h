// SPDX-License-Identifier: BSD-2-Clause
/* The settings that name a group of users: by its name, its number, EVERYONE, or empty for none. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#define EVERYONE "*"

/* False if there is no such group, as for EVERYONE. */
bool group_find(const char *group, gid_t *gid);

/* By the system's lists of users and groups, and not by any process's own groups. */
bool group_has_user(const char *group, uid_t user);
