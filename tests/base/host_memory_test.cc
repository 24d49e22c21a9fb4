// The host's memory, with /proc and /sys as each kind of machine and container shows them.
#include "base/host_memory.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "base/temporary_folder.h"

namespace strata::detail {
namespace {

class HostMemory : public testing::Test {
 protected:
  void write(const std::string& path, const std::string& lines) const {
    const std::filesystem::path file = root_.path() + path;
    std::filesystem::create_directories(file.parent_path());
    std::ofstream(file) << lines << '\n';
  }
  void describe_process(const std::string& cgroups, const std::string& mounts) const {
    write("/proc/self/cgroup", cgroups);
    write("/proc/self/mountinfo", "20 1 8:1 / / rw - ext4 /dev/sda1 rw\n" + mounts);
  }
  [[nodiscard]] std::size_t bytes() const { return host_memory_bytes(root_.path()); }
  [[nodiscard]] std::size_t available() const { return available_host_bytes(root_.path()); }

  static std::size_t ram() { return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE); }

  static constexpr const char* kUnified = "30 20 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw";

 private:
  TemporaryFolder root_;
};

TEST_F(HostMemory, IsTheRamWhereNoLowerLimitCanBeRead) {
  EXPECT_EQ(bytes(), ram());
  describe_process("0::/job", kUnified);
  for (const char* limit : {"max", "", "-1", "12 kB", "9223372036854771712"}) {
    write("/cg/job/memory.max", limit);
    EXPECT_EQ(bytes(), ram()) << limit;
  }
  describe_process("nonsense\n\n0::job", " - cgroup2 \n1 2 3 \\ \\0 - cgroup x memory");
  EXPECT_EQ(bytes(), ram());
}

TEST_F(HostMemory, WhatIsAvailableCountsCachedFilesAsFree) {
  write("/proc/meminfo", "MemFree:    1 kB\nMemAvailable:     8 kB");
  EXPECT_EQ(available(), 8192U);
  describe_process("0::/job/step", kUnified);
  write("/cg/job/memory.max", "5000");
  write("/cg/job/memory.stat", "anon 1000\nfile 3900\nshmem 300\nanon_thp 7");
  EXPECT_EQ(available(), 3700U);
  write("/cg/job/memory.stat", "anon 6000");
  EXPECT_EQ(available(), 0U);
}

TEST_F(HostMemory, Version2TakesTheLowestOfTheCgroupAndItsAncestors) {
  describe_process("0::/batch/job:7/step", kUnified);
  write("/cg/other/memory.max", "1000");
  write("/cg/batch/job:7/step/memory.max", "5000");
  EXPECT_EQ(bytes(), 5000U);
  write("/cg/batch/job:7/memory.max", "max");
  write("/cg/batch/memory.max", "4000");
  EXPECT_EQ(bytes(), 4000U);
}

TEST_F(HostMemory, ACgroupNamespaceHasItsLimitAtTheTop) {
  write("/cg/memory.max", "3000");
  describe_process("0::/", kUnified);
  EXPECT_EQ(bytes(), 3000U);
  describe_process("0::/../elsewhere", kUnified);
  EXPECT_EQ(bytes(), ram());
}

TEST_F(HostMemory, Version1UsesTheMemoryControllersOwnPathAndMount) {
  describe_process("5:cpu:/other\n4:blkio,memory:/batch/job\n0::/",
                   "31 20 0:27 / /cpu rw - cgroup cgroup rw,cpu\n"
                   "32 20 0:28 / /my\\040cgroups rw - cgroup cgroup rw,blkio,memory\n" +
                       std::string(kUnified));
  write("/cpu/batch/job/memory.limit_in_bytes", "1000");
  write("/my cgroups/other/memory.limit_in_bytes", "1000");
  write("/my cgroups/batch/job/memory.limit_in_bytes", "9223372036854771712");
  EXPECT_EQ(bytes(), ram());
  write("/my cgroups/batch/memory.limit_in_bytes", "6000");
  EXPECT_EQ(bytes(), 6000U);
}

TEST_F(HostMemory, AVersion1ContainerSeesOnlyItsOwnCgroup) {
  const std::string mount = "32 20 0:28 /pod/box /cg ro - cgroup cgroup rw,memory";
  describe_process("4:memory:/pod/box", mount);
  write("/cg/memory.limit_in_bytes", "7000");
  EXPECT_EQ(bytes(), 7000U);
  write("/cg/memory.stat", "cache 10\nhierarchical_memory_limit 2000\ntotal_cache 10");
  EXPECT_EQ(bytes(), 2000U);
  describe_process("4:memory:/pod/box2", mount);
  EXPECT_EQ(bytes(), ram());
}

}  // namespace
}  // namespace strata::detail
