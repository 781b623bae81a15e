// SPDX-License-Identifier: BSD-2-Clause
/* Wrappers for the calls by which a client sets CUPTI up. Each runs before_call first. */
#include "agent/cupti/cupti_clients.h"

#include "agent/cupti/interpose.h"
#include "formats/array_length.h"

static const struct cupti *real;
static void (*before_call)(void);

static int subscribe(void **subscriber, subscriber_callback *callback, void *data)
{
    before_call();
    return real->subscribe(subscriber, callback, data);
}

static int subscribe_by_name(void **subscriber, subscriber_callback *callback, void *data,
                             struct subscription *names)
{
    before_call();
    return real->subscribe_by_name(subscriber, callback, data, names);
}

static int set_thread_id_type(int type)
{
    before_call();
    return real->set_thread_id_type(type);
}

static int register_clock(uint64_t (*clock)(void))
{
    before_call();
    return real->register_clock(clock);
}

static int register_callbacks(buffer_request *request, buffer_completion *complete)
{
    before_call();
    return real->register_callbacks(request, complete);
}

void cupti_hook_other_clients(const struct cupti *cupti, void (*yield_cupti)(void))
{
    const struct interposition list[] = {
        {.original = cupti->subscribe, .replacement = subscribe},
        {.original = cupti->subscribe_by_name, .replacement = subscribe_by_name},
        {.original = cupti->set_thread_id_type, .replacement = set_thread_id_type},
        {.original = cupti->register_clock, .replacement = register_clock},
        {.original = cupti->register_callbacks, .replacement = register_callbacks},
    };

    real = cupti;
    before_call = yield_cupti;
    interpose(list, ARRAY_LENGTH(list));
}
