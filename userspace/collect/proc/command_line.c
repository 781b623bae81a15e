// SPDX-License-Identifier: BSD-2-Clause
/* Looks through a command's wrappers to find its program, script and libraries. */
#include "collect/proc/command_line.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/files.h"
#include "base/text.h"
#include "symbols/debug_file.h"

/* Where `uv run` and similar tools find a project's programs. */
#define PROJECT_PROGRAMS ".venv/bin"

/*
 * Returns false for options and assignments, such as `--config=base.py` and `env CONFIG=base.py`.
 */
static bool is_file_with_suffix(const char *word, const char *suffix)
{
    const char *assignment = strchr(word, '=');

    if (word[0] == '-' || strchr(word, '\n') || !ends_with(word, suffix))
        return false;
    return !assignment || memchr(word, '/', (size_t)(assignment - word));
}

const char *script_of(char *const *command)
{
    bool follows_python = false;

    for (char *const *word = command; *word; word++) {
        if (follows_python && word[1] && strcmp(*word, "-m") == 0)
            return word[1];
        if (is_file_with_suffix(*word, ".py"))
            return basename(*word);
        follows_python |= starts_with(basename(*word), "python");
    }
    return NULL;
}

static bool is_program(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

/* Searches PATH and PROJECT_PROGRAMS. Returns an allocated path, or NULL. */
static char *find_program(const char *word)
{
    if (strchr(word, '/'))
        return is_program(word) ? copy_string(word) : NULL;
    AUTO_FREE char *directories = format_string("%s:" PROJECT_PROGRAMS, getenv("PATH") ?: "");

    for (char *rest = directories, *directory; (directory = strsep(&rest, ":"));) {
        AUTO_FREE char *path = format_string("%s/%s", *directory ? directory : ".", word);

        if (is_program(path))
            return take(path);
    }
    return NULL;
}

/* Returns NULL unless `path` is an ELF file. */
static struct elf_file *open_program(const char *path)
{
    int fd = path ? open_regular_file(AT_FDCWD, path) : -1;
    struct elf_file *file = NULL;

    if (fd >= 0)
        error_destroy(elf_file_open(fd, &file));
    return file;
}

struct import_search {
    const struct elf_file *file;
    struct symbol_table table;
    bool is_found;
};

static bool find_execvp(void *context, const Elf64_Sym *symbols, size_t count)
{
    struct import_search *search = context;
    char name[16];

    for (size_t i = 0; i < count && !search->is_found; i++) {
        if (symbols[i].st_shndx != SHN_UNDEF)
            continue;
        elf_symbol_name(search->file, &search->table, symbols[i].st_name, sizeof(name), name);
        search->is_found = starts_with(name, "execvp");
    }
    return !search->is_found;
}

/* A wrapper is a program that runs a command from its arguments, so it has to import execvp. */
static bool is_wrapper(const char *word)
{
    AUTO_FREE char *path = find_program(word);
    AUTO_ELF struct elf_file *file = open_program(path);
    struct import_search search = {.file = file};

    if (file && elf_symbol_table(file, SHT_DYNSYM, &search.table))
        elf_visit_symbols(file, &search.table, find_execvp, &search);
    return search.is_found;
}

/*
 * Returns the wrapper's arguments, starting at the first program or script; NULL if there is none.
 */
static char *const *wrapped_command(char *const *command)
{
    for (char *const *word = command + 1; *word; word++) {
        AUTO_FREE char *path = find_program(*word);

        if (path || is_file_with_suffix(*word, ".py"))
            return word;
    }
    return NULL;
}

static char *const *innermost_command(char *const *command)
{
    for (char *const *inner; is_wrapper(*command) && (inner = wrapped_command(command));)
        command = inner;
    return command;
}

const char *command_title(char *const *command)
{
    command = innermost_command(command);
    const char *program = basename(*command), *script = script_of(command);

    if (script)
        return script;
    if (command[1] && is_file_with_suffix(command[1], ".sh"))
        return basename(command[1]);
    return program;
}

static bool read_loader_path(const char *program, char loader[PATH_MAX])
{
    AUTO_ELF struct elf_file *file = open_program(program);
    GElf_Phdr segment;

    memset(loader, 0, PATH_MAX);
    for (int i = 0; file && gelf_getphdr(file->elf, i, &segment); i++)
        if (segment.p_type == PT_INTERP && segment.p_filesz < PATH_MAX)
            return read_all_at(file->fd, segment.p_offset, segment.p_filesz, loader);
    return false;
}

/* Runs the dynamic loader with --list. Returns a stream of its output, or NULL. */
static FILE *start_loader(char *loader, char *program, pid_t *child)
{
    char *arguments[] = {loader, "--list", program, NULL};
    posix_spawn_file_actions_t actions;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return NULL;
    AUTO_CLOSE int source = ends[0], sink = ends[1];

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, sink, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    int failure = posix_spawn(child, loader, &actions, NULL, arguments, environ);

    posix_spawn_file_actions_destroy(&actions);
    return failure ? NULL : fdopen(take_fd(&source), "r");
}

static void append_file(const char *path, size_t size, char *out)
{
    AUTO_FREE char *absolute = realpath(path, NULL);
    size_t used = strlen(out);

    if (absolute && used + strlen(absolute) + 1 < size)
        snprintf(out + used, size - used, "%s\n", absolute);
}

void command_list_files(char *const *command, size_t size, char *out)
{
    AUTO_FREE char *program = find_program(*innermost_command(command)), *line = NULL;
    char loader[PATH_MAX];
    size_t capacity = 0;
    pid_t child;

    *out = '\0';
    if (!program)
        return;
    append_file(program, size, out);
    AUTO_FCLOSE FILE *list =
        read_loader_path(program, loader) ? start_loader(loader, program, &child) : NULL;

    if (!list)
        return;
    /* A line is "NAME => PATH (ADDRESS)", or "PATH (ADDRESS)" for a library linked by its path. */
    while (getline(&line, &capacity, list) >= 0) {
        char *arrow = strstr(line, " => "), *end = strrchr(line, ' ');
        char *path = arrow ? arrow + strlen(" => ") : line + strspn(line, "\t");

        if (end && end > path) {
            *end = '\0';
            append_file(path, size, out);
        }
    }
    TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
}
