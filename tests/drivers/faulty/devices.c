/*
 * Other machines' EGL, with Mesa's software device behind it.
 *
 * DRIVER_FAULT=devices offers those in DRIVER_DEVICES, a line for each: "MIB NODE RENDERER", where
 * MIB is its dedicated memory. DRIVER_FAULT=libmali offers the first of them as ARM's driver does:
 * with no extensions, so only as the default display, and only to a context that has a config.
 */
#include <stdio.h>

#include "drivers/faulty/faulty.h"
#include "proto/util/macros.h"

/* Its address serves as its EGLDeviceEXT and its EGLDisplay. */
static struct device {
    long mib;
    char node[256], renderer[128];
} devices[8], *current;
static int device_count;

static EGLDisplay behind(void)
{
    EGLDeviceEXT real[32];
    EGLint count = 0;
    REAL(eglQueryDevicesEXT)(COUNT_OF(real), real, &count);
    return REAL(eglGetPlatformDisplayEXT)(EGL_PLATFORM_DEVICE_EXT, real[count - 1], NULL);
}

static EGLBoolean list(EGLint most, EGLDeviceEXT *found, EGLint *count)
{
    for (*count = 0; *count < MIN(most, device_count); ++*count)
        found[*count] = &devices[*count];
    return EGL_TRUE;
}

static const char *node_of(EGLDeviceEXT device, EGLint which)
{
    return which == EGL_DRM_DEVICE_FILE_EXT ? NULL : ((struct device *)device)->node;
}

static EGLDisplay display_of(EGLenum platform, void *device, const EGLint *attributes)
{
    (void)platform, (void)attributes;
    return device;
}

static EGLDisplay default_display(EGLNativeDisplayType native)
{
    return native == EGL_DEFAULT_DISPLAY ? devices : EGL_NO_DISPLAY;
}

static const char *query_string(EGLDisplay display, EGLint which)
{
    if (which == EGL_EXTENSIONS && fault_is("libmali"))
        return "";
    return REAL(eglQueryString)(display ? behind() : NULL, which);
}

static EGLBoolean initialize(EGLDisplay display, EGLint *major, EGLint *minor)
{
    (void)display;
    return REAL(eglInitialize)(behind(), major, minor);
}

static EGLBoolean terminate(EGLDisplay display)
{
    (void)display;
    return EGL_TRUE;
}

static EGLBoolean choose_config(EGLDisplay display, const EGLint *wanted, EGLConfig *configs,
                                EGLint most, EGLint *count)
{
    (void)display;
    return REAL(eglChooseConfig)(behind(), wanted, configs, most, count);
}

static EGLContext create(EGLDisplay display, EGLConfig config, EGLContext shared,
                         const EGLint *attributes)
{
    (void)display;
    if (!config && fault_is("libmali"))
        return EGL_NO_CONTEXT;
    return REAL(eglCreateContext)(behind(), config, shared, attributes);
}

static EGLBoolean destroy(EGLDisplay display, EGLContext context)
{
    (void)display;
    return REAL(eglDestroyContext)(behind(), context);
}

static EGLBoolean make_current(EGLDisplay display, EGLSurface draw, EGLSurface read,
                               EGLContext context)
{
    current = display;
    return REAL(eglMakeCurrent)(behind(), draw, read, context);
}

static const GLubyte *get_string(GLenum which)
{
    return which == GL_RENDERER ? (const GLubyte *)current->renderer : REAL(glGetString)(which);
}

static void get_integer(GLenum which, GLint *value)
{
    if (which == GL_GPU_MEMORY_INFO_DEDICATED_VIDMEM_NVX)
        *value = (GLint)current->mib * 1024;
    else
        REAL(glGetIntegerv)(which, value);
}

static void read_devices(const char *text)
{
    for (; text && device_count < (int)COUNT_OF(devices); text = strchr(text, '\n')) {
        struct device *device = &devices[device_count++];
        char *rest;
        device->mib = strtol(text, &rest, 10);
        if (sscanf(text = rest, "%255s %127[^\n]", device->node, device->renderer) != 2)
            abort();
    }
}

__attribute__((constructor)) static void plant(void)
{
    if (!fault_is("devices") && !fault_is("libmali"))
        return;
    read_devices(getenv("DRIVER_DEVICES"));
    epoxy_eglQueryDevicesEXT = list;
    epoxy_eglQueryDeviceStringEXT = node_of;
    epoxy_eglGetPlatformDisplayEXT = display_of;
    epoxy_eglGetDisplay = default_display;
    epoxy_eglQueryString = query_string;
    epoxy_eglInitialize = initialize;
    epoxy_eglTerminate = terminate;
    epoxy_eglChooseConfig = choose_config;
    epoxy_eglCreateContext = create;
    epoxy_eglDestroyContext = destroy;
    epoxy_eglMakeCurrent = make_current;
    epoxy_glGetString = get_string;
    epoxy_glGetIntegerv = get_integer;
}
