// SPDX-License-Identifier: BSD-2-Clause
#include "collect/command_title.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/text.h"
#include "symbols/debug_file.h"

/* Where `uv run` and its kin find a project's programs. */
#define PROJECT_PROGRAMS ".venv/bin"

/* `env CONFIG=base.py` and `--config=base.py` name no script. */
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

/* A new string, or NULL. */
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

struct import_search {
    const struct elf_file *file;
    struct symbol_table table;
    bool is_found;
};

static bool seek_execvp(void *context, const Elf64_Sym *symbols, size_t count)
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

/* A program that runs a command from its arguments has to import execvp. */
static bool is_wrapper(const char *word)
{
    AUTO_FREE char *path = find_program(word);
    int fd = path ? open_regular_file(AT_FDCWD, path) : -1;
    AUTO_ELF struct elf_file *file = NULL;

    if (fd >= 0)
        error_destroy(elf_file_open(fd, &file));
    struct import_search search = {.file = file};

    if (file && elf_symbol_table(file, SHT_DYNSYM, &search.table))
        elf_visit_symbols(file, &search.table, seek_execvp, &search);
    return search.is_found;
}

/* The first of a wrapper's arguments that can be run, or NULL. */
static char *const *wrapped_command(char *const *command)
{
    for (char *const *word = command + 1; *word; word++) {
        AUTO_FREE char *path = find_program(*word);

        if (path || is_file_with_suffix(*word, ".py"))
            return word;
    }
    return NULL;
}

const char *command_title(char *const *command)
{
    for (char *const *inner; is_wrapper(*command) && (inner = wrapped_command(command));)
        command = inner;
    const char *script = script_of(command);

    if (script)
        return script;
    if (command[1] && is_file_with_suffix(command[1], ".sh"))
        return basename(command[1]);
    return basename(*command);
}
