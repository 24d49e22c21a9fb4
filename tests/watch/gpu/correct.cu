// Correct programs that come close to what the watch looks for.
#include <cub/device/device_radix_sort.cuh>

#include <thread>

#include "arrays.h"

constexpr int kBlocks = 1024;
constexpr int kThreads = 256;
constexpr int kCount = 100'003;

#define FOR_EACH(i, count) \
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < (count); i += gridDim.x * blockDim.x)

/// Distinct indices give distinct words.
__global__ void scramble(unsigned* words, int count, unsigned first_index) {
  FOR_EACH(i, count) {
    unsigned word = (first_index + i) * 2654435761U;
    word = (word ^ word >> 15) * 2246822519U;
    words[i] = word ^ word >> 13;
  }
}

__global__ void add_up(const unsigned* words, int count, unsigned long long* total) {
  unsigned long long sum = 0;
  FOR_EACH(i, count) sum += words[i];
  atomicAdd(total, sum);
}

__global__ void count_descents(const unsigned* words, int count, unsigned long long* descents) {
  FOR_EACH(i, count - 1) {
    if (words[i] > words[i + 1]) atomicAdd(descents, 1);
  }
}

unsigned long long reduce(decltype(add_up)* kernel, const unsigned* words, int count) {
  const Array<unsigned long long> result(1, 0);
  kernel<<<kBlocks, kThreads>>>(words, count, result.get());
  return result.read()[0];
}

constexpr int kWordsInAGigabyte = 1 << 28;

void random_bits_are_sorted() {
  constexpr int kWords = kWordsInAGigabyte;
  const Array<unsigned> words(kWords), sorted(kWords);
  scramble<<<kBlocks, kThreads>>>(words.get(), kWords, 0);
  std::size_t bytes = 0;
  OK(cub::DeviceRadixSort::SortKeys(nullptr, bytes, words.get(), sorted.get(), kWords));
  const Array<char> scratch(bytes);
  OK(cub::DeviceRadixSort::SortKeys(scratch.get(), bytes, words.get(), sorted.get(), kWords));
  EXPECT(reduce(count_descents, sorted.get(), kWords) == 0);
  EXPECT(reduce(add_up, sorted.get(), kWords) == reduce(add_up, words.get(), kWords));
}

/// One gigabyte of random bits holds a given word only one time in 16. These 16 hold them all.
void every_word_is_data() {
  const Array<unsigned> words(kWordsInAGigabyte);
  unsigned long long total = 0;
  for (unsigned part = 0; part < 16; ++part) {
    scramble<<<kBlocks, kThreads>>>(words.get(), kWordsInAGigabyte, part * kWordsInAGigabyte);
    total += reduce(add_up, words.get(), kWordsInAGigabyte);
  }
  EXPECT(total == 0xFFFFFFFFULL << 31);
}

struct Record {
  char label;
  double weight;
  short rank;
};

__global__ void write_fields(Record* records) {
  FOR_EACH(i, kCount) {
    records[i].label = 'a';
    records[i].weight = i;
    records[i].rank = 2;
  }
}

__global__ void weigh(Record* records) {
  FOR_EACH(i, kCount) records[i].weight = records[i].weight * records[i].rank + records[i].label;
}

void padding_is_copied() {
  const Array<Record> records(kCount);
  write_fields<<<kBlocks, kThreads>>>(records.get());
  const Array<Record> back_from_the_host(records.read());
  weigh<<<kBlocks, kThreads>>>(back_from_the_host.get());
  EXPECT(back_from_the_host.read().back().weight == 2 * (kCount - 1) + 'a');
}

/// Allocates, writes, reads and frees in stream order, and adds the sum to `total`.
void queue_a_step(cudaStream_t stream, int count, unsigned long long* total) {
  auto* words = reinterpret_cast<unsigned*>(ordered_block(count * sizeof(unsigned), stream));
  scramble<<<kBlocks, kThreads, 0, stream>>>(words, count, 0);
  add_up<<<kBlocks, kThreads, 0, stream>>>(words, count, total);
  OK(cudaFreeAsync(words, stream));
}

void a_graph_allocates() {
  const cudaStream_t stream = new_stream();
  const Array<unsigned long long> direct(1, 0), replayed(1, 0);
  OK(cudaDeviceSynchronize());
  cudaGraph_t graph = nullptr;
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  for (const int count : {kCount, 77}) queue_a_step(stream, count, replayed.get());
  OK(cudaStreamEndCapture(stream, &graph));
  cudaGraphExec_t replay = nullptr;
  OK(cudaGraphInstantiate(&replay, graph));
  for (int step = 0; step < 4; ++step) {
    OK(cudaGraphLaunch(replay, stream));
    for (const int count : {kCount, 77}) queue_a_step(stream, count, direct.get());
  }
  OK(cudaStreamSynchronize(stream));
  EXPECT(replayed.read() == direct.read());
  OK(cudaGraphExecDestroy(replay));
  OK(cudaGraphDestroy(graph));
}

unsigned long long total_of_steps() {
  const cudaStream_t stream = new_stream();
  const Array<unsigned long long> total(1);
  OK(cudaMemsetAsync(total.get(), 0, sizeof(unsigned long long), stream));
  for (int step = 0; step < 40; ++step) queue_a_step(stream, 1 + step * step * 997, total.get());
  OK(cudaStreamSynchronize(stream));
  OK(cudaStreamDestroy(stream));
  return total.read()[0];
}

/// They free more than the quarantine holds, so blocks pass from one to another.
void threads_share_the_heap() {
  const unsigned long long expected = total_of_steps();
  std::vector<std::thread> threads(8);
  for (std::thread& thread : threads) {
    thread = std::thread([expected] { EXPECT(total_of_steps() == expected); });
  }
  for (std::thread& thread : threads) thread.join();
}

void the_device_is_reset() {
  const unsigned long long expected = total_of_steps();
  scramble<<<kBlocks, kThreads>>>(device_array<unsigned>(kCount), kCount, 0);
  OK(cudaDeviceReset());
  EXPECT(total_of_steps() == expected);
}

int main(int argc, char** argv) {
  const Checks checks = {
      CHECK(random_bits_are_sorted), CHECK(every_word_is_data),     CHECK(padding_is_copied),
      CHECK(a_graph_allocates),      CHECK(threads_share_the_heap), CHECK(the_device_is_reset),
  };
  run_checks(checks, argc, argv);
}
