/* One dispatch while it is made: the variant of its kernel, its uniforms, and its GLSL prelude. */
#ifndef TKD_PLAN_KERNEL_H
#define TKD_PLAN_KERNEL_H

#include "plan/planner.h"

enum {
    LANES = 4,
    STRIP = 4,
    NO_DIM = -1,
    NO_BINDING = -1,
    /* Elements past a view's last that a kernel may read: the rest of a matmul's panel. */
    OVERREAD = WIDEST_PANEL,
};

/* How a kernel gets at a view. */
struct operand {
    int binding;
    bool quads;     /* Four lanes in one aligned access, */
    bool backward;  /* which holds the last lane first. */
    int64_t offset; /* From the binding's start. */
    int64_t request_stride;
};

struct kernel {
    struct planner *planner;
    const struct prim *prim;
    const char *name; /* Of its file in shaders/, less ".comp". */
    int group_size;
    bool deals_items;  /* As in struct dispatch. */
    int turns;         /* Items that one invocation takes. */
    int64_t items;     /* For one request. */
    int64_t item_work; /* As in struct dispatch. */

    int lane_dim;           /* Along which each step takes four elements, or NO_DIM. */
    bool varies[MAX_EXPRS]; /* From lane to lane. */
    int strip_dim;          /* Along which an invocation gives STRIP results, or NO_DIM. */
    struct operand operands[MAX_EXPRS], out;

    int binding_count, uniform_count;
    struct binding bindings[MAX_BINDINGS];
    int32_t uniforms[MAX_UNIFORMS];
};

/* How many positions along a dimension one invocation takes at a time. */
static inline int step_along(const struct kernel *kernel, int dim)
{
    if (dim == kernel->strip_dim)
        return STRIP;
    return dim == kernel->lane_dim ? LANES : 1;
}

/* Whether finish() gives four results, as it does unless the lanes are folded into one. */
static inline bool results_have_lanes(const struct kernel *kernel)
{
    const struct prim *prim = kernel->prim;
    return kernel->lane_dim != NO_DIM &&
           (prim->kind != PRIM_REDUCE || prim->dims[kernel->lane_dim].role != ROLE_SERIAL);
}

/* variant.c: chooses the kernel, its lanes and its tile, and defines what its file asks for. */
void choose_variant(struct kernel *kernel);

/* prelude.c: declares the bindings and writes the functions that a kernel's file calls. */
void write_prelude(struct kernel *kernel);

/* shader.c */
void write_text(struct kernel *kernel, struct text *text, const char *format, ...)
    PRINTF_LIKE(3, 4);
#define WRITE_HEAD(kernel, ...) write_text(kernel, &(kernel)->planner->head, __VA_ARGS__)
#define WRITE(kernel, ...) write_text(kernel, &(kernel)->planner->body, __VA_ARGS__)

/* A short piece of GLSL. */
struct glsl {
    char text[24];
};

/* Passes a number at run time, so that it is no part of the program. Gives an int. */
struct glsl uniform(struct kernel *kernel, int64_t value);
/* Joins what has been written with the files that it needs. Equal shaders are kept once. */
const struct shader *finish_shader(struct kernel *kernel);

#endif
