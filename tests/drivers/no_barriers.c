/*
 * A stand-in for libvulkan.so.1 that passes every call to the loader at $VULKAN_LOADER, but drops
 * pipeline barriers. Under it the validation layer must report hazards, or it is not watching.
 *
 * A daemon without glMemoryBarrier() would not do for this, as zink adds barriers of its own.
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#define BARRIERS "vkCmdPipelineBarrier"

typedef void (*function)(void);
typedef function (*finder)(void *owner, const char *name);

/* NOLINTBEGIN(readability-identifier-naming): the names are Vulkan's. */
function vkGetInstanceProcAddr(void *instance, const char *name);
function vkGetDeviceProcAddr(void *device, const char *name);
/* NOLINTEND(readability-identifier-naming) */

static void nothing(void)
{
}

static function find(const char *method, void *owner, const char *name)
{
    if (strncmp(name, BARRIERS, strlen(BARRIERS)) == 0)
        return nothing;
    finder real = (finder)dlsym(dlopen(getenv("VULKAN_LOADER"), RTLD_NOW), method);
    return real(owner, name);
}

function vkGetInstanceProcAddr(void *instance, const char *name)
{
    return find(__func__, instance, name);
}

function vkGetDeviceProcAddr(void *device, const char *name)
{
    return find(__func__, device, name);
}
