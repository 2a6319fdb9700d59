#include "kernels/table.h"

/* A row for each kernel, the more particular first. The last of each kind takes any primitive. */
#define EACH_KERNEL(ROW) \
    ROW(map)             \
    ROW(reduce)          \
    ROW(scan_shared)     \
    ROW(scan)            \
    ROW(matvec)          \
    ROW(matmul_shared)   \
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
    size_t row = 0;
    while (row < COUNT_OF(kernels) - 1 && !takes(kernels[row], prim, limits))
        row++;
    return kernels[row];
}

void lay_out_operands(struct lowering *lowering, const struct device_limits *limits)
{
    struct prim *prim = lowering->first_prim;
    lowering->first_prim = lowering->last_prim = NULL;
    lowering->prim_count = 0;
    while (prim) {
        struct prim *next = prim->next;
        const struct kernel *kernel = kernel_for(prim, limits);
        if (kernel->lay_out) {
            lowering->node = prim->node;
            kernel->lay_out(lowering, prim, limits);
            prim->kernel = kernel;
        }
        lower_append(lowering, prim);
        prim = next;
    }
}
