// SPDX-License-Identifier: BSD-2-Clause
/* The settings that name a group of users: by its name, its number, or EVERYONE. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#define EVERYONE "*"

/* False if there is no such group, as for EVERYONE. */
bool group_find(const char *group, gid_t *gid);
