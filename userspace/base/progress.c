// SPDX-License-Identifier: BSD-2-Clause
/* Draws and erases the progress line. */
#include "base/progress.h"

#include <signal.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"

#define FIRST_DRAW_DELAY_NS (500 * MILLISECOND)
#define REDRAW_NS (100 * MILLISECOND)
#define ERASE_LINE "\r\033[K"
#define MAX_SUBJECT_BYTES 48
/* The columns that the rest of the line needs: the verb and the amount. */
#define COLUMNS_BESIDE_SUBJECT 26
#define MIN_SUBJECT_BYTES 8

static uint64_t next_draw_ns = UINT64_MAX; /* UINT64_MAX while progress is off */
static volatile sig_atomic_t is_shown;

static bool can_erase(void)
{
    return isatty(STDERR_FILENO) && strcmp(getenv("TERM") ?: "", "dumb") != 0;
}

void progress_allow(bool is_allowed)
{
    next_draw_ns = is_allowed && can_erase() ? monotonic_ns() + FIRST_DRAW_DELAY_NS : UINT64_MAX;
}

void progress_end(const struct progress *progress)
{
    if (is_shown && write(STDERR_FILENO, ERASE_LINE, strlen(ERASE_LINE)) > 0)
        is_shown = false;
}

void progress_erase_after_child(void)
{
    is_shown = can_erase();
    progress_end(NULL);
}

static void erase_and_reraise(int signal_number)
{
    progress_end(NULL);
    raise(signal_number);
}

static void erase_on_signal(int signal_number)
{
    struct sigaction action;

    if (sigaction(signal_number, NULL, &action) == 0 && action.sa_handler == SIG_DFL)
        sigaction(signal_number,
                  &(struct sigaction){.sa_handler = erase_and_reraise, .sa_flags = SA_RESETHAND},
                  NULL);
}

/*
 * The terminal is not ours while we run in the background. It is also not ours after we write to a
 * standard output that is not a regular file, because a pager may be showing that output.
 */
static bool owns_terminal(void)
{
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    struct stat output;

    if (foreground > 0 && foreground != getpgrp())
        return false;
    bool has_used_stdout = __fbufsize(stdout) > 0; /* the buffer is allocated on first use */

    return !has_used_stdout || (fstat(STDOUT_FILENO, &output) == 0 && S_ISREG(output.st_mode));
}

void progress_show(const struct progress *progress, uint64_t done)
{
    struct winsize size = {0};

    if (next_draw_ns == UINT64_MAX || monotonic_ns() < next_draw_ns)
        return;
    next_draw_ns = monotonic_ns() + REDRAW_NS;
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    /* Fit the line to the terminal, because a line that wraps cannot be erased. */
    size_t room = size.ws_col ? sub_sat(size.ws_col, COLUMNS_BESIDE_SUBJECT) : MAX_SUBJECT_BYTES;

    if (room < MIN_SUBJECT_BYTES || !owns_terminal())
        return;
    AUTO_FREE char *safe = text_for_terminal(basename(progress->subject));
    AUTO_FREE char *subject = text_abbreviate(safe, min_u64(room, MAX_SUBJECT_BYTES));
    struct short_text amount = progress->total
                                   ? format_share(min_u64(done, progress->total), progress->total)
                                   : format_size(done);

    erase_on_signal(SIGINT);
    erase_on_signal(SIGTERM);
    is_shown = true;
    fprintf(stderr, ERASE_LINE "%s %s: %s", progress->verb, subject, amount.text);
}
