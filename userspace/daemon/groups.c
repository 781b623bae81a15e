// SPDX-License-Identifier: BSD-2-Clause
#include "daemon/groups.h"

#include <grp.h>

#include "base/units.h"

bool group_find(const char *group, gid_t *gid)
{
    const struct group *named = getgrnam(group);
    uint64_t number;

    if (named)
        number = named->gr_gid;
    else if (!parse_unsigned(group, &number) || number >= (gid_t)-1)
        return false;
    *gid = (gid_t)number;
    return true;
}
