#include "device/variants.h"

#include <stddef.h>

const char *const choice_names[CHOICE_COUNT] = {CHOICE_NAMES};

const char *variant_name(enum choice choice, int variant)
{
    static const char *const tilings[] = {"shared", "shared-wide", "registers", "registers-wide",
                                          NULL};
    static const char *const foldings[] = {"shared", "serial", NULL};
    static const char *const loads[] = {"storage", "texture", NULL};
    static const char *const windows[] = {"direct", "winograd", NULL};
    static const char *const *const names[CHOICE_COUNT] = {tilings,  tilings, foldings,
                                                           foldings, loads,   windows};
    return names[choice][variant];
}
