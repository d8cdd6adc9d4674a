#include "folder/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace kbest::translate {
namespace {

std::string Cause(int number) { return std::generic_category().message(number); }

}  // namespace

bool IsPresent(const std::filesystem::path& path) {
    std::error_code ignored;
    return std::filesystem::symlink_status(path, ignored).type() != std::filesystem::file_type::not_found;
}

File::File(const std::filesystem::path& path)
    : name_(path.string()), descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)) {
    if (descriptor_ < 0) {
        const int number = errno;
        FailToRead(name_, number == ENOENT && IsPresent(path) ? "it is a link to nothing" : Cause(number));
    }
    struct stat status = {};
    if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
        close(descriptor_);
        FailToRead(name_, S_ISDIR(status.st_mode) ? "it is a directory" : "it is not a regular file");
    }
    size_ = status.st_size;
}

File::~File() { close(descriptor_); }

std::string File::ReadAll(std::int64_t limit) const {
    if (size_ > limit) FailToRead(name_, "it has ", size_, " bytes but the limit is ", limit);
    std::string bytes(static_cast<std::size_t>(size_), '\0');
    Read(0, size_, bytes.data());
    return bytes;
}

void File::Read(std::int64_t offset, std::int64_t bytes, void* destination) const {
    for (std::int64_t done = 0; done < bytes;) {
        const ssize_t got = pread(descriptor_, static_cast<char*>(destination) + done,
                                  static_cast<std::size_t>(bytes - done), offset + done);
        if (got == 0) FailToRead(name_, "it was cut short while it was being read");
        if (got < 0 && errno != EINTR) FailToRead(name_, Cause(errno));
        if (got > 0) done += got;
    }
}

std::shared_ptr<const void> File::Map(std::int64_t offset, std::int64_t bytes) const {
    // A mapping starts at a page's boundary.
    const std::int64_t lead = offset % sysconf(_SC_PAGESIZE);
    const auto length = static_cast<std::size_t>(lead + bytes);
    void* start = mmap(nullptr, length, PROT_READ, MAP_PRIVATE, descriptor_, offset - lead);
    if (start == MAP_FAILED) {
        if (errno != ENOMEM) FailToRead(name_, "it cannot be mapped: ", Cause(errno));
        throw OutOfMemory(MakeMessage("Translator: there is no room to map ", bytes, " bytes of ", name_));
    }
    const std::shared_ptr<void> mapping(start, [length](void* pages) { munmap(pages, length); });
    return {mapping, static_cast<const char*>(start) + lead};
}

}  // namespace kbest::translate
