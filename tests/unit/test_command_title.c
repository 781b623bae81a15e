// SPDX-License-Identifier: BSD-2-Clause
/* Titles of command lines, using this machine's real wrappers. Run it from the checkout's root. */
#include "unit.h"

#include <string.h>

#include "base/memory.h"
#include "collect/proc/command_line.h"

static void a_wrapped_command_keeps_its_own_name(void **state)
{
    static const struct {
        const char *line, *title;
    } cases[] = {
        {"python train.py --config other.py", "train.py"},
        {"python -u -m package.train", "package.train"},
        {"timeout -s KILL 60 python3 -m package.train", "package.train"},
        {"env CONFIG=base.py python3 runs/lr=3/train.py", "train.py"},
        {"nice -n 5 taskset 1 stdbuf -oL scripts/check-layers sleep", "check-layers"},
        {"timeout 60 train.py --mode test", "train.py"},
        {"timeout 60 sleep 1", "sleep"},
        {"env A=1 bash job.sh", "job.sh"},
        {"unknown-launcher run python -m package.train", "package.train"},
        {"timeout --help", "timeout"},
        /* These run nothing, whatever their arguments are called. */
        {"cat sleep", "cat"},
        {"scripts/check-layers test", "check-layers"},
        {"unknown-program -m secret", "unknown-program"},
    };

    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        AUTO_FREE char *line = copy_string(cases[i].line);
        char *words[16] = {0}, *rest = line;

        for (size_t count = 0; rest; count++)
            words[count] = strsep(&rest, " ");
        assert_string_equal(command_title(words), cases[i].title);
    }
}

RUN_TESTS(cmocka_unit_test(a_wrapped_command_keeps_its_own_name))
