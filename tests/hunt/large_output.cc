// Writes a large output for `strata hunt`, and holds little memory itself.
//
//   large_output FORM BYTES correct|faulty [FILE]
//
// If it is faulty, one value in the middle is NaN unless an uninitialized byte is 0.
#include <unistd.h>

#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>

#include "preload/driver/stand_in.h"

namespace {

using namespace strata;
using namespace strata::detail;

/// Differs from run to run.
const std::uint64_t kSeed = getpid();

std::uint64_t scramble(std::uint64_t number) {
  number = (number + 1) * 0x9e3779b97f4a7c15;
  return (number ^ number >> 32) * 0x9e3779b97f4a7c15 >> 32;
}

std::uint64_t jitter(std::uint64_t row) { return scramble(row + (kSeed << 32)); }

/// Every row is as wide as the others, so every run has as many.
std::string digits(std::uint64_t number, std::size_t count) {
  std::string text(count, '0');
  for (; count > 0; number /= 10) text[--count] += static_cast<char>(number % 10);
  return text;
}

std::string word(std::uint64_t number) {
  std::string text = digits(number, 7);
  for (char& letter : text) letter += 'p' - '0';
  return text;
}

/// What stands in a row: `fraction` is 0.123456, or "nan" where the fault shows.
struct Row {
  std::uint64_t number;
  bool is_wrong;

  [[nodiscard]] std::string fraction() const {
    return is_wrong ? "nan" : "0." + digits(scramble(number) % 900000 + 100000, 6);
  }
  [[nodiscard]] std::string step() const { return digits(number, 7) + " " + fraction() + "\n"; }
};

const std::map<std::string, std::string (*)(Row)> kForms{
    {"table", [](Row row) { return row.step(); }},
    {"column", [](Row row) { return row.fraction() + "\n"; }},
    {"digits",
     [](Row row) { return (row.is_wrong ? "nan" : digits(scramble(row.number), 1)) + "\n"; }},
    {"long_lines",
     [](Row row) { return row.fraction() + (row.number % 800000 == 799999 ? "\n" : ","); }},
    {"wordings", [](Row row) { return word(row.number) + " " + row.fraction() + "\n"; }},
    {"noisy_wordings",
     [](Row row) {
       return word(row.number) + " " + row.fraction() + " " + "p" + digits(kSeed, 5) + "\n";
     }},
    {"shuffled", [](Row row) { return row.step(); }},
    {"last_digits",
     [](Row row) {
       return row.fraction() + (row.is_wrong ? "" : digits(jitter(row.number), 2)) + "\n";
     }},
    {"floats",
     [](Row row) {
       float value = row.is_wrong ? NAN : static_cast<float>(scramble(row.number) % 1000 + 1);
       if (jitter(row.number) % 2 == 0) value = std::nextafter(value, 0.0F);
       return std::string(reinterpret_cast<const char*>(&value), sizeof value);
     }},
};

}  // namespace

int main(int argc, char** argv) {
  if (argc < 4 || !kForms.contains(argv[1])) return 2;
  stand_in::open_device();
  Address flag = 0;
  cuMemAlloc_v2(&flag, 1);
  const bool is_wrong =
      argv[3] == std::string("faulty") && *static_cast<volatile char*>(pointer_to(flag)) != 0;

  const auto spell = kForms.at(argv[1]);
  constexpr std::uint64_t kShuffledRows = 1024;
  const std::uint64_t rows = std::strtoull(argv[2], nullptr, 10) / spell({0, false}).size() /
                             kShuffledRows * kShuffledRows;
  const std::uint64_t shuffle = argv[1] == std::string("shuffled") ? kSeed % kShuffledRows : 0;
  std::FILE* const file = argc > 4 ? std::fopen(argv[4], "w") : stdout;
  if (file == nullptr) return 2;
  for (std::uint64_t position = 0; position < rows; ++position) {
    const std::uint64_t row = position ^ shuffle;
    const std::string text = spell({row, is_wrong && row == rows / 2});
    std::fwrite(text.data(), 1, text.size(), file);
  }
  return std::fclose(file);
}
