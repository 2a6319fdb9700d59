#include "gpu/driver/context.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "device/family.h"
#include "gpu/driver/cache_index.h"
#include "gpu/driver/displays.h"
#include "proto/util/macros.h"
#include "proto/util/size.h"

struct candidate {
    struct context context;
    char renderer[128];
    const struct family *family;
};

/* Any will do, since nothing is drawn; but some drivers insist on one. */
static EGLConfig any_config(EGLDisplay display, bool es)
{
    EGLConfig config = EGL_NO_CONFIG_KHR;
    EGLint count, wanted[] = {EGL_RENDERABLE_TYPE, es ? EGL_OPENGL_ES3_BIT : EGL_OPENGL_BIT,
                              EGL_SURFACE_TYPE, 0, EGL_NONE};
    if (!epoxy_has_egl_extension(display, "EGL_KHR_no_config_context"))
        eglChooseConfig(display, wanted, &config, 1, &count);
    return config;
}

static bool create_context(struct context *context, EGLenum api, bool robust)
{
    bool es = api == EGL_OPENGL_ES_API;
    EGLint attributes[] = {EGL_CONTEXT_MAJOR_VERSION,
                           es ? 3 : 4,
                           EGL_CONTEXT_MINOR_VERSION,
                           es ? 1 : 3,
                           robust ? EGL_CONTEXT_OPENGL_RESET_NOTIFICATION_STRATEGY : EGL_NONE,
                           EGL_LOSE_CONTEXT_ON_RESET,
                           EGL_NONE};
    if (!eglBindAPI(api))
        return false;
    context->robust = robust;
    context->handle = eglCreateContext(context->display, any_config(context->display, es),
                                       EGL_NO_CONTEXT, attributes);
    return context->handle != EGL_NO_CONTEXT;
}

static bool make_current(const struct context *context)
{
    return eglMakeCurrent(context->display, EGL_NO_SURFACE, EGL_NO_SURFACE, context->handle);
}

void context_close(struct context *context)
{
    eglMakeCurrent(context->display, EGL_NO_SURFACE, EGL_NO_SURFACE, EGL_NO_CONTEXT);
    if (context->handle != EGL_NO_CONTEXT)
        eglDestroyContext(context->display, context->handle);
    eglReleaseThread();
    cache_indexes_save(context->cache_indexes);
    cache_indexes_free(context->cache_indexes);
}

/* Also unloads the driver. The chosen one stays, as Mesa leaks when it is unloaded. */
static void pass_over(struct context *context)
{
    context_close(context);
    eglTerminate(context->display);
}

/* Some drivers have no robust contexts, and others end the process on a reset without one. */
static bool open_on(EGLDisplay display, struct candidate *candidate)
{
    if (display == EGL_NO_DISPLAY || !eglInitialize(display, NULL, NULL))
        return false;
    struct context *context = &candidate->context;
    *context = (struct context){display};
    cache_indexes_detach(&context->cache_indexes);
    if (!(create_context(context, EGL_OPENGL_ES_API, true) ||
          create_context(context, EGL_OPENGL_ES_API, false) ||
          create_context(context, EGL_OPENGL_API, true) ||
          create_context(context, EGL_OPENGL_API, false)) ||
        !make_current(context)) {
        pass_over(context);
        return false;
    }
    cache_indexes_detach(&context->cache_indexes); /* llvmpipe opens its cache only now. */
    (void)snprintf(candidate->renderer, sizeof candidate->renderer, "%s", glGetString(GL_RENDERER));
    /* libepoxy binds a function at its first call, and under desktop GL would need libOpenGL. */
    glGetIntegerv(GL_MAJOR_VERSION, &(GLint){0});
    candidate->family = family_of(candidate->renderer, (const char *)glGetString(GL_VENDOR));
    return true;
}

/* In KiB. Only desktop GL tells of it, and GPUs that have none do not know the question. */
static GLint dedicated_memory(const struct candidate *candidate)
{
    struct context asking = {candidate->context.display};
    GLint size = 0;
    if (create_context(&asking, EGL_OPENGL_API, false) && make_current(&asking))
        glGetIntegerv(GL_GPU_MEMORY_INFO_DEDICATED_VIDMEM_NVX, &size);
    context_close(&asking);
    return MAX(size, 0);
}

static bool is_better(const struct candidate *one, const struct candidate *other)
{
    bool software = renderer_is_software(one->renderer);
    if (software || renderer_is_software(other->renderer))
        return !software;
    GLint ours = dedicated_memory(one), theirs = dedicated_memory(other);
    return ours != theirs ? ours > theirs : family_precedes(one->family, other->family);
}

static bool is_same_file(const char *one, const char *other)
{
    struct stat a, b;
    return stat(one, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

/* Leaves only the display at a path, if there is one, so that no other GPU is woken. */
static bool narrow_to_node(const char *path, struct display *displays, int *count)
{
    for (int i = 0; i < *count; i++) {
        if (is_same_file(path, displays[i].card) || is_same_file(path, displays[i].render_node)) {
            displays[0] = displays[i];
            *count = 1;
            return true;
        }
    }
    return false;
}

static void add_choice(char *choices, size_t size, const char *renderer, const char *node)
{
    size_t length = strlen(choices);
    (void)snprintf(choices + length, size - length, "%s\"%s\"%s%s", length ? ", " : "", renderer,
                   node[0] ? " at " : "", node);
}

static bool report_none(const char *name, const char *choices, struct error *error)
{
    if (name && choices[0])
        return error_set(error, STATUS_NOT_FOUND, "no device matches \"%s\"; the devices are %s",
                         name, choices);
    return error_set(error, STATUS_UNAVAILABLE,
                     "EGL offers no device with OpenGL ES 3.1 or OpenGL 4.3; is a driver installed "
                     "(on Debian: libegl1, libegl-mesa0, libgles2 and libgl1-mesa-dri), and may "
                     "this user open /dev/dri/renderD* (with ARM's libmali, /dev/mali0)?");
}

bool context_open(const char *device, struct context *context, struct error *error)
{
    struct display displays[MAX_DISPLAYS];
    struct candidate best = {0}, next;
    char choices[800] = "";
    int count = list_displays(displays);
    if (device && narrow_to_node(device, displays, &count))
        device = NULL;
    for (int i = 0; i < count; i++) {
        if (displays[i].handle == best.context.display || !open_on(displays[i].handle, &next))
            continue;
        add_choice(choices, sizeof choices, next.renderer, displays[i].render_node);
        if ((device && !strcasestr(next.renderer, device)) ||
            (best.family && !is_better(&next, &best))) {
            pass_over(&next.context);
            continue;
        }
        if (best.family)
            pass_over(&best.context);
        best = next;
    }
    *context = best.context;
    if (best.family && renderer_may_be_card(best.renderer, best.family))
        context->own_memory = (size_t)dedicated_memory(&best) * KIB;
    return (best.family && make_current(context)) || report_none(device, choices, error);
}
