// SPDX-License-Identifier: BSD-2-Clause
/* Writes the answer of `stallplane what-if` as text. */
#include "export/what_if.h"

#include <math.h>

#include "analyze/replay/wording.h"
#include "base/text.h"
#include "export/text/ranks_text.h"
#include "export/text/terminal.h"

static void print_recording(FILE *out, const struct what_if_answer *answer)
{
    const struct replay_check *check = answer->check;
    const struct rank_loop *loop = answer->loop;
    AUTO_FREE char *rank = is_among_ranks(loop) ? name_rank(loop) : NULL;
    AUTO_FREE char *title = copy_string(loop->title ?: "recording");
    AUTO_FREE char *setting = describe_change(&(struct what_if){
        .sets_workers = check->has_input, .workers = check->workers, .cpus = check->cpus});

    if (rank)
        text_append(&title, ", ", rank);
    print_wrapped(out, "", "%s: %s step%s of %s%s%s.", title, format_count(answer->steps).text,
                  answer->steps == 1 ? "" : "s", format_step(check->mean_ns).text,
                  setting ? ", with " : "", setting ?: "");
}

static void print_limit(FILE *out, enum category limit)
{
    const struct category_info *info = &category_info[limit];
    AUTO_FREE char *label =
        strcmp(info->key, info->label) ? format_string(" (%s)", info->label) : NULL;

    print_wrapped(out, "", "What sets the pace is %s%s.", info->key, label ?: "");
}

void what_if_write_text(const struct what_if_answer *answer, FILE *out)
{
    const struct prediction *prediction = &answer->prediction;
    AUTO_FREE char *change = describe_change(answer->change);
    AUTO_FREE char *gain = describe_gain(prediction->gain);
    double error = answer->check->error;
    size_t shown = 0;

    print_recording(out, answer);
    if (prediction->obstacle) {
        print_wrapped(out, "Cannot predict: ", "%s.", prediction->obstacle);
        return;
    }
    if (change)
        print_wrapped(out, "", "With %s: %s a step, %s.", change,
                      format_step(prediction->step_ns).text, gain);
    print_limit(out, prediction->limit);
    for (enum assumption assumption = 0; assumption < ASSUMPTIONS; assumption++)
        if (prediction->assumptions & 1U << assumption)
            print_wrapped(out, shown++ ? "         " : "Assumes: ", "%s",
                          assumption_texts[assumption]);
    print_wrapped(out, "",
                  "With nothing changed, the replay of %s steps is %.1f%% %s than the recording.",
                  format_count(answer->check->steps).text, 100 * fabs(error),
                  error < 0 ? "faster" : "slower");
}
