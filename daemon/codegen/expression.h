/* Writes a primitive's expressions as GLSL statements. Expression 3 is the variable t3. */
#ifndef TKD_CODEGEN_EXPRESSION_H
#define TKD_CODEGEN_EXPRESSION_H

#include "codegen/launch.h"

const char *type_name(enum dtype dtype, bool lanes);
/* GLSL's own types spread one value over all lanes. A struct of 64 bits cannot. */
const char *spreader(enum dtype dtype, bool lanes);
bool is_plain_float(enum dtype dtype);
/* One lane of an expression's value. */
struct glsl lane_of(const struct launch *launch, int number, int lane);

/* Writes an element that is passed at run time. */
void write_constant(struct launch *launch, struct glsl_text *text, enum dtype dtype,
                    union scalar value);
/* A view's address at the current coordinates: of the first lane, or with `lanes` of each. */
void write_address(struct launch *launch, const struct view *view, const struct operand *operand,
                   bool lanes);
/* Computes one expression, whose arguments are there. */
void write_step(struct launch *launch, int number);
/* Computes one or two expressions, and all that they need. */
void write_steps(struct launch *launch, int first, int second);

#endif
