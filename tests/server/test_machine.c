/* The memory that a cgroup allows, read from copies of the kernel's files. */
#include "proto/util/size.h"
#include "server/process/machine.h"
#include "support/process.h"
#include "support/suite.h"

#define SERVICE "0::/system.slice/tkd.service\n"
#define DOCKER_V1 "5:cpu,cpuacct:/docker/ab\n4:memory:/docker/ab\n0::/\n"
#define NO_LIMIT_V1 "9223372036854771712\n"

static const struct {
    const char *cgroups;
    const char *files[3][2]; /* Under /sys/fs/cgroup. */
    uint64_t mib;            /* 0 for all of RAM. */
} machines[] = {
    {SERVICE, {{"system.slice/tkd.service/memory.max", "268435456\n"}}, 256},
    {SERVICE,
     {{"system.slice/tkd.service/memory.max", "max\n"}, {"system.slice/memory.max", "134217728\n"}},
     128},
    {SERVICE,
     {{"system.slice/tkd.service/memory.max", "268435456\n"},
      {"system.slice/tkd.service/memory.high", "201326592\n"},
      {"system.slice/memory.max", "536870912\n"}},
     192},
    {SERVICE,
     {{"system.slice/tkd.service/memory.max", "max\n"}, {"user.slice/memory.max", "134217728\n"}}},
    {SERVICE, {{"system.slice/memory.max", "1125899906842624\n"}}},
    {"0::/\n", {{"memory.max", "268435456\n"}}, 256},
    {"0::/a:b\n", {{"a:b/memory.max", "268435456\n"}}, 256},
    {DOCKER_V1, {{"memory/memory.limit_in_bytes", "268435456\n"}}, 256},
    {DOCKER_V1,
     {{"memory/docker/ab/memory.limit_in_bytes", NO_LIMIT_V1},
      {"memory/docker/memory.limit_in_bytes", "134217728\n"}},
     128},
    {DOCKER_V1,
     {{"memory/memory.limit_in_bytes", NO_LIMIT_V1},
      {"memory/memory.stat", "cache 4096\nhierarchical_memory_limit 67108864\ntotal_rss 1\n"}},
     64},
    {DOCKER_V1, {{"memory/memory.limit_in_bytes", NO_LIMIT_V1}}},
    {"nonsense\n\n", {{"memory.max", "268435456\n"}}},
};

static void put(const char *path, const char *text)
{
    ck_assert_int_eq(run_command("mkdir -p \"$(dirname '%s')\"", path).status, 0);
    write_file(path, text, strlen(text));
}

START_TEST(the_least_limit_counts)
{
    const char *root = temporary_folder();
    uint64_t ram = machine_memory(root);
    ck_assert_uint_gt(ram, 256 * MIB);
    put(test_format("%s/proc/self/cgroup", root), machines[_i].cgroups);
    for (size_t i = 0; i < COUNT_OF(machines[_i].files) && machines[_i].files[i][0]; i++)
        put(test_format("%s/sys/fs/cgroup/%s", root, machines[_i].files[i][0]),
            machines[_i].files[i][1]);
    ck_assert_uint_eq(machine_memory(root), machines[_i].mib ? machines[_i].mib * MIB : ram);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("machine");
    ADD_TABLE_TEST(suite_add_case(suite, "cgroups"), the_least_limit_counts, machines);
    return suite;
}
