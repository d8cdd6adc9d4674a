// What the three programs share: moving data to GPU 0 and back, and the exit status.
#pragma once

#include <kbest/devices.h>
#include <kbest/error.h>
#include <kbest/memory.h>
#include <kbest/xmem.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <vector>

// Calls `launch` with a copy of `values` on the GPU, and returns what it leaves there.
template <class T, class Launch>
std::vector<T> RunOnGpu(std::vector<T> values, Launch launch) {
    const std::size_t bytes = values.size() * sizeof(T);
    const auto memory = kbest::GMems.GetMem(0)->AllocShared(bytes);
    kbest::XMemCopy(memory.get(), 0, values.data(), -1, bytes);
    launch(static_cast<T*>(memory.get()));
    kbest::CheckCuda(cudaGetLastError(), "launch");
    kbest::XMemCopy(values.data(), -1, memory.get(), 0, bytes);
    return values;
}

// Returns 0 if `sample` says that its answer was right, and 77 if there is no GPU and none is required.
inline int RunSample(bool (*sample)()) {
    if (kbest::GDevs.nGPU == 0) {
        std::fprintf(stderr, "no GPU: %s\n", kbest::GDevs.WhyNoGPU().c_str());
        const char* const required = std::getenv("KBEST_REQUIRE_GPU");
        return required != nullptr && std::string_view(required) == "1" ? 1 : 77;
    }
    try {
        if (sample()) return 0;
        std::fputs("wrong answer\n", stderr);
    } catch (const kbest::Error& error) {
        std::fprintf(stderr, "%s\n", error.what());
    }
    return 1;
}
