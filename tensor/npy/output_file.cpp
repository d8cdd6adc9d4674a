#include "npy/output_file.h"

#include <fcntl.h>
#include <kbest/error.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <cstdio>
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

// Unlike fs::equivalent, it also compares pipes and devices.
bool IsOneFile(const fs::path& a, const fs::path& b) {
    struct stat first = {};
    struct stat second = {};
    return stat(a.c_str(), &first) == 0 && stat(b.c_str(), &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

// The only path to a file that has no name.
constexpr const char* kOpenFiles = "/proc/self/fd/";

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
    } else if (!S_ISREG(old.st_mode)) {
        // The text of a link in /proc need not be a path, so the system follows the links here.
        target_ = path;
        if (S_ISFIFO(old.st_mode)) {
            // Opening a pipe waits for its reader, who may be waiting for an earlier output. So Write opens
            // it.
            Checked(faccessat(AT_FDCWD, target_.c_str(), W_OK, AT_EACCESS));
        } else {
            OpenDirectly();
        }
        return;
    } else {
        // A rename alone would replace a write-protected file.
        Checked(faccessat(AT_FDCWD, target_.c_str(), W_OK, AT_EACCESS));
    }
    // If the folder itself is at fault, this reports it before any output has been written.
    Checked(faccessat(AT_FDCWD, Folder().c_str(), W_OK, AT_EACCESS));
    const bool isUnnamed = access(kOpenFiles, X_OK) == 0 && OpenDraft(Folder(), O_TMPFILE);
    draft_ = isUnnamed ? Draft::kUnnamed : Draft::kHidden;
}

OutputFile::~OutputFile() {
    if (!newName_.empty()) unlink(newName_.c_str());
    if (!oldName_.empty()) unlink(oldName_.c_str());
    if (descriptor_ >= 0) close(descriptor_);
    if (oldDescriptor_ >= 0) close(oldDescriptor_);
}

fs::path OutputFile::Folder() const { return target_.has_parent_path() ? target_.parent_path() : "."; }

fs::path OutputFile::HiddenName() const {
    std::random_device random;
    return Folder() / MakeMessage(".kbest-", random(), '-', random(), ".tmp");
}

void OutputFile::OpenDirectly() {
    descriptor_ = Checked(open(target_.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY));
}

void OutputFile::OpenHidden() {
    fs::path name = HiddenName();
    if (!OpenDraft(name, O_CREAT | O_EXCL)) ThrowSystemError(errno);
    newName_ = std::move(name);
}

// Creates the new file with the old one's owner and permissions. On failure errno says why.
bool OutputFile::OpenDraft(const fs::path& path, int flags) {
    struct stat old = {};
    const bool hasOld = stat(target_.c_str(), &old) == 0;
    descriptor_ = open(path.c_str(), O_WRONLY | O_CLOEXEC | flags, hasOld ? 0600 : 0666);
    if (descriptor_ < 0) return false;
    if (hasOld) {
        // Only root may keep the owner, and some file systems have no modes. If the group cannot be kept
        // either, its rights do not pass to another group.
        const bool keptGroup = fchown(descriptor_, old.st_uid, old.st_gid) == 0 ||
                               fchown(descriptor_, static_cast<uid_t>(-1), old.st_gid) == 0;
        fchmod(descriptor_, old.st_mode & (keptGroup ? 0777 : 0707));
    }
    return true;
}

bool OutputFile::HasSameTarget(const OutputFile& other) const {
    // A name such as /dev/fd/3 that the caller never opened may stand for the other's own descriptor.
    return IsOneFile(target_, other.target_) ||
           IsOneFile(target_, MakeMessage(kOpenFiles, other.descriptor_)) ||
           (target_.filename() == other.target_.filename() && IsOneFile(Folder(), other.Folder()));
}

void OutputFile::Write(std::span<const std::byte> bytes) {
    if (descriptor_ < 0 && draft_ == Draft::kNone) OpenDirectly();
    if (descriptor_ < 0 && draft_ == Draft::kHidden) OpenHidden();
    while (!bytes.empty()) {
        const ssize_t written = write(descriptor_, bytes.data(), bytes.size());
        if (written >= 0) {
            bytes = bytes.subspan(written);
        } else if (errno != EINTR) {
            ThrowSystemError(errno);
        }
    }
}

void OutputFile::Finish() {
    // Without the sync, a crash could leave the new name on a file whose data never reached the disk.
    if (draft_ != Draft::kNone && fsync(descriptor_) != 0 && errno != EINVAL) ThrowSystemError(errno);
    // Closing an unnamed file would delete it.
    if (draft_ != Draft::kUnnamed) Checked(close(std::exchange(descriptor_, -1)));
}

// Names the unnamed file. On failure errno says why.
bool OutputFile::LinkAs(const fs::path& name) const {
    const std::string source = MakeMessage(kOpenFiles, descriptor_);
    return linkat(AT_FDCWD, source.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

void OutputFile::Install(bool mayUndo) {
    if (draft_ == Draft::kNone) return;
    // Freeing a large file is slow. Held open, it is freed only after the hidden names have gone.
    oldDescriptor_ = open(target_.c_str(), O_PATH | O_CLOEXEC);
    if (draft_ == Draft::kUnnamed) {
        isCreated_ = LinkAs(target_);
        if (isCreated_) return;
        // A link cannot replace a file. Only a rename can, and that needs a name to start from.
        fs::path name = HiddenName();
        if (!LinkAs(name)) ThrowSystemError(errno);
        newName_ = std::move(name);
    }
    if (mayUndo && fs::is_regular_file(target_)) return ReplaceAndKeepOld();
    fs::rename(newName_, target_);
    newName_.clear();
    isCreated_ = oldDescriptor_ < 0;
}

void OutputFile::ReplaceAndKeepOld() {
    if (renameat2(AT_FDCWD, newName_.c_str(), AT_FDCWD, target_.c_str(), RENAME_EXCHANGE) == 0) {
        return oldName_.swap(newName_);
    }
    // Some file systems, such as NFS, cannot exchange two names. Any other cause stops these renames too.
    fs::path name = HiddenName();
    fs::rename(target_, name);
    oldName_ = std::move(name);
    fs::rename(newName_, target_);
    newName_.clear();
}

void OutputFile::Undo() noexcept {
    if (!oldName_.empty()) {
        // Should even this fail, the hidden name is the old file's last, and must stay.
        std::rename(oldName_.c_str(), target_.c_str());
        oldName_.clear();
    } else if (isCreated_) {
        unlink(target_.c_str());
    }
}

}  // namespace kbest::npy
