#include "device/variants.h"

#include <stddef.h>

const char *const choice_names[CHOICE_COUNT] = {CHOICE_NAMES};

const char *variant_name(enum choice choice, int variant)
{
    static const char *const thin[] = {"same",      "shared",         "shared-wide",
                                       "registers", "registers-wide", NULL};
    static const char *const foldings[] = {"shared", "serial", NULL};
    static const char *const loads[] = {"storage", "texture", NULL};
    static const char *const windows[] = {"direct", "winograd", NULL};
    static const char *const *const names[CHOICE_COUNT] = {&thin[1], &thin[1], foldings, foldings,
                                                           loads,    windows,  thin,     thin};
    return names[choice][variant];
}
