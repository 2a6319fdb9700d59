#include "kernels/matmul/coded.h"

#include "codegen/expression.h"

static void define_field(struct launch *launch, const char *name, const struct coded_field *field,
                         bool flipped)
{
    WRITE_HEAD(launch, "#define %s_ROW %s\n#define %s_BITS %d\n", name,
               uniform(launch, field->row).text, name, field->bits);
    /* Narrow integers are all taken as signed, which converts faster. */
    WRITE_HEAD(launch, "#define %s_OF(words, at) VALUE(%s(", name,
               dtype_is_float(field->dtype) ? "float_of" : "int_of");
    if (field->bits == 32)
        WRITE_HEAD(launch, "words))\n");
    else
        WRITE_HEAD(launch, "UNPACK_LANES(%s, words, (at), %d)))\n",
                   unpacker_of(flipped ? DTYPE_INT8 : field->dtype), field->bits);
}

/* Unsigned codes less half their range are signed ones with the top bit flipped, a word at once. */
static uint32_t top_bits_to_flip(const struct prim *prim)
{
    const struct coded_field *codes = &prim->coding->fields[FIELD_CODES];
    union scalar half = scalar_cast((union scalar){.i = 1 << (codes->bits - 1)}, DTYPE_INT32,
                                    format_of(prim->fold_dtype)->dtype);
    if (!dtype_is_unsigned(codes->dtype) || prim->coding->zero.i != half.i)
        return 0;
    return UINT32_MAX / ((1U << codes->bits) - 1) << (codes->bits - 1);
}

void define_coding(struct launch *launch)
{
    static const char *const names[FIELD_COUNT] = {"CODES", "SCALES", "ZEROS"};
    const struct prim *prim = launch->prim;
    const struct coding *coding = prim->coding;
    define_constant(launch, "CODED", coding != NULL);
    if (!coding)
        return;
    uint32_t flip = top_bits_to_flip(prim);
    WRITE_HEAD(launch, "#define FLIP %#xu\n", flip);
    for (int field = 0; field < FIELD_COUNT; field++)
        if (coding->fields[field].rows > 0)
            define_field(launch, names[field], &coding->fields[field],
                         flip && field == FIELD_CODES);
    define_uniform(launch, "FIRST_STEP", prim->first_step);
    define_constant(launch, "BLOCKED", coding->block > 0);
    if (coding->block > 0)
        define_divisor(launch, "BLOCK", coding->block);
    else
        WRITE_HEAD(launch, "#define OVER_BLOCK(step) 0\n");
    define_constant(launch, "CENTRED",
                    coding->fields[FIELD_ZEROS].rows > 0 || (coding->zero.i != 0 && !flip));
    WRITE_HEAD(launch, "#define ONE_ZERO ");
    write_constant(launch, &launch->codegen->head, prim->fold_dtype, coding->zero);
    WRITE_HEAD(launch, "\n");
    if (coding->rounded != DTYPE_FLOAT32)
        WRITE_HEAD(launch, "#define ROUND wrap_%s\n", dtype_name(coding->rounded));
}
