// kbest under NiuTensor's names, for code that was written for NiuTensor and no longer links it. It adds the
// namespace nts and NiuTensor's unprefixed macros, so <kbest/kbest.h> does not include it.
// docs/niutensor.md lists the differences.
#pragma once

#ifdef __XTENSOR_H__
#error "<kbest/nts.h> stands in for NiuTensor. To use both, include <kbest/kbest.h> instead"
#endif

#include <kbest/kbest.h>

// NiuTensor's headers include these, and its users rely on that.
#include <cfloat>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include <chrono>
#include <limits>

namespace nts {

using namespace kbest;
using kbest::XTensor;  // by name, so that including NiuTensor's own afterwards is an error too

// The inline namespace keeps these apart from NiuTensor's symbols.
inline namespace with_kbest {

using DTYPE = float;
inline constexpr TENSOR_DATA_TYPE DEFAULT_DTYPE = X_FLOAT;
inline constexpr DTYPE DTYPE_MIN = -3.4e38F;
inline constexpr int MAX_INT = std::numeric_limits<int>::max();
inline constexpr int MAX_TENSOR_DIM_NUM = kMaxOrder;

// XPRINT prints the messages of this level and below.
inline int verboseLevel = 0;

// Seconds, and milliseconds, since a fixed moment.
inline double GetClockSec() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}
inline double GetClock() { return 1000 * GetClockSec(); }

}  // namespace with_kbest
}  // namespace nts

// These are blocks, as NiuTensor's are, since some callers leave out the semicolon.
#define ShowNTErrors(message) \
    { throw ::kbest::Error(::kbest::MakeMessage(__FILE__, ':', __LINE__, ": ", message)); }
#define CheckNTErrors(condition, message)       \
    {                                           \
        if (!(condition)) ShowNTErrors(message) \
    }
#define XPRINT(level, file, ...)              \
    {                                         \
        if ((level) <= ::nts::verboseLevel) { \
            std::fprintf(file, __VA_ARGS__);  \
            std::fflush(file);                \
        }                                     \
    }
#define XPRINT1 XPRINT
#define XPRINT2 XPRINT
#define XPRINT3 XPRINT
#define XPRINT4 XPRINT
#define XPRINT5 XPRINT
#define XPRINT6 XPRINT
#define XPRINT7 XPRINT
#define XPRINT8 XPRINT

#define MMul MatrixMul
#define BMMul MatrixMulBatched

// Logging libraries and system headers define these too.
#ifndef LOG
#define LOG(...) (std::fputs("[INFO] ", stderr), std::fprintf(stderr, __VA_ARGS__), std::fputc('\n', stderr))
#endif
#ifndef MIN
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#endif
#ifndef MAX
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#endif
