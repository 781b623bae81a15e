// SPDX-License-Identifier: BSD-2-Clause
/*
 * The entry on PYTHONPATH is a folder in a zip archive, in a memfd of this process:
 * /proc/PID/fd/N/FOLDER. So it needs no writable directory and no installed file.
 *
 * A child may keep the entry after the recording, or take it to another host. A directory in /tmp
 * would be dangerous then, because anyone could create it and fill it with code. Here, only the
 * user knows the folder's random name.
 */
#include "recording/python_hooks.h"

#include <errno.h>
#include <fcntl.h>
#include <regex.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <zlib.h>

#include "base/clock.h"
#include "base/embed.h"
#include "base/files.h"
#include "base/os/local_socket.h"
#include "base/text.h"
#include "formats/array_length.h"
#include "privilege/privilege.h"
#include "recording/agent_environment.h"

#define RANDOM_NAME_BYTES 16
#define MAX_SCRIPT_BYTES (256 << 10)
#define ZIP_VERSION 10
#define ZIP_FIRST_DAY 0x21 /* 1 January 1980 */

EMBED(sitecustomize_source, EMBEDDED_FILE("userspace/recording/sitecustomize.py"));
EMBED(hooks_source, EMBEDDED_FILE("userspace/python/stallplane/_hooks.py"));

struct member {
    const char *name;
    const char *text;
    long offset; /* of its local header */
};

static void put_number(FILE *out, size_t size_bytes, uint64_t number)
{
    for (size_t i = 0; i < size_bytes; i++, number >>= 8)
        fputc((int)(number & 0xff), out);
}

/* Writes a member's local header, or its entry in the central directory. */
static void put_header(FILE *out, const char *folder, const struct member *member, bool is_central)
{
    size_t size_bytes = strlen(member->text);

    fputs(is_central ? "PK\1\2" : "PK\3\4", out);
    if (is_central)
        put_number(out, 2, ZIP_VERSION);
    put_number(out, 2, ZIP_VERSION);
    put_number(out, 6, 0); /* no flags, no compression, midnight */
    put_number(out, 2, ZIP_FIRST_DAY);
    put_number(out, 4, crc32(0, (const Bytef *)member->text, (uInt)size_bytes));
    put_number(out, 4, size_bytes);
    put_number(out, 4, size_bytes);
    put_number(out, 2, strlen(folder) + 1 + strlen(member->name));
    put_number(out, 2, 0); /* no extra field */
    if (is_central) {
        put_number(out, 10, 0); /* no comment, first disk, no attributes */
        put_number(out, 4, (uint64_t)member->offset);
    }
    fprintf(out, "%s/%s", folder, member->name);
}

static void put_archive(FILE *out, const char *folder, struct member *members, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        members[i].offset = ftell(out);
        put_header(out, folder, &members[i], false);
        fputs(members[i].text, out);
    }
    long directory_start = ftell(out);

    for (size_t i = 0; i < count; i++)
        put_header(out, folder, &members[i], true);
    long directory_end = ftell(out);

    fputs("PK\5\6", out);
    put_number(out, 4, 0); /* one disk */
    put_number(out, 2, count);
    put_number(out, 2, count);
    put_number(out, 4, (uint64_t)(directory_end - directory_start));
    put_number(out, 4, (uint64_t)directory_start);
    put_number(out, 2, 0); /* no comment */
}

static const char *users_path(void)
{
    return getenv("PYTHONPATH") ?: "";
}

bool python_hooks_are_allowed(void)
{
    return !*(getenv("STALLPLANE_NO_HOOKS") ?: "");
}

/* Returns a new string with the start of a regular file, or NULL. It never reads from a pipe. */
static char *read_script(const char *path)
{
    struct stat file;

    if (stat(path, &file) < 0 || !S_ISREG(file.st_mode))
        return NULL;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    size_t size_bytes = min_u64((uint64_t)file.st_size, MAX_SCRIPT_BYTES);
    AUTO_FREE char *text = allocate(size_bytes + 1, 1);

    return read_all_at(fd, 0, size_bytes, text) ? take(text) : NULL;
}

/* Whether an argument, or a script that it names, sets PYTHONPATH only if that is not yet set. */
static bool has_default_path(char *const *command)
{
    static const char pattern[] = "\\$\\{PYTHONPATH:?[-=][^}]|-z +\"?\\$\\{?PYTHONPATH|"
                                  "setdefault\\([\"']PYTHONPATH";
    bool is_found = false;
    regex_t regex;

    if (regcomp(&regex, pattern, REG_EXTENDED | REG_NOSUB) != 0)
        return true;
    for (; *command && !is_found; command++) {
        AUTO_FREE char *script = read_script(*command);

        is_found = regexec(&regex, script ?: *command, 0, NULL, 0) == 0;
    }
    regfree(&regex);
    return is_found;
}

struct error *python_hooks_publish(char *const *command, const char *agent_address,
                                   char entry[PYTHON_HOOKS_ENTRY_BYTES])
{
    if (!*users_path() && has_default_path(command))
        return error_remedy(
            error_new("the command has a default for PYTHONPATH, which the hooks would override"),
            "set PYTHONPATH before `stallplane record`");
    AUTO_FREE char *library = agent_find_library();
    char pid[16] = "", name[RANDOM_NAME_BYTES + 1] = "";

    if (!library)
        return error_remedy(error_new(AGENT_LIBRARY " is not beside stallplane or in ../lib"),
                            "put it there");
    /* getpid would be wrong if /proc belongs to another PID namespace. */
    if (readlink("/proc/self", pid, sizeof(pid) - 1) < 0)
        return error_system(errno, "cannot read /proc/self");
    struct error *error = random_hex(RANDOM_NAME_BYTES, name);

    if (error)
        return error;
    /* sitecustomize.py reads the suffix. */
    AUTO_FREE char *folder = format_string("stallplane-%s%s", name, *users_path() ? "" : "-only");
    AUTO_FREE char *socket =
        format_string("%.*s", (int)strcspn(agent_address, ":") + 1, agent_address);
    struct member members[] = {
        {.name = "sitecustomize.py", .text = sitecustomize_source},
        {.name = "_hooks.py", .text = hooks_source},
        {.name = "library", .text = library},
        {.name = "socket", .text = socket},
    };
    AUTO_CLOSE int fd = memfd_create("stallplane-hooks", MFD_CLOEXEC);
    AUTO_FCLOSE FILE *out = fd < 0 ? NULL : fdopen(fcntl(fd, F_DUPFD_CLOEXEC, 0), "w");

    if (out)
        put_archive(out, folder, members, ARRAY_LENGTH(members));
    if (!out || fflush(out) != 0 || ferror(out))
        return error_system(errno, "cannot make a file in memory");
    /* Leaving root, as under sudo, has hidden this process's descriptors from the job. */
    if (!privilege_has_any() && !getauxval(AT_SECURE))
        prctl(PR_SET_DUMPABLE, 1);
    snprintf(entry, PYTHON_HOOKS_ENTRY_BYTES, "/proc/%s/fd/%d/%s", pid, take_fd(&fd), folder);
    return NULL;
}

void python_hooks_export(const char *entry)
{
    if (!*entry)
        return;
    /* An empty element would stand for the current directory. */
    AUTO_FREE char *path = format_string("%s%s%s", entry, *users_path() ? ":" : "", users_path());

    setenv("PYTHONPATH", path, 1);
}
