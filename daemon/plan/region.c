#include "plan/region.h"

#include "ir/element.h"
#include "proto/util/size.h"

static int add_region(struct planner *planner, enum region_kind kind, enum dtype dtype,
                      int64_t count, int packed_bits)
{
    int64_t bytes = round_up((int64_t)stored_bytes(dtype, packed_bits, count),
                             (int64_t)planner->limits->alignment);
    planner->plan->regions[planner->plan->region_count] =
        (struct region){.kind = kind,
                        .dtype = dtype,
                        .count = count,
                        .bytes = (size_t)bytes,
                        .port = NO_PORT,
                        .packed_bits = packed_bits};
    return planner->plan->region_count++;
}

static enum region_kind kind_of(const struct storage *storage, const struct usage *usage)
{
    if (usage->constant)
        return REGION_WEIGHT;
    if (storage->source == SOURCE_PORT)
        return REGION_PORT;
    if (storage->source == SOURCE_PEAKS)
        return REGION_ZEROS;
    return storage->source == SOURCE_ENTROPY ? REGION_ENTROPY : REGION_TEMPORARY;
}

static void describe_host_weight(struct planner *planner, struct region *region,
                                 const struct storage *storage)
{
    size_t bytes = dtype_bytes(storage->dtype, (size_t)storage->count);
    if (storage->constant) {
        region->data = storage->data;
        region->hash = storage->constant->hash;
    } else {
        region->data = lower_keep(planner->lowering, storage->data, bytes, 1);
        region->hash = hash_bytes(region->data, bytes);
    }
    hash_add_int(&region->hash, storage->dtype);
    hash_add_int(&region->hash, storage->packed_bits);
}

int region_for(struct planner *planner, const struct storage *storage)
{
    const struct usage *usage = &planner->flow.usage[storage->id];
    if (storage->base)
        return region_for(planner, storage->base);
    if (planner->regions[storage->id])
        return planner->regions[storage->id] - 1;
    int id = add_region(planner, kind_of(storage, usage), storage->dtype, storage->count,
                        storage->packed_bits);
    planner->regions[storage->id] = id + 1;
    struct region *region = &planner->plan->regions[id];
    region->written = usage->writers > 0;
    region->updated = storage->updated;
    region->exported = usage->exported && region->written;
    if (storage->source == SOURCE_PORT)
        region->port = storage->port;
    else if (storage->source == SOURCE_HOST)
        describe_host_weight(planner, region, storage);
    return id;
}

int status_region(struct planner *planner)
{
    struct plan *plan = planner->plan;
    if (plan->status == NO_REGION) {
        plan->status = add_region(planner, REGION_ZEROS, DTYPE_INT32, STATUS_WORDS, 0);
        plan->regions[plan->status].exported = true;
    }
    return plan->status;
}

struct export export_storage(struct planner *planner, const struct storage *storage)
{
    struct export export = {{storage->dtype, SHAPE(storage->count)}, NO_REGION, NO_PORT};
    if (storage->source == SOURCE_PORT)
        export.port = storage->port;
    if (storage->source != SOURCE_PORT || planner->flow.usage[storage->id].writers > 0)
        export.region = region_for(planner, storage);
    return export;
}

static const void *host_elements(struct planner *planner, const struct value *value)
{
    int64_t count = v_count(value);
    void *data = lower_keep(planner->lowering, NULL, (size_t)count, dtype_size(value->dtype));
    for (int64_t i = 0; i < count; i++)
        element_write(value->dtype, data, i, v_element(value, i));
    return data;
}

struct export export_value(struct planner *planner, const struct value *value)
{
    struct export export = {.region = NO_REGION, .port = NO_PORT};
    if (!v_known(value))
        export = export_storage(planner, value->view.storage);
    export.tensor = (struct tensor){value->dtype, value->shape,
                                    v_known(value) ? host_elements(planner, value) : NULL};
    export.offset = value->view.offset;
    return export;
}
