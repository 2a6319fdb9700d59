#include "server/setup/tuning.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/hash.h"
#include "base/log.h"
#include "device/family.h"

int tuning_offered(const struct device_info *device, enum choice choice)
{
    if (choice == CHOICE_LOADS && !device->limits.texture_buffers)
        return LOADS_TEXTURE;
    int count = 0;
    while (variant_name(choice, count))
        count++;
    return count;
}

static bool find_file(const struct device_info *device, char path[PATH_MAX])
{
    static const char *const folders[][2] = {
        {"CACHE_DIRECTORY", ""}, {"XDG_CACHE_HOME", "/tkd"}, {"HOME", "/.cache/tkd"}};
    uint64_t driver = hash_unsalted(device->gl_version, 0);
    driver = hash_unsalted(device->renderer, driver + (uint64_t)device->limits.bindings);
    driver = hash_unsalted(device->family->name, driver);
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        const char *root = getenv(folders[i][0]);
        if (root && root[0] == '/')
            return snprintf(path, PATH_MAX, "%s%s/variants-%016" PRIx64, root, folders[i][1],
                            driver) < PATH_MAX;
    }
    errno = ENOENT;
    return false;
}

static bool read_choice(FILE *file, const struct device_info *device, enum choice choice,
                        uint8_t *chosen)
{
    char key[32], name[32];
    if (fscanf(file, "%31s %31s", key, name) != 2 || strcmp(key, choice_names[choice]) != 0)
        return false;
    for (*chosen = 0; *chosen < tuning_offered(device, choice); ++*chosen)
        if (strcmp(name, variant_name(choice, *chosen)) == 0)
            return true;
    return false;
}

struct variants tuning_load(const struct device_info *device)
{
    char path[PATH_MAX];
    FILE *file = find_file(device, path) ? fopen(path, "re") : NULL;
    if (!file)
        return device->limits.variants;
    struct variants variants;
    bool sound = true;
    for (int choice = 0; sound && choice < CHOICE_COUNT; choice++)
        sound = read_choice(file, device, choice, &variants.of[choice]);
    (void)fclose(file);
    if (!sound)
        log_warning("%s is damaged or stale; `tkctl tune` writes it again", path);
    return sound ? variants : device->limits.variants;
}

static void make_parents(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
}

bool tuning_save(const struct device_info *device, struct variants variants, struct error *error)
{
    char path[PATH_MAX] = "the cache folder";
    FILE *file = NULL;
    if (find_file(device, path)) {
        make_parents(path);
        file = fopen(path, "we");
    }
    for (int choice = 0; file && choice < CHOICE_COUNT; choice++)
        (void)fprintf(file, "%s %s\n", choice_names[choice],
                      variant_name(choice, variants.of[choice]));
    return (file && fclose(file) == 0) ||
           error_set(error, STATUS_UNAVAILABLE, "cannot write %s: %s", path, strerror(errno));
}
