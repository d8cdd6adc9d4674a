// Keeps MKL from mixing two OpenMP runtimes.
//
// MKL's default threading layer starts its threads in Intel's runtime, and then asks the process which thread
// each one is. If GCC's runtime was there first, as it is for kbest, that one answers. Every thread then
// takes itself for thread 0, and the product is wrong.
#pragma once

#include <dlfcn.h>

#include "blas/library.h"

namespace kbest::blas {

class MklThreads {
public:
    // Does nothing to another library. MKL is known by its functions, since libblas.so.3 may be a link to it.
    explicit MklThreads(const Library& library) {
        if (!library.Has("MKL_Set_Threading_Layer")) return;
        // Only the first choice of a layer counts, and ours would outrank the program's variable.
        if (!IsSet("MKL_THREADING_LAYER")) library.Find<int(int)>("MKL_Set_Threading_Layer")(kGnuLayer);
        // This starts MKL, which loads the layer's runtime.
        library.Find<int()>("MKL_Get_Max_Threads")();
        if (AreRuntimesMixed()) limitThisThread_ = library.Find<int(int)>("MKL_Set_Num_Threads_Local");
    }

    // Where the program's own choice mixes the runtimes, `multiply` runs on one thread, which needs neither.
    template <class Multiply>
    void Run(const Multiply& multiply) const {
        if (limitThisThread_ == nullptr) return multiply();
        const int before = limitThisThread_(1);
        multiply();
        limitThisThread_(before);
    }

private:
    static constexpr int kGnuLayer = 3;

    // The address of the library that gives the process this function, or null.
    static void* ProviderOf(const char* function) {
        Dl_info found = {};
        return dladdr(dlsym(RTLD_DEFAULT, function), &found) != 0 ? found.dli_fbase : nullptr;
    }

    // Whether Intel's runtime is there to start threads, but another would number them.
    static bool AreRuntimesMixed() {
        const void* starter = ProviderOf("__kmpc_fork_call");
        return starter != nullptr && starter != ProviderOf("omp_get_thread_num");
    }

    int (*limitThisThread_)(int) = nullptr;
};

}  // namespace kbest::blas
