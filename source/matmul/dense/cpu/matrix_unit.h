// Intel's AMX, for int8 panels. Its sums are the exact ones that the vector kernels find.
//
// Linux lets a process use it only after a request, which cannot be undone, and from which on it refuses
// small signal stacks in all threads. That choice is the program's. So the library uses the unit if the
// program or another library has made the request, and makes it itself only if the environment has
// KBEST_AMX=1.
#pragma once

#include <cstdint>

#include "matmul/dense/cpu/kernels.h"

namespace kbest::dense::cpu {

// The calling thread has the unit set up during the life of one that is on.
class MatrixUnit {
public:
    static constexpr std::int64_t kRegisterRows = 16;
    static constexpr std::int64_t kRows = 2 * kRegisterRows;

    // It takes a system call, so it is done when weights are packed.
    static void LookForPermission();
    static bool Suits(const Weight& weight, std::int64_t rows);

    explicit MatrixUnit(bool isOn);
    ~MatrixUnit();
    MatrixUnit(const MatrixUnit&) = delete;
    MatrixUnit& operator=(const MatrixUnit&) = delete;

    [[nodiscard]] bool IsOn() const { return isOn_; }

    // Multiplies up to kRows rows by a block of one strip. It rounds them up to whole registers.
    static void Multiply(const TileRows& rows, std::int64_t count, const PanelBlock& block);

private:
    bool isOn_;
};

// The rows of inputs and sums that must exist after the last, and whose contents do not matter.
inline std::int64_t SpareRows(const Weight& weight) {
    return weight.matrix.type == X_INT8 ? MatrixUnit::kRegisterRows - 1 : 0;
}

}  // namespace kbest::dense::cpu
