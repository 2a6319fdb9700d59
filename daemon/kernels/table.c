#include "kernels/table.h"

#include "lower/build.h"

/* A row for each kernel, the more particular first. All that lowering makes suits one. */
#define EACH_KERNEL(ROW) \
    ROW(transpose)       \
    ROW(map)             \
    ROW(row)             \
    ROW(attention)       \
    ROW(window)          \
    ROW(reduce)          \
    ROW(scan_shared)     \
    ROW(scan)            \
    ROW(matvec)          \
    ROW(matmul_shared)   \
    ROW(matmul_split)    \
    ROW(matmul)

#define DECLARE(name) extern const struct kernel name##_kernel;
#define ADDRESS(name) &name##_kernel,

EACH_KERNEL(DECLARE)
static const struct kernel *const kernels[] = {EACH_KERNEL(ADDRESS)};

static bool takes(const struct kernel *kernel, const struct prim *prim,
                  const struct device_limits *limits)
{
    return kernel->kind == prim->kind && (!kernel->suits || kernel->suits(prim, limits));
}

const struct kernel *kernel_for(const struct prim *prim, const struct device_limits *limits)
{
    if (prim->kernel)
        return prim->kernel;
    for (size_t row = 0; row < COUNT_OF(kernels); row++)
        if (takes(kernels[row], prim, limits))
            return kernels[row];
    return NULL;
}

static void append_laid_out(struct lowering *lowering, struct prim *prim,
                            const struct device_limits *limits)
{
    lowering->node = prim->node;
    if (prim->long_fold) {
        lower_long_fold(prim);
        return;
    }
    const struct kernel *kernel = kernel_for(prim, limits);
    if (kernel->lay_out) {
        prim->kernel = kernel;
        struct prim **added =
            lowering->last_prim ? &lowering->last_prim->next : &lowering->first_prim;
        kernel->lay_out(lowering, prim, limits);
        for (struct prim *map = *added; map; map = map->next)
            map->packs = true;
    }
    lower_append(lowering, prim);
}

void lay_out_operands(struct lowering *lowering, const struct device_limits *limits)
{
    struct prim *prim = lowering->first_prim;
    lowering->first_prim = lowering->last_prim = NULL;
    lowering->prim_count = 0;
    while (prim) {
        struct prim *next = prim->next;
        append_laid_out(lowering, prim, limits);
        prim = next;
    }
}
