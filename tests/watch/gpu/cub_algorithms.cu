// Correct uses of CUB's device algorithms. Their outputs and their scratch space start unwritten.
#include <cub/device/device_histogram.cuh>
#include <cub/device/device_merge_sort.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_run_length_encode.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_segmented_reduce.cuh>
#include <cub/device/device_select.cuh>

#include <algorithm>
#include <numeric>

#include "arrays.h"

/// Calls a CUB algorithm for the size of its scratch space, and then for its result.
#define RUN(algorithm, ...)                           \
  {                                                   \
    std::size_t bytes = 0;                            \
    OK(algorithm(nullptr, bytes, __VA_ARGS__));       \
    const Array<char> scratch(bytes);                 \
    OK(algorithm(scratch.get(), bytes, __VA_ARGS__)); \
  }

using Values = std::vector<int>;

constexpr int kLimit = 251;

void sums(const Values& host, int count) {
  const Array<int> values(host), total(1), prefixes(count), halves(2);
  RUN(cub::DeviceReduce::Sum, values.get(), total.get(), count);
  EXPECT(total.read()[0] == std::accumulate(host.begin(), host.end(), 0));

  RUN(cub::DeviceScan::ExclusiveSum, values.get(), prefixes.get(), count);
  Values expected(count);
  std::exclusive_scan(host.begin(), host.end(), expected.begin(), 0);
  EXPECT(prefixes.read() == expected);

  const Array<int> offsets(Values{0, count / 2, count});
  RUN(cub::DeviceSegmentedReduce::Sum, values.get(), halves.get(), 2, offsets.get(),
      offsets.get() + 1);
  EXPECT(halves.read() == (Values{expected[count / 2], total.read()[0] - expected[count / 2]}));
}

void bytes_and_flags(const Values& host, int count) {
  const Array<unsigned char> samples(std::vector<unsigned char>(host.begin(), host.end()));
  const Array<int> values(host), bins(kLimit), chosen(count), chosen_count(1);
  RUN(cub::DeviceHistogram::HistogramEven, samples.get(), bins.get(), kLimit + 1, 0, kLimit, count);
  Values expected(kLimit);
  for (const int value : host) ++expected[value];
  EXPECT(bins.read() == expected);

  RUN(cub::DeviceSelect::Flagged, values.get(), samples.get(), chosen.get(), chosen_count.get(),
      count);
  expected = host;
  expected.erase(std::remove(expected.begin(), expected.end(), 0), expected.end());
  EXPECT(chosen.read(chosen_count.read()[0]) == expected);
}

void sorts(const Values& host, int count) {
  Values expected = host;
  std::sort(expected.begin(), expected.end());
  const Array<short> keys(std::vector<short>(host.begin(), host.end())), sorted_keys(count);
  const Array<int> values(host), sorted(count);
  RUN(cub::DeviceRadixSort::SortPairs, keys.get(), sorted_keys.get(), values.get(), sorted.get(),
      count);
  EXPECT(sorted.read() == expected);

  RUN(cub::DeviceMergeSort::SortKeys, values.get(), count, cuda::std::less<int>());
  EXPECT(values.read() == expected);

  const Array<int> distinct(count), lengths(count), runs(1);
  RUN(cub::DeviceRunLengthEncode::Encode, sorted.get(), distinct.get(), lengths.get(), runs.get(),
      count);
  expected.erase(std::unique(expected.begin(), expected.end()), expected.end());
  EXPECT(distinct.read(runs.read()[0]) == expected);
}

int main() {
  for (const int count : {1, 7, 1001, 20'011, 1'000'003}) {
    Values host(count);
    for (int i = 0; i < count; ++i) host[i] = (i * 2654435761U >> 9) % kLimit;
    sums(host, count);
    bytes_and_flags(host, count);
    sorts(host, count);
  }
}
