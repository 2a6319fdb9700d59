#include "client/cli/workload/external.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/cli/core/file.h"

enum {
    SMALLEST_PASSED = 1 << 20, /* Bytes. A model may have thousands of small files. */
    HIGHEST_DESCRIPTOR = 400,  /* The library duplicates each, and 1,024 is the usual limit. */
};

/* The descriptor stays open, since the request may be sent again. */
static bool pass_descriptor(const char *path, const char *location, tk_request *request)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size < SMALLEST_PASSED)
        return false;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor > HIGHEST_DESCRIPTOR)
        close(descriptor);
    if (descriptor < 0 || descriptor > HIGHEST_DESCRIPTOR)
        return false;
    tk_file_descriptor(request, location, descriptor);
    return true;
}

static bool lies_within(const char *real_path, const char *folder)
{
    char real_folder[PATH_MAX];
    if (!realpath(folder, real_folder))
        return false;
    size_t length = strlen(real_folder);
    return strncmp(real_path, real_folder, length) == 0 &&
           (length == 1 || real_path[length] == '/');
}

/* Hugging Face's cache links a model and its data to two files in another folder. */
static bool is_beside(const char *real_path, const char *folder, const char *model_path)
{
    char real_model[PATH_MAX];
    return lies_within(real_path, folder) ||
           (realpath(model_path, real_model) && lies_within(real_path, dirname(real_model)));
}

static bool add_location(struct cli *cli, const char *model_path, const char *location,
                         bool may_pass, tk_request *request)
{
    if (!location)
        return error_set(&cli->error, STATUS_UNSUPPORTED, "a location is not UTF-8");
    const char *folder = dirname(cli_copy(cli, model_path, strlen(model_path)));
    char *path = CLI_NEW(cli, char, strlen(folder) + strlen(location) + 2);
    sprintf(path, "%s/%s", folder, location);
    char real_path[PATH_MAX];
    if (*location == '/' ||
        (realpath(path, real_path) && !is_beside(real_path, folder, model_path)))
        return error_set(&cli->error, STATUS_PERMISSION_DENIED,
                         "\"%s\" is outside the model's folder", location);
    if (may_pass && pass_descriptor(path, location, request))
        return true;
    struct file file;
    if (!file_read(cli, path, &file))
        return false;
    tk_file(request, location, file.bytes, file.size);
    return true;
}

bool external_data_add(struct cli *cli, const char *path, const tk_value *locations, bool may_pass,
                       tk_request *request)
{
    for (size_t i = 0; i < tk_length(locations); i++) {
        const char *location = tk_string(tk_at(locations, i));
        if (!add_location(cli, path, location, may_pass, request))
            return error_wrap(&cli->error, "external data of %s", path);
    }
    return true;
}
