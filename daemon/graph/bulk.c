#include "graph/bulk.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "proto/util/size.h"

/* Unlike /tmp, this is on a disk. */
#define FOLDER "/var/tmp"
#define WORTH_A_FILE (16 * MIB)
#define ALIGNMENT 64 /* At which llvmpipe can read a weight in place. */

struct bulk_item {
    struct tensor *tensor;
    bool borrowed;
    size_t offset;
    struct bulk_item *next;
};

static bool add_item(struct bulk *bulk, struct tensor *tensor, bool borrowed)
{
    struct bulk_item *item = ARENA_NEW(&bulk->arena, struct bulk_item, 1);
    if (!item)
        return false;
    *item = (struct bulk_item){tensor, borrowed, bulk->bytes, bulk->items};
    bulk->items = item;
    bulk->bytes += (size_t)round_up((int64_t)tensor_bytes(tensor), ALIGNMENT);
    return true;
}

void *bulk_alloc(struct bulk *bulk, struct tensor *tensor)
{
    void *data = arena_alloc(&bulk->arena, tensor_bytes(tensor), 1);
    return data && add_item(bulk, tensor, false) ? data : NULL;
}

bool bulk_borrow(struct bulk *bulk, struct tensor *tensor)
{
    return add_item(bulk, tensor, true);
}

static bool write_items(int fd, const struct bulk_item *item)
{
    for (; item; item = item->next) {
        const char *data = item->tensor->data;
        for (size_t done = 0, size = tensor_bytes(item->tensor); done < size;) {
            ssize_t written = pwrite(fd, data + done, size - done, (off_t)(item->offset + done));
            if (written <= 0)
                return false;
            done += (size_t)written;
        }
    }
    return true;
}

static bool move_to_file(struct bulk *bulk)
{
    int fd = bulk->bytes < WORTH_A_FILE ? -1 : open(FOLDER, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (fd < 0)
        return false;
    char *mapped = write_items(fd, bulk->items)
                       ? mmap(NULL, bulk->bytes, PROT_READ, MAP_SHARED, fd, 0)
                       : MAP_FAILED;
    close(fd);
    if (mapped == MAP_FAILED)
        return false;
    for (const struct bulk_item *item = bulk->items; item; item = item->next)
        item->tensor->data = mapped + item->offset;
    arena_free(&bulk->arena);
    *bulk = (struct bulk){.bytes = bulk->bytes, .mapped = mapped};
    return true;
}

static bool copy_borrowed(struct bulk *bulk)
{
    for (const struct bulk_item *item = bulk->items; item; item = item->next) {
        struct tensor *tensor = item->tensor;
        if (item->borrowed &&
            !(tensor->data = arena_copy(&bulk->arena, tensor->data, tensor_bytes(tensor), 1)))
            return false;
    }
    return true;
}

bool bulk_spill(struct bulk *bulk)
{
    void *lender = bulk->lender;
    bulk->lender = NULL;
    bool moved = move_to_file(bulk) || copy_borrowed(bulk);
    free(lender);
    return moved;
}

void bulk_drop_pages(const struct bulk *bulk)
{
    if (bulk->mapped)
        madvise(bulk->mapped, bulk->bytes, MADV_DONTNEED);
}

void bulk_free(struct bulk *bulk)
{
    if (bulk->mapped)
        munmap(bulk->mapped, bulk->bytes);
    free(bulk->lender);
    arena_free(&bulk->arena);
}
