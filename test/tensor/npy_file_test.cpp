#include <fcntl.h>
#include <kbest/npy.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstddef>
#include <cstdlib>
#include <fstream>
#include <thread>

#include "helpers.h"

namespace kbest::test {
namespace {

namespace fs = std::filesystem;

// Makes a system call fail in this process whenever one of its arguments has a flag.
void RefuseFlag(unsigned call, unsigned argument, unsigned flag, unsigned error) {
    const unsigned offset = offsetof(seccomp_data, args) + argument * sizeof(std::uint64_t);
    sock_filter steps[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                           BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 3),
                           BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset),
                           BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, flag, 0, 1),
                           BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
                           BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    const sock_fprog filter = {std::size(steps), steps};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0)
        std::abort();
}

// Like NFS, which has no unnamed files and cannot exchange two names. It lasts until the process ends.
void ActAsAPlainFileSystem() {
    RefuseFlag(SYS_openat, 2, O_TMPFILE & ~O_DIRECTORY, EOPNOTSUPP);
    RefuseFlag(SYS_renameat2, 4, RENAME_EXCHANGE, EINVAL);
}

class NpyFile : public ::testing::Test {
protected:
    void SetUp() override {
        std::string name = ::testing::TempDir() + "kbest-npy-XXXXXX";
        ASSERT_NE(mkdtemp(name.data()), nullptr);
        folder = name;
        path = folder / "a.npy";
        other = folder / "b.npy";
    }
    void TearDown() override { fs::remove_all(folder); }

    std::ptrdiff_t FileCount() const { return std::distance(fs::directory_iterator(folder), {}); }

    void ExpectOnlyTheOldFile() const {
        EXPECT_THAT(Ints(ReadNpy(path)), ElementsAre(0, 1));
        EXPECT_EQ(FileCount(), 1);
    }

    // Writes `path` and a new file, and then fails to put `other` in place: it has become a folder meanwhile.
    std::string FailAtTheLastMoment() const {
        const fs::path pipe = folder / "pipe";
        mkfifo(pipe.c_str(), 0600);
        const XTensor moreThanAPipeHolds = Counting({1 << 19}, -1);
        std::thread reader([&] {
            std::ifstream in(pipe);
            in.get();
            fs::create_directory(other);
            ReadNpy(in.unget());
        });
        std::string message = ErrorOf<IOError>([&] {
            WriteNpy({{path, three}, {folder / "new", three}, {other, three}, {pipe, moreThanAPipeHolds}});
        });
        reader.join();
        fs::remove(pipe);
        fs::remove(other);
        return message;
    }

    // The second file passes a limit on the size of files, which raises SIGXFSZ.
    void WriteUntilSignalled() const {
        const rlimit noCore = {0, 0};
        const rlimit small = {1000, 1000};
        setrlimit(RLIMIT_CORE, &noCore);
        setrlimit(RLIMIT_FSIZE, &small);
        const XTensor large = Counting({1000}, -1);
        WriteNpy({{path, three}, {other, large}});
    }

    fs::path folder;
    fs::path path;
    fs::path other;
    const XTensor two = Counting({2}, -1);
    const XTensor three = Counting({3}, -1);
};

TEST_F(NpyFile, ReplacesAFileAndKeepsItsPermissions) {
    const mode_t oldMask = umask(027);
    WriteNpy(path, two);
    umask(oldMask);
    EXPECT_EQ(fs::status(path).permissions(), fs::perms{0640});
    fs::permissions(path, fs::perms{0664});
    WriteNpy(path, three);
    EXPECT_EQ(fs::status(path).permissions(), fs::perms{0664});
    EXPECT_THAT(Ints(ReadNpy(path)), ElementsAre(0, 1, 2));
    EXPECT_EQ(FileCount(), 1);
}

TEST_F(NpyFile, AFailedWriteLeavesTheOldFileWhole) {
    WriteNpy(path, two);
    rlimit old = {};
    ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &old), 0);
    const rlimit small = {1000, old.rlim_max};
    const auto oldHandler = std::signal(SIGXFSZ, SIG_IGN);
    ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &small), 0);
    const std::string message = ErrorOf<IOError>([&] { WriteNpy(path, Counting({1000}, -1)); });
    setrlimit(RLIMIT_FSIZE, &old);
    std::signal(SIGXFSZ, oldHandler);

    EXPECT_EQ(message, "WriteNpy: cannot write " + path.string() + ": File too large");
    EXPECT_REFUSED(WriteNpy(path, XTensor()), "not initialised");
    ExpectOnlyTheOldFile();
}

TEST_F(NpyFile, WritesSeveralFiles) {
    WriteNpy({{path, two}, {other, three}});
    WriteNpy({{path, three}, {other, two}});
    EXPECT_THAT(Ints(ReadNpy(path)), ElementsAre(0, 1, 2));
    EXPECT_THAT(Ints(ReadNpy(other)), ElementsAre(0, 1));
    EXPECT_EQ(FileCount(), 2);
}

TEST_F(NpyFile, ChangesNoFileIfOneFails) {
    WriteNpy(path, two);
    for (const fs::path& bad : {folder / "absent" / "b.npy", fs::path("/dev/full")}) {
        EXPECT_ERROR(IOError, WriteNpy({{path, three}, {other, three}, {bad, three}}), bad.string());
        ExpectOnlyTheOldFile();
    }
    EXPECT_EQ(FailAtTheLastMoment(), "WriteNpy: cannot write " + other.string() + ": Is a directory");
    ExpectOnlyTheOldFile();
}

TEST_F(NpyFile, RefusesTwoNamesOfOneFile) {
    const auto expectRefusal = [&](const fs::path& name) {
        EXPECT_REFUSED(WriteNpy({{name, three}, {path, three}}), "are the same file") << name;
        EXPECT_REFUSED(WriteNpy({{path, three}, {name, three}}), "are the same file") << name;
    };
    fs::create_symlink("a.npy", folder / "link");
    fs::create_directory_symlink(".", folder / "here");
    for (const char* name : {"a.npy", "link", "here/a.npy"}) expectRefusal(folder / name);
    EXPECT_FALSE(fs::exists(path));

    WriteNpy(path, two);
    fs::create_hard_link(path, other);
    for (const char* name : {"link", "b.npy"}) expectRefusal(folder / name);
    const int descriptor = open(path.c_str(), O_WRONLY);
    const fs::path descriptorName = MakeMessage("/dev/fd/", descriptor);
    expectRefusal(descriptorName);
    close(descriptor);
    // That number is now the next that WriteNpy itself gets.
    EXPECT_THROW(WriteNpy({{path, three}, {descriptorName, three}}), Error);
    EXPECT_THAT(Ints(ReadNpy(path)), ElementsAre(0, 1));
}

TEST_F(NpyFile, LeavesNothingWhenKilled) {
    const int unnamed = open(folder.c_str(), O_TMPFILE | O_WRONLY, 0600);
    if (unnamed < 0) GTEST_SKIP() << folder << " has no unnamed files";
    close(unnamed);
    WriteNpy(path, two);
    EXPECT_EXIT((std::signal(SIGXFSZ, [](int) { std::raise(SIGKILL); }), WriteUntilSignalled()),
                ::testing::KilledBySignal(SIGKILL), "");
    ExpectOnlyTheOldFile();
}

TEST_F(NpyFile, KeepsItsPromisesOnAPlainFileSystem) {
    WriteNpy(path, two);
    EXPECT_EXIT((ActAsAPlainFileSystem(), WriteUntilSignalled()), ::testing::KilledBySignal(SIGXFSZ), "");
    ExpectOnlyTheOldFile();
    EXPECT_EXIT((ActAsAPlainFileSystem(), std::fputs(FailAtTheLastMoment().c_str(), stderr), std::_Exit(0)),
                ::testing::ExitedWithCode(0), "Is a directory");
    ExpectOnlyTheOldFile();
    EXPECT_EXIT((ActAsAPlainFileSystem(), WriteNpy({{path, three}, {other, two}}), std::_Exit(0)),
                ::testing::ExitedWithCode(0), "");
    EXPECT_THAT(Ints(ReadNpy(path)), ElementsAre(0, 1, 2));
    EXPECT_EQ(FileCount(), 2);
}

TEST_F(NpyFile, WritesThroughSymbolicLinks) {
    fs::create_symlink("a.npy", folder / "link");
    WriteNpy(folder / "link", two);  // it dangles at first
    WriteNpy(folder / "link", three);
    EXPECT_TRUE(fs::is_symlink(folder / "link"));
    EXPECT_THAT(Ints(ReadNpy(path)), ElementsAre(0, 1, 2));
    fs::create_symlink("loop", folder / "loop");
    EXPECT_ERROR(IOError, WriteNpy(folder / "loop", two), "symbolic links");
}

TEST_F(NpyFile, WritesIntoAPipe) {
    ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
    const int keeper = open(path.c_str(), O_RDWR);  // so that neither end waits for the other
    WriteNpy(path, three);
    EXPECT_TRUE(fs::is_fifo(path));
    EXPECT_THAT(Ints(ReadNpy(path)), ElementsAre(0, 1, 2));
    close(keeper);
}

TEST_F(NpyFile, WritesIntoTwoPipesThatAreReadInTurn) {
    ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
    ASSERT_EQ(mkfifo(other.c_str(), 0600), 0);
    alarm(60);  // the failure would be a deadlock
    std::thread writer([&] { WriteNpy({{path, two}, {other, three}}); });
    EXPECT_THAT(Ints(ReadNpy(path)), ElementsAre(0, 1));
    EXPECT_THAT(Ints(ReadNpy(other)), ElementsAre(0, 1, 2));
    writer.join();
    alarm(0);
}

TEST_F(NpyFile, ContinuesAnOpenDescriptorAsForARedirectedStdout) {
    const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT, 0600);
    fs::create_symlink(MakeMessage("/dev/fd/", descriptor), folder / "stdout");
    WriteNpy(folder / "stdout", two);
    WriteNpy(folder / "stdout", three);
    close(descriptor);
    std::ifstream in(path, std::ios::binary);
    EXPECT_THAT(Ints(ReadNpy(in)), ElementsAre(0, 1));
    EXPECT_THAT(Ints(ReadNpy(in)), ElementsAre(0, 1, 2));
}

TEST_F(NpyFile, NamesAPathThatCannotBeUsed) {
    EXPECT_ERROR(IOError, ReadNpy(path), path.string() + ": No such file");
    EXPECT_ERROR(IOError, ReadNpy(folder), "it is a directory");
    EXPECT_ERROR(IOError, WriteNpy(folder, two), "Is a directory");
    EXPECT_ERROR(IOError, WriteNpy(path / "b.npy", two), "No such file");
    std::ofstream closed;
    EXPECT_ERROR(IOError, WriteNpy(closed, two), "cannot write to the stream");
    EXPECT_EQ(FileCount(), 0);
}

}  // namespace
}  // namespace kbest::test
