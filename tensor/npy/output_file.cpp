#include "npy/output_file.h"

#include <fcntl.h>
#include <kbest/error.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <optional>
#include <random>
#include <system_error>
#include <utility>

namespace kbest::npy {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void ThrowSystemError(int code) { throw std::system_error(code, std::generic_category()); }

int Checked(int result) {
    if (result < 0) ThrowSystemError(errno);
    return result;
}

// The descriptor that a name in /dev/fd stands for.
std::optional<int> NamedDescriptor(const fs::path& path) {
    if (std::error_code ignored; !fs::equivalent(path.parent_path(), "/dev/fd", ignored)) return std::nullopt;
    const std::string name = path.filename().string();
    int descriptor = -1;
    if (std::from_chars(name.data(), name.data() + name.size(), descriptor).ptr != name.data() + name.size())
        return std::nullopt;
    return descriptor;
}

// Follows links one at a time, since the last may dangle, and stops at a descriptor's name.
fs::path FollowLinks(fs::path path) {
    constexpr int kMaxLinks = 40;
    std::error_code ignored;
    for (int links = 0; fs::is_symlink(path, ignored) && !NamedDescriptor(path); ++links) {
        if (links == kMaxLinks) ThrowSystemError(ELOOP);
        path = path.parent_path() / fs::read_symlink(path);
    }
    return path;
}

}  // namespace

OutputFile::OutputFile(const fs::path& path) : target_(FollowLinks(path)) {
    // Sharing the descriptor keeps its position, so a shell's > and >> both work.
    if (const std::optional<int> named = NamedDescriptor(target_)) {
        descriptor_ = Checked(fcntl(*named, F_DUPFD_CLOEXEC, 0));
        return;
    }
    struct stat old = {};
    if (stat(path.c_str(), &old) != 0) {
        if (errno != ENOENT || path.empty()) ThrowSystemError(errno);
        CreateTemporary(0666);
    } else if (!S_ISREG(old.st_mode)) {
        descriptor_ = Checked(open(path.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY));
    } else {
        // A rename alone would replace a write-protected file.
        Checked(faccessat(AT_FDCWD, target_.c_str(), W_OK, AT_EACCESS));
        CreateTemporary(0600);
        // Only root may keep the owner, and some file systems have no modes. If the group cannot be kept
        // either, its rights do not pass to another group.
        const bool keptGroup = fchown(descriptor_, old.st_uid, old.st_gid) == 0 ||
                               fchown(descriptor_, static_cast<uid_t>(-1), old.st_gid) == 0;
        fchmod(descriptor_, old.st_mode & (keptGroup ? 0777 : 0707));
    }
}

OutputFile::~OutputFile() {
    if (descriptor_ >= 0) close(descriptor_);
    if (!temporary_.empty()) unlink(temporary_.c_str());
}

void OutputFile::CreateTemporary(unsigned mode) {
    std::random_device random;
    fs::path name = target_.parent_path() / MakeMessage(".kbest-", random(), '-', random(), ".tmp");
    descriptor_ = Checked(open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
    temporary_ = std::move(name);
}

void OutputFile::Write(std::span<const std::byte> bytes) const {
    while (!bytes.empty()) {
        const ssize_t written = write(descriptor_, bytes.data(), bytes.size());
        if (written >= 0) {
            bytes = bytes.subspan(written);
        } else if (errno != EINTR) {
            ThrowSystemError(errno);
        }
    }
}

void OutputFile::Commit() {
    // Without the sync, a crash could leave the new name on a file whose data never reached the disk.
    if (!temporary_.empty() && fsync(descriptor_) != 0 && errno != EINVAL) ThrowSystemError(errno);
    Checked(close(std::exchange(descriptor_, -1)));
    if (temporary_.empty()) return;
    fs::rename(temporary_, target_);
    temporary_.clear();
}

}  // namespace kbest::npy
