#include "kernels/matmul/coded.h"

#include "codegen/expression.h"

static void define_field(struct launch *launch, const char *name, const struct coded_field *field)
{
    WRITE_HEAD(launch, "#define %s_ROW %s\n#define %s_BITS %d\n", name,
               uniform(launch, field->row).text, name, field->bits);
    /* Narrow integers are all taken as signed, which converts faster. */
    WRITE_HEAD(launch, "#define %s_OF(words, at) VALUE(%s(", name,
               dtype_is_float(field->dtype) ? "float_of" : "int_of");
    if (field->bits == 32)
        WRITE_HEAD(launch, "words))\n");
    else
        WRITE_HEAD(launch, "UNPACK_LANES(%s, words, (at), %d)))\n", unpacker_of(field->dtype),
                   field->bits);
}

void define_coding(struct launch *launch)
{
    static const char *const names[FIELD_COUNT] = {"CODES", "SCALES", "ZEROS"};
    const struct prim *prim = launch->prim;
    const struct coding *coding = prim->coding;
    define_constant(launch, "CODED", coding != NULL);
    if (!coding)
        return;
    for (int field = 0; field < FIELD_COUNT; field++)
        if (coding->fields[field].rows > 0)
            define_field(launch, names[field], &coding->fields[field]);
    define_uniform(launch, "FIRST_STEP", prim->first_step);
    define_constant(launch, "BLOCKED", coding->block > 0);
    if (coding->block > 0)
        define_divisor(launch, "BLOCK", coding->block);
    else
        WRITE_HEAD(launch, "#define OVER_BLOCK(step) 0\n");
    define_constant(launch, "CENTRED", coding->fields[FIELD_ZEROS].rows > 0 || coding->zero.i != 0);
    WRITE_HEAD(launch, "#define ONE_ZERO ");
    write_constant(launch, &launch->codegen->head, prim->fold_dtype, coding->zero);
    WRITE_HEAD(launch, "\n");
    if (coding->rounded != DTYPE_FLOAT32)
        WRITE_HEAD(launch, "#define ROUND wrap_%s\n", dtype_name(coding->rounded));
}
