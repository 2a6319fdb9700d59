/* What the files behind engine.h share. */
#ifndef TKD_ENGINE_INTERNAL_H
#define TKD_ENGINE_INTERNAL_H

#include "engine/engine.h"
#include "engine/submit/slice_size.h"
#include "gpu/gpu.h"
#include "proto/util/table.h"

enum {
    SPARE_BUFFERS = 4
};

struct engine {
    struct gpu *gpu;
    const struct device_limits *limits;
    struct engine_stats stats;
    struct buffer spares[SPARE_BUFFERS];
    size_t shortfall;    /* What was lacking when memory was last refused. */
    size_t largest_need; /* Of a spare, since the last engine_trim(). */
    size_t given_bytes;  /* Since the driver was last made to let go. */
    struct bin *bin;     /* Where other threads leave resident tensors. */
    struct weight *weights;
    uint64_t weight_changes; /* How often a plan has taken or let go of one. */
    struct cached_plan *plans;
    size_t plan_bytes, plan_limit; /* On the host. */
    struct plan_group *groups;     /* The stalest first. */
    struct pace pace;
};

/* Whether all the work on the tally ran. Nothing that it wrote may be used before. */
bool engine_confirm(struct engine *engine, struct tally *tally, struct error *error);

/* ---- memory.c: every buffer counts against the limit, and caches give way to it ---- */

/* Drops idle weights until buffers of this size in all can be had. */
bool memory_make_room(struct engine *engine, size_t bytes, struct error *error);
bool memory_take(struct engine *engine, size_t bytes, struct buffer *buffer, struct error *error);
void memory_give(struct engine *engine, struct buffer *buffer);
/* Has the driver free what has been given back. */
void memory_settle(struct engine *engine);
/* buffer_map(), for which a driver may need memory too. */
uint32_t *memory_map(struct engine *engine, struct location at, size_t bytes, bool overwrite,
                     struct error *error);
/* If the error is a lack of memory, frees all that is idle and returns true. */
bool memory_reclaim_all(struct engine *engine, const struct error *error);
/* Fresh memory costs more than most ops, so the largest buffers that are given back are kept. */
bool spare_take(struct engine *engine, size_t least, size_t most, struct buffer *buffer);
void spare_give(struct engine *engine, struct buffer *buffer);
/* A spare or a new buffer of at least `bytes`, or if `lean` of just that. */
bool scratch_take(struct engine *engine, size_t bytes, bool lean, struct buffer *buffer,
                  struct error *error);
/* These return whether there were any. */
bool spares_drop_above(struct engine *engine, size_t bytes);
bool spares_drop(struct engine *engine);
size_t memory_free_for_scratch(const struct engine *engine);

/* ---- resident.c ---- */

struct resident {
    atomic_int references;
    struct tensor tensor;
    struct buffer buffer;
    struct bin *bin;
    struct resident *next;
};

/* The bytes that resident_create() takes. */
size_t resident_size(const struct engine *engine, const struct tensor *like);
struct resident *resident_create(struct engine *engine, const struct tensor *like,
                                 struct error *error);
struct bin *bin_create(void);
/* Frees the resident tensors that have been released. */
void bin_empty(struct engine *engine);
/* Tensors that are released later are then just forgotten. */
void bin_close(struct engine *engine);

/* ---- cache.c: plans, with a quota for each model and one for all single ops ---- */

/* A weight under way, while it has a buffer. */
struct making {
    int region;
    struct buffer buffer;
    const struct dispatch *dispatch;
    int64_t done; /* Groups of that dispatch, or elements of an upload. */
    struct tally tally;
};

struct cached_plan {
    struct hash key;
    int references; /* The cache's, and those of tasks and batches. */
    int batches;    /* Under way. Without any, its weights may be dropped. */
    struct plan *plan;
    size_t weight_bytes; /* That its run binds. */

    struct weight **weights; /* By region. */
    int next_weight;         /* The regions before this one have theirs. */
    int *borrowed;           /* Regions whose weights are held only to compute another. */
    int borrowed_count;
    struct making making;

    struct plan_group *group;
    UT_hash_handle hh;
    struct cached_plan *prev, *next;
};

/* Finds or builds the task's next plan, and returns a reference to it. */
struct cached_plan *cache_get(struct engine *engine, struct task *task,
                              const struct segment_start *start);
void cache_release(struct engine *engine, struct cached_plan *cached);
/* Drops the stalest plan that is not in use, or else the weights of one that no batch runs. */
bool cache_evict(struct engine *engine);
void cache_clear(struct engine *engine);

/* ---- weights.c: constants on the device, shared by content ---- */

struct weight {
    struct hash hash;
    int references;
    struct buffer buffer;
    bool counted; /* For engine_graph_bytes(). */
    UT_hash_handle hh;
};

/* Takes those that are on the device already, and returns whether that was all. */
bool weights_ready(struct engine *engine, struct cached_plan *cached);
/* Uploads or computes a slice of one, or compiles a program for that. */
bool weights_step(struct engine *engine, struct cached_plan *cached, struct error *error);
void weights_release(struct engine *engine, struct cached_plan *cached);

/* ---- task.c ---- */

/* A tensor that a task brings to a segment. */
struct port {
    struct task_tensor held;
    int input; /* Which of the request's it is, or -1. */
};

struct task {
    enum task_state state;
    struct hash key; /* Of its next plan. */
    struct graph *graph;
    struct variants variants;
    bool plain; /* It has met numbers that shortcuts get wrong. */
    struct wanted_output *wanted;
    struct task_tensor *outputs;
    int output_count;
    char *room;
    size_t room_bytes, room_used;
    struct reservation *reservation;

    struct port *ports;
    int port_count;
    struct port *first_ports;      /* Once it has paused. */
    struct cached_plan *paused_by; /* Whose checkpoint it stands at, */
    struct tensor answer;          /* and the value that planning waits for. */
    struct cached_plan *prepared;
    struct engine *engine; /* Once it has met one. */
    uint64_t number;       /* The request's. */
    uint64_t pauses;       /* So far. */

    bool lean; /* Memory has run short, so it runs alone and in the least that it can. */
    bool profiled;
    struct profile_row *profile;
    size_t profile_count;
    struct error error; /* Its code is STATUS_OK until something fails. */
};

void ports_free(struct port *ports, int count);
/* These two end a task's part in a segment. The first takes `ports` and the answer's data. */
void task_pause(struct task *task, struct cached_plan *plan, struct port *ports,
                struct tensor answer);
void task_finish(struct task *task);
/* Leaves it at the start of its segment, under the key of a plan without shortcuts. */
void task_turn_plain(struct task *task);
/* Fills a REGION_ENTROPY for its next segment. A failure goes into the task's error. */
void task_entropy(struct task *task, uint32_t *words);
/* An output's memory, found at the first call: in the request's room if it fits. NULL if none. */
void *task_output_memory(struct task *task, int output, const struct tensor *like);

/* ---- batch.c, transfer.c and in_place.c ---- */

struct batch {
    struct engine *engine;
    struct cached_plan *cached;
    const struct plan *plan;
    struct buffer scratch;
    struct buffer *wrapped; /* By region, those that lie in the request's own memory; or NULL. */
    struct tally tally;
    size_t profile_start; /* The rows that its task had before it. */
    bool uploaded, over, restarted, put_off;
    size_t shortfall;
    struct error shortage; /* That goes with it. */

    const struct dispatch *dispatch; /* What runs next, */
    int64_t request, group;          /* and from where. */
    size_t count;
    struct task *tasks[];
};

/* How many of the groups from `first` on make about `work`. */
int64_t groups_in_piece(const struct dispatch *dispatch, int64_t first, int64_t work);
/* Where the first request's copy of a region is. */
struct location batch_locate(const struct batch *batch, int id);
/* Whether kernels can use `data` itself as the region. */
bool can_wrap(const struct engine *engine, const struct region *region, enum dtype dtype,
              const void *data);
/* Puts what regions it can in the request's own memory, and lets go of that memory. */
void batch_wrap(struct batch *batch);
void batch_unwrap(struct batch *batch);
/* Clears the outputs that kernels wrote in place. */
void batch_wipe(struct batch *batch);
/* These two fail for the whole batch. What concerns one task goes into its own error. */
bool batch_upload(struct batch *batch, struct error *error);
/* On success, each task is then done, failed, or ready under a new key. */
bool batch_download(struct batch *batch, struct error *error);

#endif
