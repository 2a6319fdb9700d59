#include "device/family.h"

#include <regex.h>
#include <stdio.h>
#include <strings.h>

#include "proto/util/macros.h"
#include "proto/util/size.h"

/* With memory that a group really shares, staging operands there pays. */
#define SHARED_VARIANTS                                                  \
    {                                                                    \
        {                                                                \
            TILING_SHARED, TILING_SHARED, FOLDING_SHARED, FOLDING_SHARED \
        }                                                                \
    }
/* Mali and VideoCore keep shared memory in the same cache as any other. */
#define CACHED_VARIANTS                                                        \
    {                                                                          \
        {                                                                      \
            TILING_REGISTERS, TILING_REGISTERS, FOLDING_SERIAL, FOLDING_SERIAL \
        }                                                                      \
    }
/* llvmpipe has no coalescing or shared memory to gain from, and reads a texture buffer several
 * times faster than a storage buffer. */
#define HOST_VARIANTS                                                                     \
    {                                                                                     \
        {                                                                                 \
            TILING_REGISTERS_WIDE, TILING_REGISTERS_WIDE, FOLDING_SERIAL, FOLDING_SERIAL, \
                LOADS_TEXTURE, WINDOWS_WINOGRAD                                           \
        }                                                                                 \
    }

/* Addresses of 32 bits, less room for the driver's own buffers. */
#define SMALL_ADDRESS_SPACE (3584 * MIB)

// clang-format off
/* A buffer that stays mapped stays in the host's memory too, where a card's driver would otherwise
 * move it to and fro. Small GPUs have slower memory, and can cache only a mapping that ends. */
#define CARD_STAGING {STAGING_PERSISTENT, 2 * MIB}
#define SMALL_STAGING {STAGING_MAPPED, 512 * KIB}

/* The faster GPUs come first. A layer such as zink puts the name of the device below it in its
 * own, so over a GPU it joins that GPU's family; but it has none of llvmpipe's habits. */
static const struct family families[] = {
    /* name       pattern                          groups   bind regs busy  reset  memory */
    {"llvmpipe",  "^llvmpipe",                     256, 32, 16,  999, 256,  0,     0, 8,
     HOST_VARIANTS, {STAGING_NONE, 4 * MIB}},
    {"amd",       "\\b(AMD|Radeon|RADV)\\b",       256, 64, 16,  256, 8192, 2000,  0, 0,
     SHARED_VARIANTS, CARD_STAGING},
    {"intel",     "\\bIntel\\b",                   256, 64, 16,  128, 8192, 640,   0, 0,
     SHARED_VARIANTS, CARD_STAGING},
    {"nvidia",    "NVIDIA|nouveau|^NV[0-9A-F]+,",  256, 64, 16,  255, 8192, 10000, 0, 0,
     SHARED_VARIANTS, CARD_STAGING},
    {"mali",      "\\b(Mali|Immortalis)\\b",       128, 64, 8,   64,  2048, 500,   SMALL_ADDRESS_SPACE,
     0, CACHED_VARIANTS, SMALL_STAGING},
    {"videocore", "\\b(V3D|VideoCore)\\b",         128, 64, 8,   56,  512,  500,   SMALL_ADDRESS_SPACE,
     0, CACHED_VARIANTS, SMALL_STAGING},
    {"generic",   "^",                             128, 64, 8,   128, 4096, 500,   0, 0,
     SHARED_VARIANTS, {STAGING_MAPPED, MIB}},
};
// clang-format on

static bool matches(const char *text, const char *pattern)
{
    regex_t regex;
    if (regcomp(&regex, pattern, REG_EXTENDED | REG_ICASE | REG_NOSUB) != 0)
        return false;
    bool found = regexec(&regex, text, 0, NULL, 0) == 0;
    regfree(&regex);
    return found;
}

const struct family *family_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(families); i++)
        if (strcasecmp(families[i].name, name) == 0)
            return &families[i];
    return NULL;
}

const struct family *family_of(const char *renderer, const char *vendor)
{
    char text[512];
    (void)snprintf(text, sizeof text, "%s, %s", renderer, vendor);
    const struct family *family = families;
    while (family < families + COUNT_OF(families) - 1 && !matches(text, family->pattern))
        family++;
    return family;
}

bool family_precedes(const struct family *one, const struct family *other)
{
    return one < other;
}

bool renderer_is_software(const char *renderer)
{
    return matches(renderer, "llvmpipe|softpipe|SwiftShader|Basic Render Driver");
}

/* An integrated GPU reports what the firmware has set aside, or RAM itself. AMD's go by chip, or
 * by a name that ends in "Graphics". */
bool renderer_may_be_card(const char *renderer, const struct family *family)
{
    return matches(family->name, "amd|intel|nvidia") && !renderer_is_software(renderer) &&
           !matches(renderer, "HD Graphics|Iris|Tegra|Radeon[^(]*Graphics|"
                              "palm|sumo|aruba|kaveri|kabini|mullins|"
                              "carrizo|stoney|raven|renoir|vangogh|yellow_carp|rembrandt|raphael|"
                              "phoenix|strix|krackan|gfx1036|gfx1103|gfx115");
}

struct device_limits family_limits(const struct family *family, struct device_limits offered)
{
    struct device_limits limits = offered;
    limits.group_size = MIN(family->group_size, offered.group_size);
    limits.fold_group_size = family->fold_group_size;
    limits.bindings = MIN(family->bindings, offered.bindings);
    limits.registers = family->registers;
    limits.dispatch_work = family->lanes ? 1 << 18 : 1 << 22;
    limits.invocations = family->invocations;
    limits.variants = family->variants;
    limits.texture_buffers &= family->variants.of[CHOICE_LOADS] == LOADS_TEXTURE;
    if (!limits.texture_buffers)
        limits.variants.of[CHOICE_LOADS] = LOADS_STORAGE;
    if (family->lanes) {
        limits.lanes = MAX(family->lanes, offered.lanes);
        return limits;
    }
    /* So that a GPU's family runs on llvmpipe the very shaders that it would on that GPU. */
    limits.host_memory = limits.whole_groups = limits.exact_division = false;
    limits.cores = limits.lanes = 0;
    return limits;
}

struct device_limits family_usual_limits(const struct family *family)
{
    struct device_limits offered = {.texture_buffers = true,
                                    .cores = 2,
                                    .whole_groups = true,
                                    .exact_division = true,
                                    .bindings = 16,
                                    .group_size = 1024,
                                    .binding_bytes = 128 * MIB,
                                    .alignment = 64};
    return family_limits(family, offered);
}
