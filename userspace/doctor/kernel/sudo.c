// SPDX-License-Identifier: BSD-2-Clause
/* Finds out whether `record` could start its collector through sudo. */
#include "doctor/kernel/sudo.h"

#include <ctype.h>
#include <errno.h>
#include <pwd.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "doctor/core/subprocess.h"
#include "privilege/privilege.h"
#include "privilege/sudo_rule.h"

#define TIMEOUT_NS (10 * SECOND) /* sudo may fetch its rules from a directory server */

static bool wants_password(const struct subprocess_output *output)
{
    return strstr(output->bytes, "password is required") ||
           strstr(output->bytes, "authentication is required"); /* sudo-rs */
}

static struct sudo answer(enum sudo_answer answer, const char *explanation)
{
    return (struct sudo){.answer = answer, .explanation = copy_string(explanation)};
}

static struct sudo ask(const char *program)
{
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    AUTO_FREE struct subprocess_output *output = allocate(1, sizeof(*output));

    if (!self)
        return answer(SUDO_REFUSES, "record cannot name itself to sudo without /proc");
    const char *list_command[] = {program, "-n", "-l", self, "collect", "SOCKET", NULL};
    AUTO_ERROR struct error *error = subprocess_execute(list_command, TIMEOUT_NS, output);

    if (!error)
        return answer(SUDO_ALLOWS, "record may start its collector through it");
    /* errnum is set if sudo timed out, crashed or could not be started. */
    if (error->errnum)
        return (struct sudo){.answer = SUDO_UNSURE,
                             .explanation = format_string("sudo %s", error->message)};

    /*
     * `sudo -l` wants a password even from a user with no rule. `sudo -v` refuses such a user at
     * once, so it tells the two cases apart. -k keeps sudo from caching any credentials.
     */
    if (wants_password(output))
        error_destroy(subprocess_execute((const char *[]){program, "-n", "-k", "-v", NULL},
                                         TIMEOUT_NS, output));
    if (wants_password(output))
        return answer(SUDO_UNSURE,
                      "it wants your password, which record asks for only on a terminal");
    int length = (int)strcspn(output->bytes, "\n");
    if (!length)
        return answer(SUDO_REFUSES, "no rule lets you run stallplane");
    return (struct sudo){
        .answer = SUDO_REFUSES,
        .explanation = format_string("it says: %.*s", length, output->bytes),
    };
}

void sudo_init(struct sudo *sudo, bool has_daemon)
{
    AUTO_ERROR struct error *missing = privilege_check(), *unusable = sudo_check_worth_trying();
    AUTO_FREE char *program = program_on_path("sudo");

    if (geteuid() == 0)
        *sudo = answer(SUDO_NOT_NEEDED, "not needed by root");
    else if (has_daemon)
        *sudo = answer(SUDO_NOT_NEEDED, "not needed while the daemon answers");
    else if (!missing)
        *sudo = answer(SUDO_NOT_NEEDED, "not needed with CAP_BPF and CAP_PERFMON");
    else if (!program)
        *sudo = answer(SUDO_REFUSES, "it is not on PATH");
    else if (unusable)
        *sudo = answer(SUDO_REFUSES, unusable->message);
    else
        *sudo = ask(program);
}

void sudo_deinit(struct sudo *sudo)
{
    free(sudo->explanation);
}

/* Escapes `text` for a sudoers file. Returns a new string. */
static char *sudoers_word(const char *text)
{
    char *word = allocate(strlen(text) + 1, strlen("\\xNN")), *out = word;

    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        bool is_plain = isalnum(*at) || strchr("/._-+@", *at);

        if (is_plain)
            *out++ = (char)*at;
        else
            out += snprintf(out, sizeof("\\xNN"), isprint(*at) ? "\\%c" : "\\x%02x", *at);
    }
    return word;
}

void sudo_set_remedy(struct check *check)
{
    const struct passwd *user = getpwuid(getuid());
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    AUTO_FREE char *who = user ? sudoers_word(user->pw_name) : format_string("#%u", getuid());
    AUTO_FREE char *path = sudoers_word(self ?: "/PATH/TO/stallplane");
    AUTO_FREE char *remedy = format_string(
        "run as root, or have an administrator start `stallplane daemon`, or install sudo and add "
        "this rule with visudo, to " SUDO_RULES_DIRECTORY "/stallplane-%s. Treat the rule as a "
        "grant of root",
        user ? user->pw_name : "USER");

    check_set_remedy(check, "%s", remedy);
    check_add_command(check, "%s ALL=(root) NOPASSWD: \\\n  %s collect *", who, path);
}
