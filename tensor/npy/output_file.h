// A file that changes only when all of it has been written.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

namespace kbest::npy {

// A regular file is written beside its place and moved into it, through any symbolic links and with the old
// file's permissions. A device, a pipe or a descriptor's name such as /dev/stdout is written directly.
// Until Install the new file has no name (O_TMPFILE), so even SIGKILL leaves nothing behind. Hidden
// .kbest-*.tmp names exist only while Install replaces a file, or from the first Write on a file system with
// no unnamed files, such as NFS. The caller holds its thread's signals for that time: see HeldSignals.
// Call Write, Finish and Install, in that order. Failures throw std::system_error.
class OutputFile {
public:
    // Where the bytes are until Install.
    enum class Draft {
        kUnnamed,  // in a file with no name, which vanishes however the process ends
        kNone,     // at the target already
        kHidden,   // in a hidden file that the first Write makes, where the file system has no unnamed ones
    };

    // Changes nothing that can be seen in the folder.
    explicit OutputFile(const std::filesystem::path& path);
    // Removes its hidden files.
    ~OutputFile();

    OutputFile(const OutputFile&) = delete;
    OutputFile& operator=(const OutputFile&) = delete;

    Draft GetDraft() const { return draft_; }
    // Whether both lead to one file now, or to one name in one folder.
    bool HasSameTarget(const OutputFile& other) const;

    void Write(std::span<const std::byte> bytes);
    void Finish();
    // With `mayUndo`, the old file keeps a hidden name until Undo or the destructor.
    void Install(bool mayUndo);
    // Takes back an Install(true), or as much of it as was done.
    void Undo() noexcept;

private:
    std::filesystem::path Folder() const;
    std::filesystem::path HiddenName() const;
    void OpenDirectly();
    void OpenHidden();
    bool OpenDraft(const std::filesystem::path& path, int flags);
    bool LinkAs(const std::filesystem::path& name) const;
    void ReplaceAndKeepOld();

    Draft draft_ = Draft::kNone;
    int descriptor_ = -1;
    int oldDescriptor_ = -1;
    bool isCreated_ = false;  // whether Install made a file where there was none
    std::filesystem::path target_;
    std::filesystem::path newName_;  // the hidden names of the new and the old file, while they have one
    std::filesystem::path oldName_;
};

}  // namespace kbest::npy
