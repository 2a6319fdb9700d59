#include "gpu/driver/displays.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

enum {
    DRM_RENDER_NODE_FILE = 0x3377, /* Newer than libepoxy's headers. */
    FIRST_RENDER_NODE = 128,
    GBM_NODES = 4,
};

static void name_node(char path[NODE_PATH_BYTES], EGLDeviceEXT device, EGLint which)
{
    const char *found = eglQueryDeviceStringEXT(device, which);
    (void)snprintf(path, NODE_PATH_BYTES, "%s", found ? found : "");
}

static int list_devices(struct display displays[MAX_DISPLAYS])
{
    EGLDeviceEXT devices[MAX_DISPLAYS];
    EGLint count = 0;
    if (epoxy_has_egl_extension(EGL_NO_DISPLAY, "EGL_EXT_device_base") ||
        epoxy_has_egl_extension(EGL_NO_DISPLAY, "EGL_EXT_device_enumeration"))
        eglQueryDevicesEXT(MAX_DISPLAYS, devices, &count);
    for (int i = 0; i < count; i++) {
        displays[i].handle = eglGetPlatformDisplayEXT(EGL_PLATFORM_DEVICE_EXT, devices[i], NULL);
        name_node(displays[i].card, devices[i], EGL_DRM_DEVICE_FILE_EXT);
        name_node(displays[i].render_node, devices[i], DRM_RENDER_NODE_FILE);
    }
    return count;
}

/* libmali brings a libgbm of its own, which others need not have. These devices last until exit. */
static int list_gbm_devices(struct display displays[MAX_DISPLAYS])
{
    void *library = dlopen("libgbm.so.1", RTLD_NOW | RTLD_GLOBAL);
    void *(*create_device)(int fd) = library ? dlsym(library, "gbm_create_device") : NULL;
    int count = 0;
    for (int i = 0; create_device && i < GBM_NODES; i++) {
        struct display *display = &displays[count];
        *display = (struct display){0};
        (void)snprintf(display->render_node, NODE_PATH_BYTES, "/dev/dri/renderD%d",
                       FIRST_RENDER_NODE + i);
        int fd = open(display->render_node, O_RDWR | O_CLOEXEC);
        void *device = fd >= 0 ? create_device(fd) : NULL;
        if (device)
            displays[count++].handle = eglGetDisplay((EGLNativeDisplayType)device);
        else if (fd >= 0)
            close(fd);
    }
    return count;
}

int list_displays(struct display displays[MAX_DISPLAYS])
{
    if (!epoxy_has_egl())
        return 0;
    int count = list_devices(displays);
    if (count > 0)
        return count;
    /* ARM's libmali enumerates nothing. Each build of it has GBM or the default display. */
    count = list_gbm_devices(displays);
    displays[count] = (struct display){eglGetDisplay(EGL_DEFAULT_DISPLAY)};
    return count + 1;
}
