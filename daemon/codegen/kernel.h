/* A kernel: one way to compute one kind of primitive. kernels/table.c lists them. */
#ifndef TKD_CODEGEN_KERNEL_H
#define TKD_CODEGEN_KERNEL_H

#include "codegen/launch.h"

/*
 * What these decide may rest on one request's shapes alone, so that a result is the same to the
 * bit in any batch.
 */
struct kernel {
    const char *name; /* NAME.comp is its shader. */
    enum prim_kind kind;
    /* Whether it should take this primitive on this device. NULL if it takes any. */
    bool (*suits)(const struct prim *prim, const struct device_limits *limits);
    /* Shares out the work, and defines what the shader asks for. */
    void (*launch)(struct launch *launch);
    const char *library; /* Optional. LIBRARY.glsl goes before its shader. */

    /*
     * Optional, both or neither. A kernel with these is chosen before fusion, and the first adds
     * primitives that put the operands in the layout it wants.
     */
    void (*lay_out)(struct lowering *lowering, struct prim *prim,
                    const struct device_limits *limits);
    /* How many times its shader repeats the code of RESULT. */
    int (*epilogue_copies)(const struct prim *prim, const struct device_limits *limits);
};

#endif
