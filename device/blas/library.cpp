#include "blas/library.h"

#include <dlfcn.h>
#include <kbest/error.h>
#include <kbest/log.h>

#include <algorithm>
#include <cstdlib>

namespace kbest::blas {

Library::Library(const Description& description, std::vector<std::string> files, const char* op) : op_(op) {
    const char* const named = std::getenv(description.variable);
    if (named != nullptr && *named != '\0') files = {named};
    std::string problems;
    for (const std::string& file : files) {
        handle_ = dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL);
        if (handle_ != nullptr && dlsym(handle_, description.symbol) != nullptr) {
            file_ = file;
            Log(LogLevel::Debug, op, ": opened ", file, " as ", description.name);
            return;
        }
        const char* why = dlerror();
        problems += MakeMessage(problems.empty() ? "" : "; ", why != nullptr ? why : file.c_str());
    }
    throw IOError(MakeMessage(op, ": cannot open ", description.name, ". ", description.advice, ", or set ",
                              description.variable, " to the library's file. (", problems, ")"));
}

void* Library::Address(const char* symbol) const {
    if (void* address = dlsym(handle_, symbol)) return address;
    throw IOError(MakeMessage(op_, ": ", file_, " has no function ", symbol));
}

std::vector<std::string> LoadedFirst(std::vector<std::string> files) {
    std::stable_partition(files.begin(), files.end(), [](const std::string& file) {
        return dlopen(file.c_str(), RTLD_LAZY | RTLD_NOLOAD) != nullptr;
    });
    return files;
}

}  // namespace kbest::blas
