#include "trace/line_reader.h"

#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/bytes.h"
#include "base/errno_text.h"
#include "base/status.h"

namespace strata::detail {
namespace {

constexpr unsigned kReadBytes = 256 * kKiB;
constexpr std::string_view kUtf8ByteOrderMark = "\xEF\xBB\xBF";

/// The first bytes of files that people mistake for a log.
constexpr std::array<std::pair<std::string_view, std::string_view>, 5> kOtherFormats{{
    {"PK\x03\x04", "a zip archive or a workbook; extract the log or save the sheet as CSV"},
    {"\xD0\xCF\x11\xE0", "an Excel workbook; save the sheet as CSV"},
    {"\x28\xB5\x2F\xFD", "compressed with zstd; decompress it or use gzip"},
    {"\xFD\x37zXZ", "compressed with xz; decompress it or use gzip"},
    {"BZh9", "compressed with bzip2; decompress it or use gzip"},
}};

/// Names the format, since the first line of such a file would tell a reader nothing.
void refuse_other_formats(const std::string& name, std::string_view start) {
  for (const auto& [magic, format] : kOtherFormats) {
    if (start.starts_with(magic)) fail(Status::kInvalidValue, name + " is " + std::string(format));
  }
  constexpr char kLatestPickleProtocol = 5;
  if (start.size() > 1 && start[0] == '\x80' && start[1] >= 2 &&
      start[1] <= kLatestPickleProtocol) {
    fail(Status::kInvalidValue,
         name +
             " is a Python pickle. To read a PyTorch memory snapshot, install Strata's Python "
             "package with pip, and give the file to its command: python3 -m strata_alloc "
             "replay FILE --device=sim");
  }
}

}  // namespace

void LineReader::Closer::operator()(gzFile_s* file) const { gzclose(file); }

LineReader::LineReader(const std::string& path, const TraceLimits& limits)
    : name_(path == "-" ? "standard input" : path),
      limits_(limits),
      piece_(kReadBytes, '\0'),
      file_(path == "-" ? gzdopen(dup(STDIN_FILENO), "rb") : gzopen(path.c_str(), "rbe")) {
  if (file_ == nullptr) fail_with_errno("open " + name_);
  // Compression hardly ever adds bytes, so this file need not be read to be refused.
  struct stat status {};
  if (path != "-" && stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
      static_cast<std::uint64_t>(status.st_size) > limits.text_bytes) {
    fail(Status::kInvalidValue,
         name_ + " is larger than the limit of " + format_bytes(limits.text_bytes));
  }
}

std::optional<std::string_view> LineReader::next() {
  if (std::exchange(after_carriage_return_, false)) {
    while (position_ == text_.size() && read_more()) {
    }
    if (position_ < text_.size() && text_[position_] == '\n') ++position_;
  }

  std::size_t length = 0;
  bool has_ending = false;
  do {
    const std::string_view rest = std::string_view(text_).substr(position_);
    const auto* const end = std::find_if(rest.begin() + length, rest.end(),
                                         [](char byte) { return byte == '\n' || byte == '\r'; });
    length = end - rest.begin();
    has_ending = end != rest.end();
    if (length > limits_.line_bytes) {
      fail_at(line_number_ + 1,
              "the line is longer than the limit of " + format_bytes(limits_.line_bytes));
    }
  } while (!has_ending && read_more());
  if (!has_ending && length == 0) return std::nullopt;

  std::string_view line = std::string_view(text_).substr(position_, length);
  after_carriage_return_ = has_ending && text_[position_ + length] == '\r';
  position_ += length + (has_ending ? 1 : 0);
  ++line_number_;
  lacks_ending_ = !has_ending;
  // Files that were joined have a mark on a later line too, and `copy` ends its output with Ctrl-Z.
  while (line.starts_with(kUtf8ByteOrderMark)) line.remove_prefix(kUtf8ByteOrderMark.size());
  if (!has_ending && line.ends_with('\x1A')) line.remove_suffix(1);
  return line;
}

void LineReader::fail_at(std::uint64_t line, const std::string& problem) const {
  fail(Status::kInvalidValue, name_ + ", line " + std::to_string(line) + ": " + problem);
}

bool LineReader::read_more() {
  text_.erase(0, std::exchange(position_, 0));
  const std::string_view piece = read_piece();
  if (!decoder_) {
    refuse_other_formats(name_, piece);
    decoder_.emplace(piece);
  }
  if (piece.empty() && bytes_read_ % decoder_->unit_bytes() != 0) {
    fail_at(line_number_ + 1, "the file ends in the middle of a UTF-16 character");
  }
  const std::string_view text = decoder_->decode(piece);
  text_ += text;
  return !piece.empty() || !text.empty();
}

std::string_view LineReader::read_piece() {
  const int count = gzread(file_.get(), piece_.data(), kReadBytes);
  int error = Z_OK;
  if (count <= 0) gzerror(file_.get(), &error);
  if (error != Z_OK) fail_reading(error);
  bytes_read_ += count;
  if (bytes_read_ > limits_.text_bytes) {
    fail_at(line_number_ + 1,
            "the text is larger than the limit of " + format_bytes(limits_.text_bytes));
  }
  return std::string_view(piece_).substr(0, count);
}

void LineReader::fail_reading(int zlib_error) const {
  if (zlib_error == Z_ERRNO) fail_with_errno("read " + name_);
  if (zlib_error != Z_BUF_ERROR) fail_at(line_number_ + 1, "the gzip data is corrupt from here on");
  fail_at(line_number_ + 1, "the gzip file is cut off here; zcat recovers the rows before this");
}

}  // namespace strata::detail
