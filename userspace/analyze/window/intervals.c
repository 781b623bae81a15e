// SPDX-License-Identifier: BSD-2-Clause
/*
 * Each packed interval is a series of varints: a tag, the interval's length, any gap since the
 * previous interval, and the interval's reason if it has one.
 */
#include "analyze/window/intervals.h"

#include "base/cursor.h"

enum {
    TAG_HAS_GAP = 1 << 0,
    TAG_HAS_REASON = 1 << 1,
    TAG_IS_THROTTLED = 1 << 2,
    TAG_STATE_SHIFT = 3,    /* two bits */
    TAG_WOKEN_BY_SHIFT = 5, /* two bits */
    TAG_KIND_SHIFT = 7,
};

#define MAX_PACKED_BYTES ((size_t)4 * VARINT_MAX_BYTES)

void packed_intervals_deinit(struct packed_intervals *packed)
{
    vector_for_each (block, &packed->blocks)
        free(block->bytes);
    vector_deinit(&packed->blocks);
}

static uint8_t *put_interval(uint8_t *out, const struct past_interval *interval,
                             uint64_t previous_end_ns, uint32_t first_reason)
{
    uint64_t gap_ns = interval->period.start_ns - previous_end_ns;
    unsigned tag = (unsigned)interval->state << TAG_STATE_SHIFT |
                   (unsigned)interval->woken_by << TAG_WOKEN_BY_SHIFT |
                   (unsigned)interval->kind << TAG_KIND_SHIFT;

    tag |= gap_ns ? TAG_HAS_GAP : 0;
    tag |= interval->has_reason ? TAG_HAS_REASON : 0;
    tag |= interval->is_throttled ? TAG_IS_THROTTLED : 0;
    out = put_varint(out, tag);
    out = put_varint(out, interval->period.end_ns - interval->period.start_ns);
    if (gap_ns)
        out = put_varint(out, gap_ns);
    if (interval->has_reason)
        out = put_varint(out, (uint32_t)(interval->reason - first_reason));
    return out;
}

static struct past_interval read_interval(struct cursor *bytes, uint64_t previous_end_ns,
                                          uint32_t first_reason)
{
    uint64_t tag = cursor_varint(bytes);
    uint64_t length_ns = cursor_varint(bytes);
    uint64_t start_ns = previous_end_ns + (tag & TAG_HAS_GAP ? cursor_varint(bytes) : 0);

    return (struct past_interval){
        .period = {start_ns, start_ns + length_ns},
        .state = tag >> TAG_STATE_SHIFT & 3,
        .kind = (uint8_t)(tag >> TAG_KIND_SHIFT),
        .woken_by = tag >> TAG_WOKEN_BY_SHIFT & 3,
        .is_throttled = tag & TAG_IS_THROTTLED,
        .has_reason = tag & TAG_HAS_REASON,
        .reason = tag & TAG_HAS_REASON ? first_reason + (uint32_t)cursor_varint(bytes) : 0,
    };
}

void intervals_pack(interval_list *list, size_t count, uint32_t oldest_reason,
                    struct packed_intervals *packed)
{
    const struct past_interval *intervals = list->items;
    struct interval_block block = {
        .count = count,
        .period = {intervals[0].period.start_ns, intervals[count - 1].period.end_ns},
    };
    uint32_t min_offset = UINT32_MAX; /* reason numbers wrap, so compare their offsets */

    for (size_t i = 0; i < count; i++) {
        if (intervals[i].has_reason)
            min_offset = (uint32_t)min_u64(min_offset, intervals[i].reason - oldest_reason);
        block.has_reasons |= intervals[i].has_reason;
    }
    block.first_reason = oldest_reason + min_offset;

    uint8_t *bytes = reallocate(NULL, count, MAX_PACKED_BYTES), *end = bytes;
    uint64_t previous_end_ns = block.period.start_ns;

    for (size_t i = 0; i < count; i++) {
        end = put_interval(end, &intervals[i], previous_end_ns, block.first_reason);
        previous_end_ns = intervals[i].period.end_ns;
    }
    block.size_bytes = (size_t)(end - bytes);
    block.bytes = reallocate(bytes, block.size_bytes, 1);
    vector_push(&packed->blocks, block);

    vector_remove(list, 0, count);
    list->capacity = max_u64(list->count, 1);
    list->items = reallocate(list->items, list->capacity, sizeof(*list->items));
}

void intervals_unpack(struct packed_intervals *packed, interval_list *list)
{
    interval_list all = {0};

    vector_for_each (block, &packed->blocks) {
        struct cursor bytes = cursor_over(block->bytes, block->size_bytes);
        uint64_t previous_end_ns = block->period.start_ns;

        for (size_t i = 0; i < block->count; i++) {
            struct past_interval interval =
                read_interval(&bytes, previous_end_ns, block->first_reason);

            previous_end_ns = interval.period.end_ns;
            if (interval.period.end_ns > packed->forgotten_ns)
                vector_push(&all, interval);
        }
    }
    vector_for_each (interval, list)
        vector_push(&all, *interval);
    vector_deinit(list);
    *list = all;
    packed_intervals_deinit(packed);
}

size_t packed_intervals_forget_before(struct packed_intervals *packed, uint64_t time_ns)
{
    size_t expired = 0, left_bytes = 0;

    vector_for_each (block, &packed->blocks) {
        if (left_bytes || block->period.end_ns > time_ns) {
            left_bytes += block->size_bytes;
        } else {
            free(block->bytes);
            expired++;
        }
    }
    vector_remove(&packed->blocks, 0, expired);
    packed->forgotten_ns = max_u64(packed->forgotten_ns, time_ns);
    return left_bytes;
}
