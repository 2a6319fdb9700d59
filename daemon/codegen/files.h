/* The .comp and .glsl files, embedded at build time. */
#ifndef TKD_CODEGEN_FILES_H
#define TKD_CODEGEN_FILES_H

struct shader_file {
    const char *name, *text;
};

/* Ends with a NULL name. */
extern const struct shader_file shader_files[];

#endif
