// SPDX-License-Identifier: BSD-2-Clause
/*
 * Finds the TensorFlow and Keras steps of one process: one step for each batch fetched from a
 * dataset. Each dataset is a separate loop across epochs, which keeps validation apart from
 * training.
 */
#include "analyze/steps/step_source.h"

#include "base/hash.h"

/*
 * A dataset's step ends once the main thread has fetched this many times from other datasets. Until
 * then, such fetches count as the step's own input, as with zipped datasets.
 */
#define OTHER_DATASET_FETCH_LIMIT 3

struct tf_dataset {
    uint64_t key; /* the dataset's address */
    struct loop_state *state;
    struct period_set inputs;
    bool is_active;         /* it is listed in the finder's `active` */
    uint64_t start_ns;      /* when the step in progress began; NEVER if there is none */
    uint64_t ready_ns;      /* when that step got its batch; 0 until then */
    uint64_t iterator_ns;   /* when an iterator with no fetch yet was created; or NEVER */
    int64_t iterators;      /* how many the main thread has created */
    unsigned other_fetches; /* the number of fetches from other datasets during the step */
    uint64_t first_other_fetch_ns;
    UT_hash_handle hh;
};

struct tf_iterator {
    uint64_t key;
    uint64_t dataset; /* the dataset's key */
    UT_hash_handle hh;
};

struct tf_fetch {
    uint32_t key;   /* tid */
    unsigned depth; /* the number of nested fetches; a generator may fetch from another dataset */
    uint64_t iterator;
    struct tf_dataset *dataset;
    uint64_t start_ns;
    UT_hash_handle hh;
};

struct tf_steps {
    struct loop_table *loops;
    const struct thread *main_thread;
    struct period_set *main_inputs;
    struct tf_iterator *iterators;
    struct tf_dataset *datasets;
    struct tf_fetch *fetches;           /* by thread */
    VECTOR(struct tf_dataset *) active; /* the datasets whose step has begun or is about to */
};

static void tf_steps_init(void *self, const struct finder_context *context)
{
    *(struct tf_steps *)self = (struct tf_steps){
        .loops = context->loops,
        .main_thread = context->thread,
        .main_inputs = &context->marks->inputs,
    };
}

static void dataset_destroy(struct tf_dataset *dataset)
{
    period_set_deinit(&dataset->inputs);
    free(dataset);
}

static void tf_steps_deinit(void *self)
{
    struct tf_steps *finder = self;

    hash_destroy(finder->iterators, free);
    hash_destroy(finder->fetches, free);
    hash_destroy(finder->datasets, dataset_destroy);
    vector_deinit(&finder->active);
}

static struct tf_dataset *activate(struct tf_steps *finder, uint64_t address)
{
    struct tf_dataset *dataset = hash_ensure(finder->datasets, address);

    if (!dataset->state) {
        dataset->state = loop_create(finder->loops, finder->main_thread, METHOD_TF_MAIN_THREAD,
                                     &dataset->inputs);
        dataset->start_ns = dataset->iterator_ns = NEVER;
    }
    if (!dataset->is_active)
        vector_push(&finder->active, dataset);
    dataset->is_active = true;
    return dataset;
}

/* Discards the step if it has no batch, as when its fetch reached the end of the dataset. */
static void close_step(struct tf_steps *finder, struct tf_dataset *dataset, uint64_t end_ns)
{
    struct loop_state *state = dataset->state;

    if (dataset->ready_ns) {
        struct found_step step = {
            .number = loop_next_number(state),
            .period = {.start_ns = dataset->start_ns, .end_ns = end_ns},
            .may_have_input = state->loop.method != METHOD_TF_FUNCTION,
        };

        loop_add_step(finder->loops, state, step, dataset->ready_ns);
    }
    /* A new iterator for every step suggests separate calls, such as predict() on each row. */
    state->loop.may_be_unrelated_calls = state->steps_found <= dataset->iterators;
    dataset->ready_ns = 0;
    dataset->other_fetches = 0;
    dataset->start_ns = state->open_ns = NEVER;
}

/*
 * Starts a step at a request for the next batch. If the previous fetch reached the end of the
 * dataset, the step has already begun and keeps its start.
 */
static void request_batch(struct tf_steps *finder, struct tf_dataset *dataset, uint64_t time_ns)
{
    if (dataset->ready_ns)
        close_step(finder, dataset, time_ns);
    dataset->start_ns = dataset->state->open_ns = min_u64(dataset->start_ns, time_ns);
}

static void deactivate(struct tf_steps *finder, size_t index, uint64_t end_ns)
{
    struct tf_dataset *dataset = finder->active.items[index];

    close_step(finder, dataset, end_ns);
    dataset->iterator_ns = NEVER;
    dataset->is_active = false;
    vector_remove(&finder->active, index, 1);
}

static void handle_new_iterator(struct tf_steps *finder, const struct record *record,
                                bool is_on_main)
{
    uint64_t address = (uint64_t)record->mark.value;

    hash_ensure(finder->iterators, record->mark.key)->dataset = address;
    if (!is_on_main)
        return;
    /* The main thread is switching to this dataset, as for validation, so end the others' steps. */
    for (size_t i = finder->active.count; i--;)
        if (finder->active.items[i]->key != address)
            deactivate(finder, i, record->time_ns);

    struct tf_dataset *dataset = activate(finder, address);
    request_batch(finder, dataset, record->time_ns);
    if (dataset->iterator_ns == NEVER)
        dataset->iterators++;
    dataset->iterator_ns = min_u64(dataset->iterator_ns, record->time_ns);
}

static void count_fetch_for_other_datasets(struct tf_steps *finder,
                                           const struct tf_dataset *fetched, uint64_t time_ns)
{
    for (size_t i = finder->active.count; i--;) {
        struct tf_dataset *other = finder->active.items[i];

        if (other == fetched)
            continue;
        if (!other->other_fetches++)
            other->first_other_fetch_ns = time_ns;
        if (other->other_fetches == OTHER_DATASET_FETCH_LIMIT)
            deactivate(finder, i, other->first_other_fetch_ns);
    }
}

static enum step_method method_of(int64_t fetch_kind, bool is_on_main)
{
    if (fetch_kind == FETCH_IN_GRAPH)
        return METHOD_TF_FUNCTION;
    if (fetch_kind == FETCH_OF_KERAS)
        return METHOD_KERAS_FETCH;
    return is_on_main ? METHOD_TF_MAIN_THREAD : METHOD_TF_OTHER_THREAD;
}

static void begin_fetch(struct tf_steps *finder, struct tf_fetch *fetch,
                        const struct record *record, bool is_on_main)
{
    const struct tf_iterator *iterator = hash_find(finder->iterators, record->mark.key);
    struct tf_dataset *dataset = activate(finder, iterator ? iterator->dataset : record->mark.key);

    if (is_on_main)
        count_fetch_for_other_datasets(finder, dataset, record->time_ns);
    dataset->state->loop.method = method_of(record->mark.value, is_on_main);
    request_batch(finder, dataset, record->time_ns);
    fetch->iterator = record->mark.key;
    fetch->dataset = dataset;
    fetch->start_ns = min_u64(dataset->iterator_ns, record->time_ns);
    dataset->iterator_ns = NEVER;
}

static void end_fetch(struct tf_steps *finder, const struct tf_fetch *fetch,
                      const struct record *record, bool is_on_main)
{
    struct period wait = {.start_ns = fetch->start_ns, .end_ns = record->time_ns};
    bool is_exhausted = record->mark.value != 0;

    if (!is_exhausted && fetch->dataset->start_ns != NEVER)
        fetch->dataset->ready_ns = record->time_ns;
    /* The call of a whole graph does not show how much of it was a wait. */
    if (fetch->dataset->state->loop.method == METHOD_TF_FUNCTION)
        return;
    period_set_add(&fetch->dataset->inputs, wait);
    if (!is_on_main)
        return;
    period_set_add(finder->main_inputs, wait);
    vector_for_each (other, &finder->active)
        period_set_add(&(*other)->inputs, wait);
}

static void tf_steps_mark(void *self, const struct record *record)
{
    struct tf_steps *finder = self;
    bool is_on_main = record->mark.tid == record->mark.pid;
    struct tf_fetch *fetch = hash_ensure(finder->fetches, record->mark.tid);

    if (record->mark.kind == MARK_NEW_ITERATOR) {
        handle_new_iterator(finder, record, is_on_main && !fetch->depth);
    } else if (record->mark.kind == MARK_FETCH_BEGIN) {
        /* A fetch cannot nest inside one from the same iterator, so the earlier end was lost. */
        if (fetch->depth && fetch->iterator == record->mark.key)
            fetch->depth = 0;
        if (!fetch->depth++)
            begin_fetch(finder, fetch, record, is_on_main);
    } else if (record->mark.kind == MARK_FETCH_END && fetch->depth && !--fetch->depth) {
        end_fetch(finder, fetch, record, is_on_main);
    } else if (record->mark.kind == MARK_FETCH_END && !fetch->depth && fetch->dataset &&
               record->mark.value) {
        fetch->dataset->ready_ns = 0; /* the last fetch has proved to be empty */
    }
}

static void tf_steps_finish(void *self, bool has_ended, uint64_t latest_ns)
{
    struct tf_steps *finder = self;

    for (size_t i = finder->active.count; i--;) {
        struct tf_dataset *dataset = finder->active.items[i];

        if (!has_ended)
            dataset->ready_ns = 0;
        deactivate(finder, i, loop_typical_end(dataset->state, dataset->ready_ns, latest_ns));
    }
}

/* Drops the input waits that no step needs any more. */
static void tf_steps_trim(void *self, uint64_t now_ns)
{
    struct tf_steps *finder = self;

    hash_for_each (dataset, finder->datasets)
        period_set_forget_before(&dataset->inputs, loop_needs_from(dataset->state, now_ns));
}

const struct step_source tf_step_source = {
    .finder_bytes = sizeof(struct tf_steps),
    .mark_sources = MARK_SOURCE_BIT(SOURCE_TENSORFLOW),
    .is_per_process = true,
    .init = tf_steps_init,
    .deinit = tf_steps_deinit,
    .mark = tf_steps_mark,
    .finish = tf_steps_finish,
    .trim = tf_steps_trim,
};
