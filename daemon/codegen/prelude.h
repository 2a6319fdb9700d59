/*
 * Writes the GLSL that is particular to one primitive: its buffers, the functions that set its
 * coordinates at0, at1 ..., and a function for each root. shaders/kernel.glsl lists them.
 */
#ifndef TKD_CODEGEN_PRELUDE_H
#define TKD_CODEGEN_PRELUDE_H

#include "codegen/launch.h"

void write_prelude(struct launch *launch);

#endif
