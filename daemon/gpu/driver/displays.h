/* The ways to a GPU that EGL offers without a window system. */
#ifndef TKD_GPU_DRIVER_DISPLAYS_H
#define TKD_GPU_DRIVER_DISPLAYS_H

#include <epoxy/egl.h>

enum {
    MAX_DISPLAYS = 32,
    NODE_PATH_BYTES = 256,
};

struct display {
    EGLDisplay handle;
    char card[NODE_PATH_BYTES], render_node[NODE_PATH_BYTES]; /* Or "". */
};

/* Returns how many there are. None is initialised, and some may be EGL_NO_DISPLAY. */
int list_displays(struct display displays[MAX_DISPLAYS]);

#endif
