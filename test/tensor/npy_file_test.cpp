#include <fcntl.h>
#include <kbest/npy.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <fstream>

#include "helpers.h"

namespace kbest::test {
namespace {

namespace fs = std::filesystem;

class NpyFile : public ::testing::Test {
protected:
    void SetUp() override {
        std::string name = ::testing::TempDir() + "kbest-npy-XXXXXX";
        ASSERT_NE(mkdtemp(name.data()), nullptr);
        folder = name;
        path = folder / "a.npy";
    }
    void TearDown() override { fs::remove_all(folder); }

    std::ptrdiff_t FileCount() const { return std::distance(fs::directory_iterator(folder), {}); }

    fs::path folder;
    fs::path path;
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
    const std::string message = MessageOf<IOError>([&] { WriteNpy(path, Counting({1000}, -1)); });
    setrlimit(RLIMIT_FSIZE, &old);
    std::signal(SIGXFSZ, oldHandler);

    EXPECT_EQ(message, "WriteNpy: cannot write " + path.string() + ": File too large");
    EXPECT_REFUSED(WriteNpy(path, XTensor()), "not initialised");
    EXPECT_THAT(Ints(ReadNpy(path)), ElementsAre(0, 1));
    EXPECT_EQ(FileCount(), 1);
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
