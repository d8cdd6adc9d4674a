// kbest_check: the checks whose size is a setting. Their defaults are quick, and test/safety/run has the full
// sizes.
#include <kbest/devices.h>

#include <cstdio>
#include <string_view>

#include "safety/checks.h"
#include "support/devices.h"

namespace kbest::test::safety {
namespace {

constexpr int kSkipped = 77;

constexpr const char* kUsage = R"(Usage: kbest_check CHECK [device=-1] [NAME=VALUE...]
  differential  cases=3000 seconds=(no limit) seed=1 first=0 threads=1 target=(each) paths=0
                most=16777216 (elements in a case)
  stress        calls=2000 threads=16
  churn         searches=20000 threads=2
  requests      requests=5000 threads=16
  huge          elements=4400000000 strided=0 variants=1 only=(the start of a name)
  scaling
See test/safety/README.md.
)";

constexpr std::pair<std::string_view, bool (*)(int, Settings&)> kChecks[] = {
    {"differential", CheckDifferential}, {"stress", CheckStress}, {"churn", CheckChurn},
    {"requests", CheckRequests},         {"huge", CheckHuge},     {"scaling", CheckScaling}};

int Run(std::span<char*> arguments) {
    for (const auto& [name, check] : kChecks) {
        if (arguments.empty() || name != arguments[0]) continue;
        Settings settings(arguments.subspan(1));
        const auto devID = static_cast<int>(settings.Number("device", -1));
        if (devID >= 0 && !HasGpu() && !GpuIsRequired()) {
            std::printf("skipped: %s\n", GDevs.WhyNoGPU().c_str());
            return kSkipped;
        }
        GDevs.CheckDevice(devID, arguments[0]);
        const bool passed = check(devID, settings);
        std::printf("%s %s\n", arguments[0], passed ? "passed" : "FAILED");
        return passed ? 0 : 1;
    }
    std::fputs(kUsage, stderr);
    return 2;
}

}  // namespace
}  // namespace kbest::test::safety

int main(int argc, char** argv) {
    std::setvbuf(stdout, nullptr, _IOLBF, 0);  // a crash or a time limit must not lose what came before
    try {
        return kbest::test::safety::Run({argv + 1, argv + argc});
    } catch (const std::exception& error) {
        std::fprintf(stderr, "kbest_check: %s\n", error.what());
        return 1;
    }
}
