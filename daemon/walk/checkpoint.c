#include "walk/checkpoint.h"

#include "lower/container.h"

enum holder {
    HELD_BY_SLOT,
    HELD_AS_CARRIED,
    HELD_AS_ANSWER,
    HELD_AS_STACK, /* Of the last sequence that was saved before it. */
};

struct saved_value {
    enum holder holder;
    int depth, index;
    int storage; /* Among the checkpoint's. */
    struct value value;
    bool is_container;
    struct container container; /* Without its stacks, which follow it. */
};

struct saved_frame {
    const struct block *block;
    int node;
    int carried_count; /* -1 unless the node is repeating. */
    int64_t signal;
};

struct checkpoint {
    struct hash hash;
    int asked, depth, value_count, storage_count;
    struct saved_frame *frames;
    struct saved_value *values;
    struct storage *storages;
};

struct saver {
    struct lowering *lowering;
    struct checkpoint *checkpoint;
    struct segment_end *end;
    int *saved_as; /* By storage id: its place in the checkpoint, plus 1. */
    int value_capacity, storage_capacity;
};

struct hash checkpoint_hash(const struct checkpoint *checkpoint)
{
    return checkpoint->hash;
}

static void hash_ints(struct checkpoint *checkpoint, const int64_t *ints, int count)
{
    hash_add(&checkpoint->hash, ints, (size_t)count * sizeof *ints);
}

static int save_storage(struct saver *saver, struct storage *storage)
{
    struct checkpoint *checkpoint = saver->checkpoint;
    if (saver->saved_as[storage->id])
        return saver->saved_as[storage->id] - 1;
    struct storage saved = {storage->source, storage->dtype, storage->count};
    if (storage->constant) {
        saved.data = storage->data;
        saved.constant = storage->constant;
        saved.packed_bits = storage->packed_bits;
        hash_add(&checkpoint->hash, &storage->constant->hash, sizeof(struct hash));
    } else if (storage->source == SOURCE_HOST) {
        size_t bytes = dtype_bytes(storage->dtype, (size_t)storage->count);
        saved.data = lower_keep(saver->lowering, storage->data, bytes, 1);
        hash_add(&checkpoint->hash, saved.data, bytes);
    } else if (storage->source != SOURCE_INDEX) {
        saved.source = SOURCE_PORT;
        saved.port = saver->end->carried_count++;
        saver->end->carried[saved.port] = storage;
    }
    hash_ints(checkpoint, (int64_t[]){saved.source, saved.dtype, saved.count}, 3);
    checkpoint->storages =
        lower_grow(saver->lowering, checkpoint->storages, checkpoint->storage_count,
                   &saver->storage_capacity, sizeof saved);
    checkpoint->storages[checkpoint->storage_count++] = saved;
    saver->saved_as[storage->id] = checkpoint->storage_count;
    return checkpoint->storage_count - 1;
}

static void save_value(struct saver *saver, enum holder holder, int depth, int index,
                       const struct value *value)
{
    struct checkpoint *checkpoint = saver->checkpoint;
    if (!value)
        return;
    struct saved_value saved = {holder, depth, index, save_storage(saver, value->view.storage),
                                *value};
    hash_ints(checkpoint,
              (int64_t[]){holder, depth, index, saved.storage, value->dtype, value->view.offset},
              6);
    if (value->container) {
        saved.is_container = true;
        saved.container =
            (struct container){value->container->is_sequence, value->container->count};
        hash_ints(checkpoint, (int64_t[]){saved.container.is_sequence, saved.container.count}, 2);
    }
    hash_ints(checkpoint, value->shape.dims, value->shape.rank);
    hash_ints(checkpoint, value->view.strides, value->shape.rank);
    checkpoint->values = lower_grow(saver->lowering, checkpoint->values, checkpoint->value_count,
                                    &saver->value_capacity, sizeof saved);
    checkpoint->values[checkpoint->value_count++] = saved;
    for (int i = 0; i < saved.container.count; i++)
        save_value(saver, HELD_AS_STACK, depth, i, value->container->stacks[i]);
}

/* Which attribute of the enclosing node holds a frame's block. */
static int which_block(const struct walk_frame *frame, int depth)
{
    if (depth == 0)
        return 0;
    const struct attribute *attributes = frame[-1].block->nodes[frame[-1].node].attributes;
    int which = 0;
    while (attributes[which].kind != ATTRIBUTE_BLOCK || attributes[which].block != frame->block)
        which++;
    return which;
}

static void save_frame(struct saver *saver, const struct walk_frame *frame, int depth)
{
    struct saved_frame saved = {frame->block, frame->node,
                                frame->resumed.carried ? frame->resumed.count : -1,
                                frame->resumed.signal};
    saver->checkpoint->frames[depth] = saved;
    hash_ints(saver->checkpoint,
              (int64_t[]){which_block(frame, depth), saved.node, saved.carried_count, saved.signal},
              4);
    for (int i = 0; i < saved.carried_count; i++)
        save_value(saver, HELD_AS_CARRIED, depth, i, frame->resumed.carried[i]);
    for (int i = 0; i < MAX_READS; i++)
        save_value(saver, HELD_AS_ANSWER, depth, i, frame->answers[i]);
}

static bool is_live(const struct walk *walk, const struct slot *slot)
{
    for (int depth = 0; depth < walk->depth; depth++)
        if (walk->frames[depth].block == slot->block)
            return slot->last_use >= walk->frames[depth].node;
    return false;
}

static void hash_goal(struct checkpoint *checkpoint, const struct walk *walk)
{
    const struct segment_start *start = walk->start;
    checkpoint->hash = start->graph->hash;
    hash_ints(checkpoint, (int64_t[]){walk->asked, walk->depth, walk->question->dtype}, 3);
    hash_ints(checkpoint, walk->question->shape.dims, walk->question->shape.rank);
    for (int i = 0; i < start->output_count; i++)
        hash_ints(checkpoint, (int64_t[]){start->outputs[i].position, start->outputs[i].keep}, 2);
}

void checkpoint_save(const struct walk *walk, struct segment_end *end)
{
    struct lowering *lowering = walk->lowering;
    const struct graph *graph = walk->start->graph;
    struct checkpoint *checkpoint = LOWER_KEEP(lowering, struct checkpoint, 1);
    struct saver saver = {lowering, checkpoint, end,
                          LOWER_NEW(lowering, int, lowering->storage_count)};
    end->checkpoint = checkpoint;
    end->carried = LOWER_NEW(lowering, struct storage *, lowering->storage_count);
    checkpoint->asked = walk->asked;
    checkpoint->depth = walk->depth;
    checkpoint->frames = LOWER_KEEP(lowering, struct saved_frame, walk->depth);
    hash_goal(checkpoint, walk);
    for (int depth = 0; depth < walk->depth; depth++)
        save_frame(&saver, &walk->frames[depth], depth);
    for (int id = 0; id < graph->slot_count; id++)
        if (is_live(walk, &graph->slots[id]))
            save_value(&saver, HELD_BY_SLOT, 0, id, walk->slots[id]);
    checkpoint->values = lower_keep(lowering, checkpoint->values, (size_t)checkpoint->value_count,
                                    sizeof *checkpoint->values);
    checkpoint->storages = lower_keep(lowering, checkpoint->storages,
                                      (size_t)checkpoint->storage_count, sizeof(struct storage));
}

static struct storage **restore_storages(struct lowering *lowering,
                                         const struct checkpoint *checkpoint)
{
    struct storage **storages = LOWER_NEW(lowering, struct storage *, checkpoint->storage_count);
    for (int i = 0; i < checkpoint->storage_count; i++) {
        const struct storage *saved = &checkpoint->storages[i];
        storages[i] = lower_storage(lowering, saved->source, saved->dtype, saved->count);
        storages[i]->port = saved->port;
        storages[i]->data = saved->data;
        storages[i]->constant = saved->constant;
        storages[i]->packed_bits = saved->packed_bits;
    }
    return storages;
}

static void restore_frames(struct walk *walk, const struct checkpoint *checkpoint)
{
    walk->restored = checkpoint->depth;
    for (int depth = 0; depth < checkpoint->depth; depth++) {
        const struct saved_frame *saved = &checkpoint->frames[depth];
        struct walk_frame *frame = &walk->frames[depth];
        *frame = (struct walk_frame){walk, saved->block, saved->node};
        if (saved->carried_count >= 0)
            frame->resumed =
                (struct resumed){LOWER_NEW(walk->lowering, struct value *, saved->carried_count),
                                 saved->carried_count, saved->signal};
    }
}

static struct value **holder_of(struct walk *walk, const struct saved_value *saved)
{
    if (saved->holder == HELD_BY_SLOT)
        return &walk->slots[saved->index];
    struct walk_frame *frame = &walk->frames[saved->depth];
    return &(saved->holder == HELD_AS_ANSWER ? frame->answers
                                             : frame->resumed.carried)[saved->index];
}

static struct value *restore_value(struct lowering *lowering, const struct saved_value *saved,
                                   struct storage **storages)
{
    if (saved->container.is_sequence) {
        struct value **stacks = LOWER_NEW(lowering, struct value *, saved->container.count);
        for (int i = 0; i < saved->container.count; i++)
            stacks[i] = restore_value(lowering, saved + 1 + i, storages);
        return v_sequence(lowering, stacks, saved->container.count);
    }
    if (saved->is_container)
        return v_nothing(lowering);
    struct value *value = LOWER_NEW(lowering, struct value, 1);
    *value = saved->value;
    value->lowering = lowering;
    value->view.storage = storages[saved->storage];
    return value;
}

void checkpoint_restore(struct walk *walk, const struct checkpoint *checkpoint,
                        const struct tensor *answer)
{
    struct lowering *lowering = walk->lowering;
    struct storage **storages = restore_storages(lowering, checkpoint);
    restore_frames(walk, checkpoint);
    for (int i = 0; i < checkpoint->value_count; i += 1 + checkpoint->values[i].container.count)
        *holder_of(walk, &checkpoint->values[i]) =
            restore_value(lowering, &checkpoint->values[i], storages);
    struct walk_frame *innermost = &walk->frames[checkpoint->depth - 1];
    if (checkpoint->asked == ASKED_SIGNAL)
        innermost->resumed.signal = v_element(v_tensor(lowering, answer), 0).i;
    else
        innermost->answers[checkpoint->asked] = v_tensor(lowering, answer);
}
