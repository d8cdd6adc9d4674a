// What the device layer's tests share.
#pragma once

#include <gmock/gmock.h>
#include <kbest/memory.h>
#include <kbest/xmem.h>

#include <memory>
#include <string>
#include <vector>

#include "support/devices.h"

namespace kbest::test {

inline constexpr std::size_t kMiB = std::size_t{1} << 20;

// A fixture for tests that only make sense on GPU 0.
class GpuOnlyTest : public ::testing::Test {
protected:
    void SetUp() override { KBEST_NEED_GPU(); }
};

// Expects `call` to throw an E whose message holds `part`.
template <class E, class Call>
void ExpectError(const std::string& part, Call call) {
    try {
        call();
        ADD_FAILURE() << "nothing was thrown; expected: " << part;
    } catch (const E& error) {
        EXPECT_NE(std::string(error.what()).find(part), std::string::npos) << error.what();
    }
}

template <class T>
std::vector<T> Download(const void* p, int devID, std::size_t count, const Stream& stream = {}) {
    std::vector<T> values(count);
    XMemCopy(values.data(), -1, p, devID, count * sizeof(T), stream);
    return values;
}

template <class T>
std::shared_ptr<T> Upload(const std::vector<T>& values, int devID, const Stream& stream = {}) {
    auto memory =
        std::static_pointer_cast<T>(GMems.GetMem(devID)->AllocShared(values.size() * sizeof(T), stream));
    XMemCopy(memory.get(), devID, values.data(), -1, values.size() * sizeof(T), stream);
    return memory;
}

inline bool AllBytesAre(int value, const void* p, int devID, std::size_t bytes, const Stream& stream = {}) {
    return Download<unsigned char>(p, devID, bytes, stream) == std::vector<unsigned char>(bytes, value);
}

}  // namespace kbest::test
