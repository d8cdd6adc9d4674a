// The lines of several files, one at a time and in bounded memory.
#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <vector>

namespace kbest::command {

struct Line {
    std::string file;
    std::int64_t number = 0;  // in its file, from 1
    // Without \n or \r\n, or a file's byte order mark. Of a line past kMaxLineBytes, only enough to show
    // that.
    std::string text;
    std::uint64_t bytes = 0;  // that it took in the file
};

class LineReader {
public:
    // "-" is `standardInput`, and so is an empty list. Throws IOError for a file that cannot be read.
    LineReader(std::vector<std::filesystem::path> paths, std::istream& standardInput);

    // Nothing if an input is not a regular file.
    std::optional<std::uint64_t> TotalBytes() const { return totalBytes_; }

    // Reads no further than the line's end, so a pipe's line needs none after it. Returns false at the end.
    bool Next(Line& line);

private:
    void OpenNext();

    std::vector<std::filesystem::path> paths_;
    std::istream& standardInput_;
    std::optional<std::uint64_t> totalBytes_ = 0;

    std::size_t opened_ = 0;
    std::filebuf file_;
    std::streambuf* source_ = nullptr;
    std::string name_;
    std::int64_t number_ = 0;
};

}  // namespace kbest::command
