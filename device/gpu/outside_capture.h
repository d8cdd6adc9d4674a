// CUDA calls that must not disturb a capture or a later error check.
#pragma once

#include <cuda_runtime_api.h>

namespace kbest::gpu {

// For a call whose failure nobody can act on: it must not show up as a later call's error.
inline bool Succeeded(cudaError_t status) noexcept {
    if (status != cudaSuccess) cudaGetLastError();
    return status == cudaSuccess;
}

// Lets this thread make calls, such as cudaMalloc, that would otherwise invalidate a capture in progress.
class OutsideCapture {
public:
    OutsideCapture() { Succeeded(cudaThreadExchangeStreamCaptureMode(&mode_)); }
    ~OutsideCapture() { Succeeded(cudaThreadExchangeStreamCaptureMode(&mode_)); }
    OutsideCapture(const OutsideCapture&) = delete;
    OutsideCapture& operator=(const OutsideCapture&) = delete;

private:
    cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

}  // namespace kbest::gpu
