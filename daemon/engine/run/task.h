/* One request's way through a graph. It belongs to the GPU thread, except where a comment says
 * otherwise. */
#ifndef TKD_ENGINE_RUN_TASK_H
#define TKD_ENGINE_RUN_TASK_H

#include "device/variants.h"
#include "engine/memory/resident.h"
#include "graph/graph.h"
#include "proto/util/reservation.h"

/* A request's input or output. With `resident`, the tensor's `data` is NULL. */
struct task_tensor {
    struct tensor tensor;
    struct resident *resident;
    bool donated; /* A resident input that may be overwritten, if nothing else holds it. */
};

struct task_request {
    struct graph *graph; /* Has passed ops_check_graph(). */
    /* In step with the graph's, and past shape_check(). Their data must outlive the task; it may
     * be shared memory that changes at any time. */
    const struct task_tensor *inputs;
    const struct wanted_output *outputs;
    int output_count;
    struct variants variants;
    /* Optional. Each output that still fits is written here, at a multiple of 64 bytes. */
    void *room;
    size_t room_bytes;
    struct reservation *reservation; /* Optional. Pays for the other outputs. */
    bool profile; /* Time each dispatch. Such a task shares a batch with no other. */
    /* Seeded random ops draw the same in tasks with one number, and unrelated values otherwise. */
    uint64_t number;
};

struct profile_row {
    char kernel[32];
    char nodes[160]; /* The nodes that the dispatch computes, cut short if need be. */
    uint64_t ns, flops, bytes;
    uint64_t groups, group_size;
};

enum task_state {
    TASK_READY, /* Waits for a batch: at first, and again whenever planning has paused. */
    TASK_DONE,
    TASK_FAILED,
};

/* A tensor that a task brings to a segment. */
struct port {
    struct task_tensor held;
    int input;     /* Which of the request's it is, or -1. */
    bool in_place; /* Its batch writes into its resident tensor. */
};

/* Only the engine looks inside. */
struct task {
    enum task_state state;
    struct hash key; /* Of its next plan. */
    struct graph *graph;
    struct variants variants;
    bool donates;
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
    uint64_t number; /* The request's. */
    uint64_t pauses; /* So far. */

    bool low_memory; /* Memory has run short, so it runs alone and in the least that it can. */
    bool profiled;
    struct profile_row *profile;
    size_t profile_count;
    struct error error; /* Its code is STATUS_OK until something fails. */
};

/* Any thread. The task copies the request's arrays, and holds its graph and resident inputs. */
struct task *task_create(const struct task_request *request, struct error *error);
/* Any thread, unless the task has been prepared or in a batch and is still TASK_READY. */
void task_destroy(struct task *task);
/* Fails a task that is in no batch, and frees what it holds on the device. */
void task_fail(struct task *task, const struct error *error);

/* The device memory that a task has carried from its last batch. */
size_t task_held_bytes(const struct task *task);
/* Takes a ready task that is in no batch back to its start, which frees that memory. */
void task_rewind(struct task *task);

/* Whether engine_prepare() is to be called again, once another thread has planned it. */
bool task_is_planning(const struct task *task);

/* These five are for whichever thread holds the task. */
enum task_state task_state(const struct task *task);
/* Ready tasks with equal keys can share a batch. The key changes when a batch ends. */
struct hash task_key(const struct task *task);
const struct error *task_error(const struct task *task);
/* In step with the request's `outputs`. They live as long as the task. */
const struct task_tensor *task_outputs(const struct task *task);
const struct profile_row *task_profile(const struct task *task, size_t *count);

/* The rest is for batches. */

struct dispatch;

/* Before its first pause: whether a narrow input is resident, and so cannot be read packed. */
bool task_has_widened_input(const struct task *task);
/* Whether a port was donated, and nothing but this task holds it. */
bool task_owns_port(const struct task *task, int port);
void ports_free(struct port *ports, int count);
/* These two end a task's part in a segment. The first takes `ports` and the answer's data. */
void task_pause(struct task *task, struct cached_plan *plan, struct port *ports,
                struct tensor answer);
void task_finish(struct task *task);
/* Leaves it at the start of its segment, under the key of a plan without shortcuts. */
void task_turn_plain(struct task *task);
/* Gives a profiled task a row for each dispatch, as far as rows and memory last. */
void task_add_profile_rows(struct task *task, const struct dispatch *dispatches);
/* Fills a REGION_ENTROPY for its next segment. A failure goes into the task's error. */
void task_entropy(struct task *task, uint32_t *words);
/* An output's memory, found at the first call: in the request's room if it fits. NULL if none. */
void *task_output_memory(struct task *task, int output, const struct tensor *like);

#endif
