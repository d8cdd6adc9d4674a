// Where an operator runs: its stream, its pool and its scratch.
#pragma once

#include <kbest/error.h>
#include <kbest/export.h>
#include <kbest/stream.h>
#include <kbest/xmem.h>

#include <cstddef>

namespace KBEST_EXPORT kbest {

// A small value. Context{} is the legacy default stream and the device's default pool.
struct Context {
    Stream stream = {};
    XMem* mem = nullptr;  // null for the default pool
    // The caller's own scratch, on the operator's device and aligned to kMemAlignment. With it, an operator
    // takes no scratch from a pool. Calls that share it must share a stream.
    void* scratch = nullptr;
    std::size_t scratchBytes = 0;
    // With this, an operator makes its checks and its plan, raises *dryRun to the bytes of scratch that it
    // would take, and stops. Its tensors need no memory, and the outputs that it makes get none: see
    // ShapeOnly.
    std::size_t* dryRun = nullptr;

    // The pool for work on devID. Throws InvalidArgument if `mem` belongs to another device.
    XMem& GetMem(int devID) const;

    // Waits for the stream. If GPU calls on it have met bad data since the last time, it throws BadData for
    // the first of them. Calls with a `status`, searches and the CPU report their own, and never here.
    void Synchronize() const;
};

namespace detail {

// The scratch that call(options) would take, from a dry run of it.
template <class Options, class Call>
std::size_t ScratchBytesOf(Options options, const Call& call) {
    std::size_t bytes = 0;
    options.context.dryRun = &bytes;
    call(options);
    return bytes;
}

}  // namespace detail

}  // namespace kbest
