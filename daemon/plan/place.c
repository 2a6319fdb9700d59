#include "plan/place.h"

#include <string.h>

struct byte_range {
    size_t start, end;
};

/* The free spans below `top`, in order and never touching. */
struct heap {
    struct byte_range *holes;
    int count;
    size_t top;
};

static void remove_hole(struct heap *heap, int index)
{
    heap->count--;
    memmove(&heap->holes[index], &heap->holes[index + 1],
            (size_t)(heap->count - index) * sizeof *heap->holes);
}

static size_t span_bytes(struct byte_range span)
{
    return span.end - span.start;
}

static size_t heap_take(struct heap *heap, size_t bytes)
{
    int best = -1;
    for (int i = 0; i < heap->count; i++)
        if (span_bytes(heap->holes[i]) >= bytes &&
            (best < 0 || span_bytes(heap->holes[i]) < span_bytes(heap->holes[best])))
            best = i;
    if (best < 0) {
        if (heap->count > 0 && heap->holes[heap->count - 1].end == heap->top)
            heap->top = heap->holes[--heap->count].start;
        heap->top += bytes;
        return heap->top - bytes;
    }
    size_t start = heap->holes[best].start;
    heap->holes[best].start += bytes;
    if (span_bytes(heap->holes[best]) == 0)
        remove_hole(heap, best);
    return start;
}

static void heap_give(struct heap *heap, struct byte_range span)
{
    int at = heap->count;
    while (at > 0 && heap->holes[at - 1].start > span.start)
        at--;
    if (at < heap->count && heap->holes[at].start == span.end) {
        span.end = heap->holes[at].end;
        remove_hole(heap, at);
    }
    if (at > 0 && heap->holes[at - 1].end == span.start) {
        heap->holes[at - 1].end = span.end;
        return;
    }
    memmove(&heap->holes[at + 1], &heap->holes[at], (size_t)(heap->count - at) * sizeof span);
    heap->holes[at] = span;
    heap->count++;
}

static struct byte_range span_of(const struct region *region)
{
    return (struct byte_range){region->offset, region->offset + region->bytes};
}

struct life {
    int uses_left;
    bool placed;
};

static void place(struct heap *heap, struct region *region, struct life *life)
{
    if (!life->placed && region->kind != REGION_WEIGHT && !region->updated)
        region->offset = heap_take(heap, region->bytes);
    life->placed = true;
}

static void place_for_dispatch(struct plan *plan, const struct dispatch *dispatch,
                               struct heap *heap, struct life *lives)
{
    for (int i = 0; i < dispatch->binding_count; i++) {
        int id = dispatch->bindings[i].region;
        place(heap, &plan->regions[id], &lives[id]);
    }
    for (int i = 0; i < dispatch->binding_count; i++) {
        int id = dispatch->bindings[i].region;
        const struct region *region = &plan->regions[id];
        if (--lives[id].uses_left == 0 && region->kind != REGION_WEIGHT && !region->exported &&
            !region->updated)
            heap_give(heap, span_of(region));
    }
}

void place_regions(struct planner *planner)
{
    struct plan *plan = planner->plan;
    struct life *lives = LOWER_NEW(planner->lowering, struct life, plan->region_count);
    struct heap heap = {LOWER_NEW(planner->lowering, struct byte_range, plan->region_count)};
    for (const struct dispatch *dispatch = plan->dispatches; dispatch; dispatch = dispatch->next) {
        for (int i = 0; i < dispatch->binding_count; i++) {
            lives[dispatch->bindings[i].region].uses_left++;
            plan->regions[dispatch->bindings[i].region].bound = true;
        }
    }
    for (int id = 0; id < plan->region_count; id++)
        if (plan->regions[id].kind != REGION_TEMPORARY)
            place(&heap, &plan->regions[id], &lives[id]);
    for (const struct dispatch *dispatch = plan->dispatches; dispatch; dispatch = dispatch->next)
        place_for_dispatch(plan, dispatch, &heap, lives);
    for (struct region *at = plan->regions; at < plan->regions + plan->region_count; at++) {
        if (at->updated) {
            at->offset = heap.top + plan->updated_bytes;
            plan->updated_bytes += at->bytes;
        }
    }
    plan->request_bytes = heap.top + plan->updated_bytes;
}

enum {
    MAX_IN_FLIGHT = 256 /* Past this, a barrier costs less than the search for a conflict. */
};

/* What the dispatches since the last barrier read and write. */
struct in_flight {
    const struct binding *bindings[MAX_IN_FLIGHT];
    int count;
};

static bool can_conflict(const struct plan *plan, const struct binding *binding)
{
    return plan->regions[binding->region].kind != REGION_WEIGHT && binding->access != ACCESS_REPORT;
}

static bool must_follow(const struct plan *plan, const struct binding *later, bool scatters,
                        const struct binding *earlier)
{
    bool writes = later->access == ACCESS_WRITE, wrote = earlier->access == ACCESS_WRITE;
    if (writes && wrote && later->region == earlier->region)
        return scatters;
    struct byte_range one = span_of(&plan->regions[later->region]);
    struct byte_range other = span_of(&plan->regions[earlier->region]);
    return (writes || wrote) && one.start < other.end && other.start < one.end;
}

static bool conflicts(const struct plan *plan, const struct dispatch *dispatch,
                      const struct in_flight *in_flight)
{
    for (int i = 0; i < dispatch->binding_count; i++) {
        const struct binding *binding = &dispatch->bindings[i];
        for (int j = 0; can_conflict(plan, binding) && j < in_flight->count; j++)
            if (must_follow(plan, binding, dispatch->scatters, in_flight->bindings[j]))
                return true;
    }
    return false;
}

void place_barriers(struct plan *plan)
{
    struct in_flight in_flight = {.count = 0};
    for (struct dispatch *dispatch = plan->dispatches; dispatch; dispatch = dispatch->next) {
        dispatch->barrier = in_flight.count + dispatch->binding_count > MAX_IN_FLIGHT ||
                            conflicts(plan, dispatch, &in_flight);
        if (dispatch->barrier)
            in_flight.count = 0;
        for (int i = 0; i < dispatch->binding_count; i++)
            if (can_conflict(plan, &dispatch->bindings[i]))
                in_flight.bindings[in_flight.count++] = &dispatch->bindings[i];
    }
}
