// A file of a model folder, open for reading.
#pragma once

#include <kbest/error.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

namespace kbest::translate {

// Throws an IOError that names the file.
template <class... Parts>
[[noreturn]] void FailToRead(const std::string& name, const Parts&... parts) {
    throw IOError(MakeMessage("Translator: cannot read ", name, ": ", parts...));
}

// Whether the folder has such an entry. A link whose target is gone counts, so that opening it says so.
bool IsPresent(const std::filesystem::path& path);

class File {
public:
    // Follows links. It refuses all but a regular file, and never waits for the writer of a pipe.
    explicit File(const std::filesystem::path& path);
    ~File();
    File(const File&) = delete;
    File& operator=(const File&) = delete;

    const std::string& Name() const { return name_; }
    std::int64_t Size() const { return size_; }

    // Refuses a file of more than `limit` bytes.
    std::string ReadAll(std::int64_t limit) const;

    // These two take a range within Size().
    void Read(std::int64_t offset, std::int64_t bytes, void* destination) const;
    // Takes no memory until the bytes are read, and gives it back when the last pointer goes.
    std::shared_ptr<const void> Map(std::int64_t offset, std::int64_t bytes) const;

private:
    std::string name_;
    int descriptor_;
    std::int64_t size_ = 0;
};

}  // namespace kbest::translate
