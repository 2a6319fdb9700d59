#include "codegen/launch.h"

#include <stdio.h>
#include <string.h>

#include "proto/util/size.h"

int step_along(const struct launch *launch, int dim)
{
    if (launch->tile[dim])
        return launch->tile[dim];
    if (dim == launch->strip_dim)
        return launch->strip;
    return dim == launch->lane_dim ? LANES : 1;
}

int64_t outer_items(const struct launch *launch)
{
    const struct prim *prim = launch->prim;
    int64_t count = 1;
    for (int dim = 0; dim <= prim_last_dim(prim, ROLE_OUTER); dim++)
        count *= divide_up(prim->dims[dim].extent, step_along(launch, dim));
    return count;
}

bool results_have_lanes(const struct launch *launch)
{
    const struct prim *prim = launch->prim;
    return launch->lane_dim != NO_DIM &&
           (prim->kind != PRIM_REDUCE || prim->dims[launch->lane_dim].role != ROLE_SERIAL);
}

void write_text(struct launch *launch, struct glsl_text *text, const char *format, ...)
{
    enum {
        LONGEST = 256
    };
    if (text->capacity - text->length < LONGEST) {
        text->capacity = 2 * text->capacity + 16 * LONGEST;
        char *larger = lower_alloc(launch->codegen->lowering, (size_t)text->capacity, 1);
        text->bytes = text->length ? memcpy(larger, text->bytes, (size_t)text->length) : larger;
    }
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(text->bytes + text->length, LONGEST, format, arguments);
    va_end(arguments);
    text->length += MIN(length, LONGEST - 1);
}

struct glsl uniform(struct launch *launch, int64_t value)
{
    if (launch->uniform_count == MAX_UNIFORMS)
        lower_fail(launch->codegen->lowering, STATUS_INTERNAL, "a kernel has too many uniforms");
    int index = launch->uniform_count++;
    launch->uniforms[index] = (int32_t)value;
    struct glsl name;
    (void)snprintf(name.text, sizeof name.text, "u[%d].%c", index / 4, "xyzw"[index % 4]);
    return name;
}

void define_uniform(struct launch *launch, const char *name, int64_t value)
{
    WRITE_HEAD(launch, "#define %s %s\n", name, uniform(launch, value).text);
}

void define_constant(struct launch *launch, const char *name, int value)
{
    WRITE_HEAD(launch, "#define %s %d\n", name, value);
}

void write_quotient(struct launch *launch, struct glsl_text *text, const char *dividend,
                    int64_t divisor)
{
    int shift = divisor > 1 ? 64 - __builtin_clzll((uint64_t)divisor - 1) : 0;
    uint64_t magic = (((UINT64_C(1) << shift) - (uint64_t)divisor) << 32) / (uint64_t)divisor + 1;
    write_text(launch, text, "divide(%s, %s, ", dividend, uniform(launch, (int64_t)magic).text);
    write_text(launch, text, "%s)", uniform(launch, shift).text);
}

void define_divisor(struct launch *launch, const char *name, int64_t value)
{
    define_uniform(launch, name, value);
    WRITE_HEAD(launch, "#define OVER_%s(n) ", name);
    write_quotient(launch, &launch->codegen->head, "n", value);
    WRITE_HEAD(launch, "\n");
}
