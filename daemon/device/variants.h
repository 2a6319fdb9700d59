/* The ways in which the kernels can do their work. Which is fastest depends on the device. */
#ifndef TKD_DEVICE_VARIANTS_H
#define TKD_DEVICE_VARIANTS_H

#include <stdint.h>

enum choice {
    CHOICE_MATMUL,
    CHOICE_CONVOLUTION,
    CHOICE_REDUCE,
    CHOICE_SCAN,
    CHOICE_LOADS,
    CHOICE_WINDOWS,
    CHOICE_THIN_MATMUL, /* These two are for products of few rows. */
    CHOICE_THIN_CONVOLUTION,
    CHOICE_COUNT,
};

/* For matmul and convolution. */
enum tiling {
    TILING_SHARED,         /* A group stages 64 × 64 results' operands in shared memory. */
    TILING_SHARED_WIDE,    /* 64 × 128. */
    TILING_REGISTERS,      /* An invocation keeps 4 × 8 or 4 × 4 results and loads for itself. */
    TILING_REGISTERS_WIDE, /* 16 × 16. */
};

/* For thin products: this, or 1 more than a tiling. */
enum {
    THIN_AS_OTHERS
};

/* For reduce and scan. */
enum folding {
    FOLDING_SHARED, /* A group reads each line together. */
    FOLDING_SERIAL, /* An invocation walks its own. */
};

enum loads {
    LOADS_STORAGE,
    LOADS_TEXTURE,
};

/* For 3 × 3 convolutions of many channels. */
enum windows {
    WINDOWS_DIRECT,
    WINDOWS_WINOGRAD,
};

/* One of the above for each choice. */
struct variants {
    uint8_t of[CHOICE_COUNT];
};

/* As clients know them. The variant after a choice's last is NULL. */
#define CHOICE_NAMES \
    "matmul", "convolution", "reduce", "scan", "loads", "windows", "thin-matmul", "thin-convolution"
extern const char *const choice_names[CHOICE_COUNT];
const char *variant_name(enum choice choice, int variant);

#endif
