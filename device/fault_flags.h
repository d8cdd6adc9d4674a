// The ints in which operators report bad data. They are never freed, since a graph may hold their address.
#pragma once

struct CUstream_st;

namespace kbest::detail {

// The calling thread's flag for work on the CPU.
int* HostFaultFlag();
// A stream's flag, in mapped host memory. It is made on first use.
int* GPUFaultFlag(int devID, CUstream_st* stream);

// These read and clear a flag. One that was never made reads as 0.
int TakeHostFault();
int TakeGPUFault(int devID, CUstream_st* stream);

}  // namespace kbest::detail
