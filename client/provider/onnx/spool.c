#include "client/provider/onnx/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "proto/util/size.h"

enum {
    WEIGHT_ALIGNMENT = 64
};

/* Not O_TMPFILE, which the overlays and network file systems of containers may lack. */
static int open_in(const char *folder)
{
    char path[PATH_MAX];
    if (!folder || snprintf(path, sizeof path, "%s/tkd-XXXXXX", folder) >= (int)sizeof path)
        return -1;
    int file = mkostemp(path, O_CLOEXEC);
    if (file >= 0)
        unlink(path);
    return file;
}

/* /var/tmp is a disk where /tmp is often memory. */
static int open_unnamed(void)
{
    const char *folders[] = {secure_getenv("TMPDIR"), "/var/tmp", "/tmp"};
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        int file = open_in(folders[i]);
        if (file >= 0)
            return file;
    }
    return memfd_create("tkd-weights", MFD_CLOEXEC);
}

static bool write_at(int file, const char *data, size_t size, size_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = pwrite(file, data + done, size - done, (off_t)(offset + done));
        if (written < 0 && errno != EINTR)
            return false;
        done += (size_t)MAX(written, 0);
    }
    return true;
}

OrtStatus *spool_append(struct spool *spool, const void *data, size_t size, size_t *offset)
{
    if (!spool->is_open) {
        spool->file = open_unnamed();
        spool->is_open = spool->file >= 0;
    }
    *offset = (size_t)round_up((int64_t)spool->size, WEIGHT_ALIGNMENT);
    if (!spool->is_open || !write_at(spool->file, data, size, *offset))
        return ort_error(ORT_FAIL,
                         "tkd: unavailable: cannot keep weights in $TMPDIR or /var/tmp: %s",
                         strerror(errno));
    spool->size = *offset + size;
    return NULL;
}

void spool_close(struct spool *spool)
{
    if (spool->is_open)
        close(spool->file);
    *spool = (struct spool){0};
}
