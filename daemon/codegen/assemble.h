/* Puts a shader together from what has been written, and the files that it needs. */
#ifndef TKD_CODEGEN_ASSEMBLE_H
#define TKD_CODEGEN_ASSEMBLE_H

#include "codegen/kernel.h"

/* Equal shaders of one plan are kept once. */
const struct shader *finish_shader(struct launch *launch, const struct kernel *kernel);

#endif
