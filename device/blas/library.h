// A shared library that is opened while the program runs, and stays open.
#pragma once

#include <string>
#include <vector>

namespace kbest::blas {

class Library {
public:
    struct Description {
        const char* name;      // for messages
        const char* variable;  // the environment variable that, if set, names the only file to try
        const char* symbol;    // one that the file must have
        const char* advice;    // how to get it
    };

    // Opens the first of `files` that works. This and Find throw IOError in `op`'s name.
    Library(const Description& description, std::vector<std::string> files, const char* op);

    [[nodiscard]] const std::string& File() const { return file_; }

    template <class Function>
    Function* Find(const char* symbol) const {
        return reinterpret_cast<Function*>(Address(symbol));
    }

private:
    void* Address(const char* symbol) const;

    const char* op_;
    std::string file_;
    void* handle_ = nullptr;
};

// Of several versions of one library, puts those first that the process has already loaded.
std::vector<std::string> LoadedFirst(std::vector<std::string> files);

}  // namespace kbest::blas
