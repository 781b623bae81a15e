// SPDX-License-Identifier: BSD-2-Clause
/* Looks up groups and their members through NSS. */
#include "daemon/core/groups.h"

#include <grp.h>
#include <limits.h>
#include <pwd.h>

#include "base/memory.h"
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

bool group_has_user(const char *group, uid_t user)
{
    gid_t wanted;

    if (!group_find(group, &wanted))
        return false;
    const struct passwd *account = getpwuid(user);
    AUTO_FREE gid_t *groups = allocate(NGROUPS_MAX, sizeof(*groups));
    int count = NGROUPS_MAX;

    if (!account || getgrouplist(account->pw_name, account->pw_gid, groups, &count) < 0)
        return false;
    for (int i = 0; i < count; i++)
        if (groups[i] == wanted)
            return true;
    return false;
}
