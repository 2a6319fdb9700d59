/* One dispatch while it is made: how its work is shared out, its uniforms, and its GLSL. */
#ifndef TKD_CODEGEN_LAUNCH_H
#define TKD_CODEGEN_LAUNCH_H

#include "codegen/shader.h"
#include "ir/lowering.h"

enum {
    LANES = 4, /* Of a vec4. */
    NO_BINDING = -1,
    WIDEST_PANEL = 128,
    /* Elements past a view's last that a kernel may read: the rest of a matmul's panel. */
    OVERREAD = WIDEST_PANEL,
};

struct glsl_text {
    char *bytes;
    int length, capacity;
};

/* What the launches of one plan share. */
struct codegen {
    struct lowering *lowering;
    struct glsl_text head, body; /* Before and after the files of operations. */
    struct known_shader *shaders;
};

/* How a kernel gets at a view. */
struct operand {
    int binding;
    bool vec4;      /* Four lanes in one aligned access, */
    bool backward;  /* which holds the last lane first. */
    int64_t offset; /* From the binding's start. */
    int64_t request_stride;
};

struct launch {
    struct codegen *codegen;
    const struct device_limits *limits;
    const struct prim *prim;

    /* A kernel's launch() sets the first three, and such others as it uses. To give a whole group
     * one piece of work, count each piece as `group_size` items. */
    int64_t items;     /* For one request. An item is what one invocation does at a time. */
    int64_t item_work; /* Roughly the additions that one is worth. */
    int group_size;
    int coarsening;     /* Items that one invocation takes. */
    bool deals_items;   /* Invocations can take them first come, first served. */
    int lane_dim;       /* Along which each step takes four elements, or NO_DIM. */
    int cross_dim;      /* The same for a map's TERM, if it has one. */
    int tile[MAX_DIMS]; /* If not 0, the step of locate_outer() along a dimension. */
    int strip_dim;      /* Along which an invocation gives `strip` results, or NO_DIM. */
    int strip;
    int parts[2], part_count; /* Expressions within TERM, to be had as part0() and part1(). */

    /* For a row: after which pass an expression is known for all of it; 0 if it is not. */
    uint8_t known_after[MAX_EXPRS], passes_done;
    bool varies[MAX_EXPRS]; /* From lane to lane. */
    struct operand operands[MAX_EXPRS], out, peaks;
    int binding_count, uniform_count;
    struct binding bindings[MAX_BINDINGS];
    int32_t uniforms[MAX_UNIFORMS];
};

/* How many positions along a dimension one invocation takes at a time. */
int step_along(const struct launch *launch, int dim);
/* The items that the outer dimensions make. */
int64_t outer_items(const struct launch *launch);
/* Whether finish() gives four results, as it does unless the lanes are folded into one. */
bool results_have_lanes(const struct launch *launch);

/* Only fixed words and the planner's own numbers ever enter a shader's text. */
void write_text(struct launch *launch, struct glsl_text *text, const char *format, ...)
    PRINTF_LIKE(3, 4);
#define WRITE_HEAD(launch, ...) write_text(launch, &(launch)->codegen->head, __VA_ARGS__)
#define WRITE(launch, ...) write_text(launch, &(launch)->codegen->body, __VA_ARGS__)

/* A short piece of GLSL. */
struct glsl {
    char text[24];
};

/* Passes a number at run time, so that it is no part of the program. Gives an int. */
struct glsl uniform(struct launch *launch, int64_t value);
/* These two give a kernel's file a number by name. Each value of a constant is another program. */
void define_uniform(struct launch *launch, const char *name, int64_t value);
void define_constant(struct launch *launch, const char *name, int value);
/* define_uniform(), and OVER_NAME(n), which divides an n >= 0 by it. */
void define_divisor(struct launch *launch, const char *name, int64_t value);
/* Writes a division of `dividend` as a multiplication, which GPUs do far faster. */
void write_quotient(struct launch *launch, struct glsl_text *text, const char *dividend,
                    int64_t divisor);

#endif
