// SPDX-License-Identifier: BSD-2-Clause
/* Groups of users. A `group` setting holds a name, a number, EVERYONE, or "" for no group. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#define EVERYONE "*"

/* Returns false if there is no such group. EVERYONE is not a group. */
bool group_find(const char *group, gid_t *gid);

/* Consults the system's user and group databases, not the groups of any process. */
bool group_has_user(const char *group, uid_t user);
