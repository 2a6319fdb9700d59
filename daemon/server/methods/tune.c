/* The method `tune`: picks the kernel variants of a connection, or of the whole daemon. */
#include <unistd.h>

#include "server/methods/methods.h"
#include "server/setup/tuning.h"

static bool read_choice(const msgpack_object *value, const struct device_info *device,
                        enum choice choice, uint8_t *chosen, struct error *error)
{
    for (int variant = 0; variant < tuning_offered(device, choice); variant++) {
        if (value_equals(value, variant_name(choice, variant))) {
            *chosen = (uint8_t)variant;
            return true;
        }
    }
    return argument_refuse(value, choice_names[choice], "a variant that this device offers", error);
}

static bool remember(struct session *session, struct variants variants, struct error *error)
{
    if (!user_controls(session->connection.user, geteuid()))
        return error_set(error, STATUS_PERMISSION_DENIED,
                         "only root and the daemon's own user may tune it for everyone");
    if (!tuning_save(queue_device(session->service->queue), variants, error))
        return false;
    session->service->variants = variants;
    return true;
}

static void pack_variants(struct packer *packer, const char *key, struct variants variants)
{
    pack_string(packer, key);
    pack_map(packer, CHOICE_COUNT);
    for (int choice = 0; choice < CHOICE_COUNT; choice++)
        pack_string_entry(packer, choice_names[choice], variant_name(choice, variants.of[choice]));
}

static void pack_offered(struct packer *packer, const struct device_info *device)
{
    pack_string(packer, "offered");
    pack_map(packer, CHOICE_COUNT);
    for (int choice = 0; choice < CHOICE_COUNT; choice++) {
        int count = tuning_offered(device, choice);
        pack_string(packer, choice_names[choice]);
        pack_array(packer, (size_t)count);
        for (int variant = 0; variant < count; variant++)
            pack_string(packer, variant_name(choice, variant));
    }
}

bool method_tune(struct request *request, const msgpack_object *arguments, struct error *error)
{
    struct session *session = session_of(request->connection);
    const struct device_info *device = queue_device(session->service->queue);
    struct variants variants = *session->variants;
    bool chose = false, for_everyone;
    for (int choice = 0; choice < CHOICE_COUNT; choice++) {
        const msgpack_object *value = value_get(arguments, choice_names[choice]);
        if (value && !read_choice(value, device, choice, &variants.of[choice], error))
            return false;
        chose |= value != NULL;
    }
    if (!argument_flag(value_get(arguments, "remember"), "remember", &for_everyone, error) ||
        (for_everyone && !remember(session, variants, error)))
        return false;
    if (chose) {
        session->own_variants = variants;
        session->variants = &session->own_variants;
    }

    struct packer reply = {0};
    pack_reply(&reply, request->id, 3);
    pack_variants(&reply, "variants", variants);
    pack_variants(&reply, "untuned", device->limits.variants);
    pack_offered(&reply, device);
    request_reply(request, &reply);
    return true;
}
