// Which reads count as a library's own business.
#include "checks/watch/harmless_reads.h"

#include <gtest/gtest.h>

#include "sites/frame_names.h"

namespace strata::detail {
namespace {

Location in_torch(const char* function) { return {.function = function, .module = "libtorch.so"}; }
Location in_program(const char* function, std::uint64_t line) { return {function, "/a.cu", line}; }
Location in_python(const char* file, std::uint64_t line) {
  return {.function = "f", .file = file, .line = line, .python = true};
}

bool is_scratch(const std::vector<Location>& allocation, const std::vector<Location>& launch) {
  return is_librarys_scratch({allocation, users_frame(allocation)}, {launch, users_frame(launch)});
}

TEST(HarmlessReads, OnlyWhatOneLibraryCallBothAllocatesAndReadsIsScratch) {
  const Location allocate = in_torch("c10::allocate");
  const Location launch = in_torch("at::launch");
  const Location topk = in_torch("torch::topk");
  const Location line = in_python("/train.py", 5);
  EXPECT_TRUE(is_scratch({allocate, topk, line}, {launch, topk, line}));
  EXPECT_FALSE(is_scratch({allocate, in_torch("torch::empty"), line}, {launch, topk, line}));
  EXPECT_FALSE(is_scratch({allocate, topk, line}, {launch, topk, in_python("/train.py", 6)}));

  // A model in a package, and a user's own operator.
  const char* model = "/site-packages/model.py";
  EXPECT_FALSE(is_scratch({allocate, topk, in_python(model, 1), line},
                          {launch, topk, in_python(model, 2), line}));
  EXPECT_FALSE(is_scratch({allocate, in_program("my_op", 1), topk, line},
                          {in_program("my_op", 2), topk, line}));

  const Location sort = {"thrust::sort", "/include/thrust/sort.h", 9};
  const Location main = in_program("main", 3);
  EXPECT_TRUE(is_scratch({sort, main}, {sort, main}));
  EXPECT_FALSE(is_scratch({sort, main}, {sort, in_program("main", 4)}));
  EXPECT_FALSE(is_scratch({main}, {main}));
}

TEST(HarmlessReads, ARealTransformMayLoadARowsPaddingButNotAnUnwrittenRow) {
  Fault fault;
  EXPECT_TRUE(is_librarys_padding(fault, "vector_fft_r2c", {}));
  EXPECT_FALSE(is_librarys_padding(fault, "vector_fft", {}));
  fault.hit.flags = Hit::kRun | Hit::kFillsQuad;
  EXPECT_FALSE(is_librarys_padding(fault, "vector_fft_r2c", {}));
}

TEST(HarmlessReads, AFieldThatTheUsersFunctorReadsIsNoPadding) {
  const Fault fault{.recurs = true};
  EXPECT_TRUE(is_librarys_padding(fault, "_ZN3cub6reduceEv", {}));
  EXPECT_FALSE(is_librarys_padding(fault, "_ZN3cub6reduceEv", {{in_program("functor", 1)}}));
}

}  // namespace
}  // namespace strata::detail
