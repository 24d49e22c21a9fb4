// The C calls for tags, and a tag whose memory is exported.
#include "contract/sharing_fixture.h"

namespace strata::test {
namespace {

class SharedSleep : public SharingTest {
 protected:
  void* allocate_in(const char* tag, std::size_t bytes) {
    const char* outer = "";
    EXPECT_CUDA_OK(strata_set_tag(tag, &outer));
    EXPECT_EQ(outer, nullptr);
    void* block = allocate(bytes);
    EXPECT_CUDA_OK(strata_set_tag(nullptr, &outer));
    EXPECT_STREQ(outer, tag);
    return block;
  }
  static std::uint64_t stat(const char* tag, const char* name) {
    std::uint64_t value = 0;
    EXPECT_CUDA_OK(strata_get_tag_stat(tag, name, &value));
    return value;
  }
};

TEST_F(SharedSleep, WaitsUntilTheLastImportOfTheTagIsClosed) {
  void* block = allocate_in("shared", 3 * kMiB);
  void* untagged = allocate(kMiB);
  const Parcel parcel = pack(block, 3 * kMiB, 5);
  void* other_import = open(pack(untagged, kMiB));
  void* import = open(parcel);
  EXPECT_NE(strata_sleep("shared", 1), cudaSuccess);
  EXPECT_STREQ(strata_last_error(),
               "Cannot put \"shared\" to sleep. Another process has some of the memory open.");
  EXPECT_CUDA_OK(strata_close_import(import));
  EXPECT_CUDA_OK(strata_sleep("shared", 1));
  EXPECT_EQ(stat("shared", "resident_bytes"), 0U);
  EXPECT_EQ(stat("shared", "host_bytes"), 3 * kMiB);

  EXPECT_NE(strata_import(&parcel.handle, &import), cudaSuccess);
  EXPECT_MENTIONS(strata_last_error(), "its tag \"shared\", which is asleep");
  strata_ipc_handle handle{};
  EXPECT_NE(strata_export(block, 0, &handle), cudaSuccess);
  EXPECT_MENTIONS(strata_last_error(), "its tag \"shared\" is asleep");

  EXPECT_CUDA_OK(strata_wake(nullptr, 0));
  EXPECT_TRUE(rig().has_pattern(block, 3 * kMiB, 5));
  EXPECT_NE(strata_import(&parcel.handle, &import), cudaSuccess);
  EXPECT_CUDA_OK(strata_close_import(other_import));
  for (void* each : {block, untagged}) release(each);
}

TEST_F(SharedSleep, KeepsWhatAProcessThatHasEndedWrote) {
  void* block = allocate_in("sent", 5 * kMiB);
  for (const std::uint32_t seed : {10, 20}) {
    send({pack(block, 5 * kMiB, seed)});
    EXPECT_CUDA_OK(strata_sleep("sent", 1));
    EXPECT_CUDA_OK(strata_wake("sent", 0));
    EXPECT_TRUE(rig().has_pattern(block, 5 * kMiB, seed + 1));
  }
  release(block);
}

TEST_F(SharedSleep, TheTagsAndTheirStatisticsAreListedByName) {
  void* block = allocate_in("listed", 7);
  std::vector<std::string> names;
  for (const char* name = nullptr;
       strata_get_tag_name(names.size(), &name) == cudaSuccess && name != nullptr;) {
    names.emplace_back(name);
  }
  EXPECT_EQ(names.back(), "listed");
  EXPECT_EQ(stat("listed", "live_bytes"), 7U);
  std::uint64_t value = 0;
  EXPECT_EQ(strata_get_tag_stat("listed", "bytes", &value), cudaErrorInvalidValue);
  EXPECT_MENTIONS(strata_last_error(), "live_bytes, resident_bytes, sleeping_bytes, host_bytes");
  EXPECT_EQ(strata_get_tag_stat(nullptr, "live_bytes", &value), cudaErrorInvalidValue);
  EXPECT_EQ(strata_set_tag("", nullptr), cudaErrorInvalidValue);
  release(block);
}

}  // namespace
}  // namespace strata::test
