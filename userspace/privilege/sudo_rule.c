// SPDX-License-Identifier: BSD-2-Clause
/* Guesses from groups and file names whether the user has a sudo rule. */
#include "privilege/sudo_rule.h"

#include <grp.h>
#include <pwd.h>
#include <sys/prctl.h>

#include "base/files.h"
#include "base/text.h"

/* Whether the user is in a group to which distributions or cloud images give a sudo rule. */
static bool is_administrator(void)
{
    static const char *const names[] = {"sudo", "wheel", "admin", "google-sudoers"};

    for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
        const struct group *group = getgrnam(names[i]);

        if (group && (group->gr_gid == getgid() || group_member(group->gr_gid)))
            return true;
    }
    return false;
}

/* Only root can read the rules, but their files are often named after a user, like 90-alice. */
static bool has_rules_file(void)
{
    const struct passwd *user = getpwuid(getuid());
    AUTO_CLOSEDIR DIR *directory = user ? opendir(SUDO_RULES_DIRECTORY) : NULL;
    AUTO_FREE char *user_part = user ? format_string("-%s-", user->pw_name) : NULL;

    for (struct dirent *entry; directory && (entry = readdir(directory));) {
        AUTO_FREE char *file_name = format_string("-%s-", entry->d_name);

        if (strstr(file_name, user_part))
            return true;
    }
    return false;
}

struct error *sudo_check_worth_trying(void)
{
    const char *override = getenv(SUDO_VARIABLE);

    if (prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1)
        return error_new("it cannot work, because no_new_privs is set");
    if ((override && *override && strcmp(override, "0") != 0) || is_administrator() ||
        has_rules_file())
        return NULL;
    return error_new(
        "you are not in the group sudo or wheel; if a rule lets you use it, set " SUDO_VARIABLE
        "=1");
}
