// A file that changes only when all of it has been written.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

namespace kbest::npy {

// A regular file is written beside its place and renamed into it, through any symbolic links and with the old
// file's permissions. A device, a pipe or a descriptor's name such as /dev/stdout is written directly.
// Failures throw std::system_error.
class OutputFile {
public:
    explicit OutputFile(const std::filesystem::path& path);
    // Removes what was not committed.
    ~OutputFile();

    OutputFile(const OutputFile&) = delete;
    OutputFile& operator=(const OutputFile&) = delete;

    void Write(std::span<const std::byte> bytes) const;
    void Commit();

private:
    void CreateTemporary(unsigned mode);

    int descriptor_ = -1;
    std::filesystem::path target_;
    std::filesystem::path temporary_;  // empty when writing directly
};

}  // namespace kbest::npy
