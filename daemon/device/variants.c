#include "device/variants.h"

#include <stddef.h>

#define TILING_NAMES "shared", "shared-wide", "registers", "registers-wide"

const char *const choice_names[CHOICE_COUNT] = {CHOICE_NAMES};

const char *variant_name(enum choice choice, int variant)
{
    static const char *const names[CHOICE_COUNT][8] = {
        [CHOICE_MATMUL] = {TILING_NAMES},
        [CHOICE_CONVOLUTION] = {TILING_NAMES},
        [CHOICE_REDUCE] = {"shared", "serial"},
        [CHOICE_SCAN] = {"shared", "serial"},
        [CHOICE_LOADS] = {"storage", "texture"},
        [CHOICE_WINDOWS] = {"direct", "winograd"},
        [CHOICE_THIN_MATMUL] = {"same", TILING_NAMES},
        [CHOICE_THIN_CONVOLUTION] = {"same", TILING_NAMES},
    };
    return names[choice][variant];
}
