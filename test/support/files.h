// Files for the tests of programs: the checkout's, and a folder that lasts for one test.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <string>

namespace kbest::test {

// A test program that was copied to another machine finds the checkout through KBEST_SOURCE_DIR.
inline std::filesystem::path SourceDir() {
    const char* moved = std::getenv("KBEST_SOURCE_DIR");
    return moved != nullptr ? moved : KBEST_SOURCE_DIR;
}

inline std::string ReadFile(const std::filesystem::path& path) {
    std::ifstream file(path, std::ios::binary);
    if (!file) throw std::runtime_error("cannot open " + path.string());
    std::ostringstream bytes;
    bytes << file.rdbuf();
    return bytes.str();
}

class TempFolder {
public:
    TempFolder() : path_(std::filesystem::temp_directory_path() / "kbest-XXXXXX") {
        if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot make " + path_);
    }
    ~TempFolder() {
        std::error_code ignored;
        std::filesystem::remove_all(path_, ignored);
    }
    TempFolder(const TempFolder&) = delete;
    TempFolder& operator=(const TempFolder&) = delete;

    std::string Path(const std::string& name = ".") const { return path_ + '/' + name; }

    std::string Write(const std::string& name, const std::string& bytes) const {
        std::ofstream(Path(name), std::ios::binary) << bytes;
        return Path(name);
    }

private:
    std::string path_;
};

}  // namespace kbest::test
