/* Recognising devices by their GL strings, and the limits that follow. */
#include "device/family.h"
#include "proto/util/macros.h"
#include "support/suite.h"

static const struct {
    const char *renderer, *vendor, *family;
    bool software;
} devices[] = {
    {"AMD Radeon Graphics (radeonsi, renoir, LLVM 19.1.7, DRM 3.61)", "AMD", "amd"},
    {"RENOIR (renoir, LLVM 15.0.6, DRM 3.49)", "AMD", "amd"},
    {"zink Vulkan 1.3(AMD Radeon RX 6800 (RADV NAVI21) (MESA_RADV))", "Mesa", "amd"},
    {"Mesa Intel(R) Xe Graphics (TGL GT2)", "Intel", "intel"},
    {"Tesla T4/PCIe/SSE2", "NVIDIA Corporation", "nvidia"},
    {"NV162", "Mesa", "nvidia"},
    {"Mali-G57 (Panfrost)", "Mesa", "mali"},
    {"Mali-G610", "ARM", "mali"},
    {"Immortalis-G715", "ARM", "mali"},
    {"V3D 7.1.7", "Broadcom", "videocore"},
    {"FD630", "freedreno", "generic"},
    {"virgl", "Mesa/X.org", "generic"},
    {"llvmpipe (LLVM 15.0.6, 256 bits)", "Mesa/X.org", "llvmpipe", true},
    {"zink (llvmpipe (LLVM 15.0.6, 256 bits))", "Collabora Ltd", "generic", true},
    {"virgl (LLVMPIPE (LLVM 15.0.6, 256 bits))", "Mesa/X.org", "generic", true},
};

START_TEST(a_device_is_known_by_what_it_is)
{
    const struct family *family = family_of(devices[_i].renderer, devices[_i].vendor);
    ck_assert_str_eq(family->name, devices[_i].family);
    ck_assert_ptr_eq(family_named(devices[_i].family), family);
    ck_assert_ptr_nonnull(strstr(FAMILY_NAMES, family->name));
    ck_assert_int_eq(renderer_is_software(devices[_i].renderer), devices[_i].software);
}
END_TEST

START_TEST(a_family_asks_no_more_than_the_device_offers)
{
    struct device_limits limits = family_limits(family_named(devices[_i].family), BASELINE_LIMITS);
    ck_assert_int_le(limits.bindings, BASELINE_LIMITS.bindings);
    ck_assert_int_le(limits.group_size, BASELINE_LIMITS.group_size);
    ck_assert(!limits.texture_buffers && !limits.host_memory && limits.cores == 0);
    ck_assert_int_eq(limits.variants.of[CHOICE_LOADS], LOADS_STORAGE);
}
END_TEST

START_TEST(a_gpu_takes_none_of_the_host_s_habits)
{
    struct device_limits host = {true, true, 4, 16, .bindings = 16, .group_size = 1024};
    struct device_limits limits = family_limits(family_named("amd"), host);
    ck_assert(!limits.texture_buffers && !limits.host_memory && !limits.cores && !limits.lanes);
    ck_assert_int_eq(family_limits(family_named("llvmpipe"), host).lanes, 16);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("families");
    TCase *tcase = suite_add_case(suite, "table");
    tcase_add_loop_test(tcase, a_device_is_known_by_what_it_is, 0, COUNT_OF(devices));
    tcase_add_loop_test(tcase, a_family_asks_no_more_than_the_device_offers, 0, COUNT_OF(devices));
    tcase_add_test(tcase, a_gpu_takes_none_of_the_host_s_habits);
    return suite;
}
