// Small calls that reach every kernel, for compute-sanitizer.
//
// With no argument it tries the operators on growing shapes, and then TopK on shapes that its planner
// suggests, and then the models. It prints the number of each call that launches a new kernel, and fails if
// one of the library's kernels is left over. With "all" it prints every call that it would try. With numbers,
// it makes those calls.
#include <kbest/devices.h>

#include <algorithm>
#include <cstdio>
#include <optional>
#include <span>
#include <tuple>

#include "safety/launch_log.h"
#include "safety/model_cases.h"
#include "safety/operators.h"
#include "safety/topk_shapes.h"

namespace kbest::test::safety {
namespace {

// The cheapest first.
constexpr InputShape kSizes[] = {
    {.n = 13, .k = 3},
    {.n = 72, .k = 7},
    {.n = 301, .k = 13},
    {.n = 1100, .k = 32},
    {.n = 2500, .k = 2400},
    {.n = 9001, .k = 8},
    {.n = 9001, .k = 200},
    {.n = 17001, .k = 8},
    {.batch = 1, .n = 33001, .k = 8},
    {.batch = 1, .n = 33001, .k = 600},
    {.batch = 1, .n = 33001, .k = 32800},
    {.batch = 1, .n = 66001, .k = 8},
    {.batch = 1, .n = 132001, .k = 8},
};

struct Case {
    InputShape shape;
    Operator op;
};

std::vector<Case> AllCases() {
    std::vector<Case> cases;
    for (InputShape shape : kSizes) {
        for (const bool isStrided : {false, true}) {
            for (const TENSOR_DATA_TYPE type : kAllDataTypes) {
                shape.type = type;
                shape.isStrided = isStrided;
                for (const Operator& op : OperatorsFor(type)) {
                    if (!op.Is(Operator::kCallsBlas) && !op.Is(Operator::kMayCallBlas))
                        cases.push_back({shape, op});
                }
            }
        }
    }
    // These come last, so that they are chosen only for what the table's shapes have not reached.
    const std::vector<Operator> operators = OperatorsFor(X_FLOAT);
    for (const auto& [kernel, shape] : SmallestTopKShapes(GDevs.GetGPU(0).limits)) {
        const std::string name = shape.plansForSmallCard ? "TopK small card" : "TopK";
        cases.push_back({shape.input, *std::ranges::find(operators, name, &Operator::name)});
    }
    return cases;
}

// Kernels that exist only to be asked about the card.
bool IsNeverLaunched(const std::string& kernel) {
    constexpr const char* kParts[] = {"::Probe()", "::EmptyKernel<"};
    return std::ranges::any_of(kParts,
                               [&](const char* part) { return kernel.find(part) != std::string::npos; });
}

void PrintCase(std::size_t number, const Case& c) {
    std::printf("case %zu %s: %s\n", number, c.op.name, c.shape.ToString().c_str());
    std::fflush(stdout);
}

void PrintCase(std::size_t number, const ModelCase& c) {
    std::printf("case %zu %s\n", number, c.name.c_str());
    std::fflush(stdout);
}

int ChooseCases(const std::vector<Case>& cases) {
    // Kernels branch at run time on their block, their layout and their operator's options. All of that
    // counts as new for one type, and for the others only a kernel and its clusters do.
    std::set<std::tuple<LaunchedKernel, std::string, bool>> reached;
    std::optional<Inputs> inputs;
    for (std::size_t number = 0; number < cases.size(); ++number) {
        const auto& [shape, op] = cases[number];
        if (!inputs || inputs->shape != shape) inputs.emplace(shape, 0);
        TakeLaunchedKernels();
        op.run(*inputs, {});
        const std::size_t before = reached.size();
        for (const LaunchedKernel& kernel : TakeLaunchedKernels()) {
            reached.emplace(LaunchedKernel{kernel.name, 0, kernel.hasClusters}, "", false);
            if (shape.type == X_FLOAT) reached.emplace(kernel, op.name, shape.isStrided);
        }
        if (reached.size() > before) PrintCase(number, cases[number]);
    }
    // These take branches that no other call does, so all are kept.
    for (std::size_t number = cases.size(); const ModelCase& model : ModelCases()) {
        model.run();
        for (const LaunchedKernel& kernel : TakeLaunchedKernels()) reached.emplace(kernel, "", false);
        PrintCase(number++, model);
    }
    Context{}.Synchronize();

    std::set<std::string> missed = RegisteredKernels();
    std::erase_if(missed, IsNeverLaunched);
    const std::size_t kernels = missed.size();
    for (const auto& launch : reached) missed.erase(std::get<LaunchedKernel>(launch).name);
    for (const std::string& kernel : missed) std::fprintf(stderr, "not reached: %s\n", kernel.c_str());
    std::fprintf(stderr, "%zu of %zu kernels reached\n", kernels - missed.size(), kernels);
    return missed.empty() ? 0 : 1;
}

// Each call has pools that do not round up or reuse, which would hide a stray access or an unwritten byte.
// Reading the outputs lets initcheck see that all of them were written.
void RunCase(const Case& c) {
    XMem inputPool(0, FREE_ON_THE_FLY);
    XMem pool(0, FREE_ON_THE_FLY);
    inputPool.SetCap(MTYPE{1} << 40);
    pool.SetCap(MTYPE{1} << 40);
    ResultOf(c.op, Inputs(c.shape, 0, &inputPool), {.mem = &pool});
}

// A model takes its memory from the default pool.
void RunCase(const ModelCase& c) {
    GMems.GetMem(0)->SetCap(MTYPE{1} << 40);
    c.run();
    GMems.GetMem(0)->Trim();
}

int RunCases(std::span<char*> numbers) {
    GDevs.CheckDevice(0, "kbest_kernel_cases");
    const std::vector<Case> cases = AllCases();
    if (numbers.empty()) return ChooseCases(cases);
    const std::vector<ModelCase> models = ModelCases();
    const auto withCase = [&](std::size_t number, const auto& use) {
        number < cases.size() ? use(cases[number]) : use(models.at(number - cases.size()));
    };
    if (numbers[0] == std::string("all")) {
        for (std::size_t number = 0; number < cases.size() + models.size(); ++number)
            withCase(number, [&](const auto& c) { PrintCase(number, c); });
        return 0;
    }
    for (const char* text : numbers) {
        const std::size_t number = std::stoul(text);
        withCase(number, [&](const auto& c) {
            PrintCase(number, c);
            RunCase(c);
        });
    }
    return 0;
}

}  // namespace
}  // namespace kbest::test::safety

int main(int argc, char** argv) {
    try {
        return kbest::test::safety::RunCases({argv + 1, argv + argc});
    } catch (const std::exception& error) {
        std::fprintf(stderr, "kbest_kernel_cases: %s\n", error.what());
        return 2;
    }
}
