// Where an operator runs: its stream, its pool and its scratch.
#pragma once

#include <kbest/stream.h>
#include <kbest/xmem.h>

#include <cstddef>

namespace kbest {

// What an operator stores in the fault flag. Any other value but 0 is reported by its number.
inline constexpr int kFaultRowLength = 1;  // a row length outside [0, n]
inline constexpr int kFaultIndex = 2;      // an index or a word outside its axis
inline constexpr int kFaultScore = 3;      // a NaN or +inf among logits or beam scores
inline constexpr int kFaultSetting = 4;    // a row's own sampling setting out of range

// A small value. Context{} is the legacy default stream and the device's default pool.
struct Context {
    Stream stream = {};
    XMem* mem = nullptr;  // null for the default pool
    // The caller's own scratch, on the operator's device and aligned to kMemAlignment. With it, an operator
    // takes no scratch from a pool. Calls that share it must share a stream.
    void* scratch = nullptr;
    std::size_t scratchBytes = 0;

    // The pool for work on devID. Throws InvalidArgument if `mem` belongs to another device.
    XMem& GetMem(int devID) const;

    // The int in which work on devID reports bad data. Host code and kernels may both write it. It may be
    // asked for during capture, and stays valid for the life of the process. There is one for each GPU
    // stream, and for the CPU one for each thread, so copies of a context share it.
    int* GetFaultFlag(int devID) const;

    // Waits for the stream. If a fault flag is set, it clears the flag and throws InvalidArgument.
    void Synchronize() const;
};

}  // namespace kbest
