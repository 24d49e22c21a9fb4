// Compares binary output byte by byte, or as an array of floats once it has varied like one.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <sstream>
#include <utility>

#include "cli/hunt/compare/output_model.h"

namespace strata::detail::hunting {
namespace {

/// A byte that varies makes its whole word noise, since a counter carries into its neighbours.
constexpr std::size_t kWord = 4;
constexpr double kDoubleRoundingNoise = 1e-10;

/// `width` is that of a float or a double. It is NaN past the end.
double number_at(std::string_view bytes, std::size_t offset, std::size_t width) {
  offset -= offset % width;
  if (offset + width > bytes.size()) return std::nan("");
  float narrow = 0;
  double wide = 0;
  if (width == sizeof(float)) {
    std::memcpy(&narrow, &bytes[offset], sizeof narrow);
  } else {
    std::memcpy(&wide, &bytes[offset], sizeof wide);
  }
  // Small integers read as subnormal numbers, and must not pass for rounding.
  const int kind = width == sizeof(float) ? std::fpclassify(narrow) : std::fpclassify(wide);
  if (kind == FP_SUBNORMAL) return std::nan("");
  return width == sizeof(float) ? narrow : wide;
}

/// Of two outputs of one size. A whole word takes no call.
bool same_word(std::string_view first, std::string_view second, std::size_t offset) {
  if (offset + kWord > first.size()) return first.substr(offset) == second.substr(offset);
  return std::memcmp(&first[offset], &second[offset], kWord) == 0;
}

std::string hex_at(std::string_view bytes, std::size_t offset) {
  std::string text;
  for (const char byte : bytes.substr(offset, 4 * kWord)) {
    std::array<char, 4> digits{};
    std::snprintf(digits.data(), digits.size(), "%02x ", static_cast<unsigned char>(byte));
    text += digits.data();
  }
  text.pop_back();
  return text;
}

class BinaryModel final : public OutputModel {
 public:
  BinaryModel(std::string content, Tolerance tolerance)
      : content_(std::move(content)),
        tolerance_(tolerance),
        noisy_words_(content_.size() / kWord + 1) {}

  std::optional<Difference> compare(std::string_view content) const override {
    if (content.size() != content_.size()) {
      return Difference{Evidence::kValue, "its size", std::to_string(content_.size()) + " bytes",
                        std::to_string(content.size()) + " bytes"};
    }
    const std::size_t offset = next_change(content, 0);
    if (offset >= content.size()) return std::nullopt;
    return Difference{Evidence::kValue, "byte " + std::to_string(offset), hex_at(content_, offset),
                      hex_at(content, offset)};
  }

  void learn(std::string_view content) override {
    if (content.size() != content_.size()) return;
    if (!learn_rounding(content, sizeof(double), kDoubleRoundingNoise)) {
      learn_rounding(content, sizeof(float), kRoundingNoise);
    }
    if (width_ != 0 && shows_cancellation(content)) rounding_.absolute = largest_error_;
    for (std::size_t offset = next_change(content, 0); offset < content.size();
         offset = next_change(content, offset + kWord)) {
      noisy_words_[offset / kWord] = true;
      ++noisy_word_count_;
    }
  }

  OutputCoverage coverage() const override {
    using Kind = NoisyPlace::Kind;
    OutputCoverage coverage;
    const std::size_t noisy_bytes = std::min(kWord * noisy_word_count_, content_.size());
    coverage.has_content = true;
    if (noisy_bytes > 0) {
      // Two runs leave some random words equal, such as zeros, so most of them stands for all.
      coverage.is_all_noise = 2 * noisy_bytes > content_.size() - header_size();
      coverage.noisy.push_back({coverage.is_all_noise ? Kind::kWildResult : Kind::kLooseResult,
                                std::to_string(noisy_bytes) + " of its bytes"});
    }
    coverage.has_wild_result = coverage.is_all_noise;
    coverage.has_steady_result = !coverage.is_all_noise;
    if (width_ != 0) {
      std::ostringstream text;
      text << "the last bits of its floating-point numbers";
      if (rounding_.absolute > 0) text << ", and any change of up to " << rounding_.absolute;
      coverage.noisy.push_back({Kind::kLooseResult, text.str()});
    }
    return coverage;
  }

 private:
  /// What comes before the first noise is a header if it is mostly text, as that of a .npy file is.
  [[nodiscard]] std::size_t header_size() const {
    const std::size_t words = std::ranges::find(noisy_words_, true) - noisy_words_.begin();
    const std::string_view head = std::string_view(content_).substr(0, kWord * words);
    const std::size_t letters = std::ranges::count_if(
        head, [](char byte) { return byte == '\n' || (byte >= ' ' && byte <= '~'); });
    return 4 * letters > 3 * head.size() ? head.size() : 0;
  }

  /// The first word from `offset` on that differs beyond the noise, or the size.
  [[nodiscard]] std::size_t next_change(std::string_view content, std::size_t offset) const {
    const std::string_view first = content_;
    const Tolerance allowed{tolerance_.relative + rounding_.relative,
                            tolerance_.absolute + rounding_.absolute};
    for (; offset < content.size(); offset += kWord) {
      if (same_word(first, content, offset)) continue;
      if (noisy_words_[offset / kWord]) continue;
      if (width_ == 0 ||
          !allowed.accepts(number_at(first, offset, width_), number_at(content, offset, width_))) {
        return offset;
      }
    }
    return content.size();
  }

  /// A sum that cancels is small, but its error is as large as the others'. Allowing every number
  /// that much hides changes in the small ones, so it waits until such a sum has been seen.
  [[nodiscard]] bool shows_cancellation(std::string_view content) const {
    for (std::size_t offset = next_change(content, 0); offset < content.size();
         offset = next_change(content, offset + kWord)) {
      const double error = number_at(content_, offset, width_) - number_at(content, offset, width_);
      if (std::abs(error) <= largest_error_) return true;
    }
    return false;
  }

  /// Takes the output for numbers of this width if most of its changes are then below `bound`.
  bool learn_rounding(std::string_view content, std::size_t width, double bound) {
    if (width < width_ && !compare(content)) return true;
    std::size_t changes = 0;
    std::size_t small_changes = 0;
    Tolerance seen;
    for (std::size_t offset = 0; offset < content.size(); offset += width) {
      if (content.substr(offset, width) == std::string_view(content_).substr(offset, width)) {
        continue;
      }
      ++changes;
      const double before = number_at(content_, offset, width);
      const double after = number_at(content, offset, width);
      const double change = relative_change(before, after);
      if (change < bound) {
        ++small_changes;
        seen.relative = std::max(seen.relative, kNoiseMargin * change);
        seen.absolute = std::max(seen.absolute, std::abs(before - after));
      }
    }
    // Every other float is the low half of a double, so doubles must explain nearly everything.
    const std::size_t needed = width == sizeof(double) ? changes - changes / 10 : changes / 2 + 1;
    if (changes == 0 || small_changes < needed || (width_ != 0 && width > width_)) return false;
    if (width != width_) {
      rounding_ = {};
      largest_error_ = 0;
    }
    width_ = width;
    rounding_.relative = std::max(rounding_.relative, seen.relative);
    largest_error_ = std::max(largest_error_, seen.absolute);
    return true;
  }

  const std::string content_;
  const Tolerance tolerance_;
  std::vector<bool> noisy_words_;
  std::size_t noisy_word_count_ = 0;
  std::size_t width_ = 0;  ///< Of its numbers, once it is known to hold numbers.
  Tolerance rounding_;
  double largest_error_ = 0;  ///< Of the changes that were rounding.
};

}  // namespace

std::unique_ptr<OutputModel> model_binary(std::string content, Tolerance tolerance) {
  return std::make_unique<BinaryModel>(std::move(content), tolerance);
}

}  // namespace strata::detail::hunting
