#include "line_reader.h"

#include <kbest/error.h>
#include <kbest/text.h>
#include <unistd.h>

#include <cerrno>
#include <string_view>
#include <system_error>
#include <utility>

namespace kbest::command {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kByteOrderMark = "\uFEFF";

[[noreturn]] void FailToRead(const fs::path& path, int cause) {
    throw IOError(MakeMessage("cannot read ", path.string(), ": ", std::generic_category().message(cause)));
}

}  // namespace

LineReader::LineReader(std::vector<fs::path> paths, std::istream& standardInput)
    : paths_(std::move(paths)), standardInput_(standardInput) {
    if (paths_.empty()) paths_ = {"-"};
    for (const fs::path& path : paths_) {
        if (path != "-" && access(path.c_str(), R_OK) != 0) FailToRead(path, errno);
        if (path != "-" && fs::is_directory(path)) FailToRead(path, EISDIR);
        std::error_code error;
        const std::uint64_t bytes = fs::file_size(path == "-" ? "/dev/stdin" : path, error);
        totalBytes_ = totalBytes_ && !error ? std::optional(*totalBytes_ + bytes) : std::nullopt;
    }
}

void LineReader::OpenNext() {
    const fs::path& path = paths_[opened_++];
    file_.close();
    if (path != "-" && file_.open(path, std::ios::in | std::ios::binary) == nullptr) FailToRead(path, errno);
    // Reading through std::cin itself would flush std::cout, which another thread is writing.
    source_ = path == "-" ? standardInput_.rdbuf() : &file_;
    name_ = path == "-" ? "standard input" : path.string();
    number_ = 0;
}

bool LineReader::Next(Line& line) {
    while (source_ != nullptr || opened_ < paths_.size()) {
        if (source_ == nullptr) OpenNext();
        line = {.file = name_, .number = ++number_, .text = {}};
        int byte = 0;
        while ((byte = source_->sbumpc()) != EOF) {
            ++line.bytes;
            if (byte == '\n') break;
            if (line.text.size() <= kMaxLineBytes + kByteOrderMark.size() + 1)
                line.text += static_cast<char>(byte);
        }
        if (number_ == 1 && (line.text.starts_with("\xFF\xFE") || line.text.starts_with("\xFE\xFF")))
            throw IOError(MakeMessage("cannot read ", name_, ": it is in UTF-16 but must be in UTF-8"));
        if (number_ == 1 && line.text.starts_with(kByteOrderMark)) line.text.erase(0, kByteOrderMark.size());
        if (byte == EOF) source_ = nullptr;
        if (byte == EOF && line.text.empty()) continue;
        if (line.text.ends_with('\r')) line.text.pop_back();
        return true;
    }
    return false;
}

}  // namespace kbest::command
