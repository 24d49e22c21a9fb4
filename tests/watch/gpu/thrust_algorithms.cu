// Correct uses of Thrust, on elements of the type ELEMENT, against the standard library's results.
#include <thrust/copy.h>
#include <thrust/device_vector.h>
#include <thrust/extrema.h>
#include <thrust/merge.h>
#include <thrust/partition.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <thrust/sequence.h>
#include <thrust/set_operations.h>
#include <thrust/sort.h>
#include <thrust/tabulate.h>
#include <thrust/unique.h>

#include <algorithm>
#include <iterator>
#include <numeric>

#include "arrays.h"

/// Its last word is all padding.
struct Padded {
  double weight;
  char label;

  Padded() = default;
  __host__ __device__ Padded(int value) : weight(value), label(static_cast<char>(value)) {}
  __host__ __device__ operator int() const { return static_cast<int>(weight); }
};

using Element = ELEMENT;
using Device = thrust::device_vector<Element>;
using Host = std::vector<Element>;

struct Scramble {
  __host__ __device__ Element operator()(unsigned i) const { return (i * 2654435761U >> 9) % 101; }
};

struct IsOdd {
  __host__ __device__ bool operator()(Element value) const { return static_cast<int>(value) % 2; }
};

struct Larger {
  __host__ __device__ Element operator()(Element a, Element b) const { return a < b ? b : a; }
};

/// An output that nothing has written, unlike a device_vector.
template <typename T>
struct Unwritten : Array<T> {
  using Array<T>::Array;

  thrust::device_ptr<T> begin() const { return thrust::device_ptr<T>(this->get()); }
  std::vector<T> up_to(thrust::device_ptr<T> end) const { return this->read(end - begin()); }
};

template <typename T>
std::vector<T> on_host(const thrust::device_vector<T>& values) {
  return to_host(thrust::raw_pointer_cast(values.data()), values.size());
}

void scans_and_selections(const Device& values, const Host& host) {
  const auto least = thrust::min_element(values.begin(), values.end());
  EXPECT(least - values.begin() == std::min_element(host.begin(), host.end()) - host.begin());

  Host expected(host.size());
  std::partial_sum(host.begin(), host.end(), expected.begin(), Larger());
  const Unwritten<Element> peaks(host.size());
  EXPECT(peaks.up_to(thrust::inclusive_scan(values.begin(), values.end(), peaks.begin(),
                                            Larger())) == expected);

  expected.clear();
  std::copy_if(host.begin(), host.end(), std::back_inserter(expected), IsOdd());
  const Unwritten<Element> odd(host.size());
  EXPECT(odd.up_to(thrust::copy_if(values.begin(), values.end(), odd.begin(), IsOdd())) ==
         expected);

  Device parts = values;
  thrust::partition(parts.begin(), parts.end(), IsOdd());
  const Host found = on_host(parts);
  EXPECT(std::is_partitioned(found.begin(), found.end(), IsOdd()));
}

void sort_by_key(Device keys, const Host& host) {
  thrust::device_vector<int> order(host.size());
  thrust::sequence(order.begin(), order.end());
  std::vector<int> expected = on_host(order);
  thrust::stable_sort_by_key(keys.begin(), keys.end(), order.begin());
  std::stable_sort(expected.begin(), expected.end(),
                   [&](int a, int b) { return host[a] < host[b]; });
  EXPECT(on_host(order) == expected);
}

void sorted_ranges(Device values, Host host) {
  thrust::sort(values.begin(), values.end());
  std::sort(host.begin(), host.end());
  EXPECT(on_host(values) == host);

  Device distinct = values;
  distinct.erase(thrust::unique(distinct.begin(), distinct.end()), distinct.end());
  Host few;
  std::unique_copy(host.begin(), host.end(), std::back_inserter(few));
  EXPECT(on_host(distinct) == few);

  const thrust::device_vector<int> ones(host.size(), 1);
  const Unwritten<Element> keys(few.size());
  const Unwritten<int> counts(few.size());
  const auto ends = thrust::reduce_by_key(values.begin(), values.end(), ones.begin(), keys.begin(),
                                          counts.begin());
  EXPECT(keys.up_to(ends.first) == few);
  const std::vector<int> runs = counts.up_to(ends.second);
  EXPECT(std::accumulate(runs.begin(), runs.end(), std::size_t{0}) == host.size());

#define EXPECT_SAME(algorithm)                                                           \
  {                                                                                      \
    Host expected;                                                                       \
    std::algorithm(host.begin(), host.end(), few.begin(), few.end(),                     \
                   std::back_inserter(expected));                                        \
    const Unwritten<Element> found(host.size() + few.size());                            \
    EXPECT(found.up_to(thrust::algorithm(values.begin(), values.end(), distinct.begin(), \
                                         distinct.end(), found.begin())) == expected);   \
  }
  EXPECT_SAME(merge);
  EXPECT_SAME(set_union);
  EXPECT_SAME(set_intersection);
  EXPECT_SAME(set_difference);
#undef EXPECT_SAME
}

int main() {
  for (const std::size_t count : {1, 3, 1001, 4099, 300'007}) {
    Device values(count);
    thrust::tabulate(values.begin(), values.end(), Scramble());
    const Host host = on_host(values);
    scans_and_selections(values, host);
    sort_by_key(values, host);
    sorted_ranges(values, host);
  }
}
