// Times every plausible GPU plan of each problem, which is the evidence for the planner's thresholds.
//
//     kbest_tune [--planned] < problems > times.csv
//
// A problem is a line "outer n inner k dtype data sorted|unsorted". Its first row of output is the planner's
// own choice, and with --planned the only one. Plans that are far behind the best so far are left out.
#include <kbest/devices.h>
#include <kbest/dtype_traits.h>
#include <kbest/error.h>

#include <cuda_runtime.h>

#include <algorithm>
#include <iostream>
#include <limits>
#include <sstream>

#include "candidates.h"
#include "data.h"
#include "topk/cuda/kernels.h"
#include "topk/cuda/planner.h"

namespace kbest::tune {
namespace {

using std::int64_t;
using topk::CudaPlan;
using topk::Problem;

// Device memory that grows as needed.
class Buffer {
public:
    Buffer() = default;
    Buffer(const Buffer&) = delete;
    Buffer& operator=(const Buffer&) = delete;
    ~Buffer() { cudaFree(data_); }

    std::byte* Reserve(int64_t bytes) {
        if (bytes > bytes_) {
            CheckCuda(cudaFree(data_), "freeing a buffer");
            CheckCuda(cudaMalloc(&data_, bytes), "allocating a buffer");
            bytes_ = bytes;
        }
        return static_cast<std::byte*>(data_);
    }

private:
    void* data_ = nullptr;
    int64_t bytes_ = 0;
};

class Tuner {
public:
    Tuner() {
        CheckCuda(cudaStreamCreate(&stream_), "creating a stream");
        CheckCuda(cudaEventCreate(&start_), "creating an event");
        CheckCuda(cudaEventCreate(&stop_), "creating an event");
    }

    void Run(const std::string& label, const Problem& problem, Data data, bool plannedOnly) {
        Prepare(problem, data);
        const DeviceLimits& limits = GDevs.GetGPU(0).limits;
        const CudaPlan planned = topk::PlanCuda(problem_, TopKAlgorithm::Auto, limits).value();
        TimeInGraph(planned);  // the first timing after new data is a few percent slow
        double best = TimeInGraph(planned);
        const std::uint64_t answer = Fingerprint(problem_);
        std::cout << label << ",1," << ShapeName(planned) << ',' << best << std::endl;
        if (plannedOnly) return;
        for (const CudaPlan& plan : Candidates(problem_, limits)) {
            CheckCuda(cudaMemsetAsync(problem_.index.data, 0, OutputCount() * sizeof(int), stream_),
                      "clearing the output");
            const double once = Time([&] { Call(plan, 0); });
            if (once > 1.7 * best + 40) continue;
            if (Fingerprint(problem_) != answer)
                throw Error(label + ": " + ShapeName(plan) + " gives another answer");
            const double time = TimeInGraph(plan);
            best = std::min(best, time);
            std::cout << label << ",0," << ShapeName(plan) << ',' << time << '\n';
        }
    }

private:
    [[nodiscard]] int64_t InputCount() const {
        return problem_.input.outer * problem_.N() * problem_.input.inner;
    }
    [[nodiscard]] int64_t OutputCount() const {
        return problem_.input.outer * problem_.K() * problem_.input.inner;
    }

    // Calls rotate through several inputs, so that large ones come from memory and not from the cache.
    void Prepare(const Problem& problem, Data data) {
        problem_ = problem;
        const int unit = UnitSize(problem.input.type);
        inputs_ = std::clamp<int64_t>((int64_t{1} << 27) / InputCount(), 2, 10);
        std::byte* const input = input_.Reserve(inputs_ * InputCount() * unit);
        Fill(input, inputs_ * InputCount(), problem, data);
        problem_.input.data = input;
        problem_.values.data = values_.Reserve(OutputCount() * unit);
        problem_.index.data = index_.Reserve(OutputCount() * 4);
        problem_.input.strides = {problem.N() * problem.input.inner, problem.input.inner, 1};
        problem_.values.strides =
            problem_.index.strides = {problem.K() * problem.input.inner, problem.input.inner, 1};
    }

    void Call(const CudaPlan& plan, int64_t call) {
        Problem problem = problem_;
        problem.input.data = static_cast<std::byte*>(problem.input.data) +
                             call % inputs_ * InputCount() * UnitSize(problem.input.type);
        topk::RunCuda(problem, plan, scratch_.Reserve(static_cast<int64_t>(plan.scratchBytes)), stream_);
    }

    // In microseconds.
    template <class Work>
    double Time(const Work& work) {
        CheckCuda(cudaEventRecord(start_, stream_), "recording an event");
        work();
        CheckCuda(cudaEventRecord(stop_, stream_), "recording an event");
        CheckCuda(cudaEventSynchronize(stop_), "running a plan");
        float milliseconds = 0;
        CheckCuda(cudaEventElapsedTime(&milliseconds, start_, stop_), "reading a time");
        return 1000.0 * milliseconds;
    }

    double TimeInGraph(const CudaPlan& plan) {
        const int64_t calls = InputCount() < (1 << 22) ? 2 * inputs_ : inputs_;
        scratch_.Reserve(static_cast<int64_t>(plan.scratchBytes));
        cudaGraph_t graph = nullptr;
        cudaGraphExec_t replay = nullptr;
        CheckCuda(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeRelaxed), "starting a capture");
        for (int64_t call = 1; call <= calls; ++call) Call(plan, call);
        CheckCuda(cudaStreamEndCapture(stream_, &graph), "ending a capture");
        CheckCuda(cudaGraphInstantiate(&replay, graph), "instantiating a graph");
        // The first replay keeps the GPU busy while the timed one is enqueued.
        const auto launch = [&] { CheckCuda(cudaGraphLaunch(replay, stream_), "replaying a graph"); };
        launch();
        const double time = Time(launch);
        CheckCuda(cudaGraphExecDestroy(replay), "destroying a graph");
        CheckCuda(cudaGraphDestroy(graph), "destroying a graph");
        return time / static_cast<double>(calls);
    }

    Problem problem_;
    int64_t inputs_ = 0;
    Buffer input_, values_, index_, scratch_;
    cudaStream_t stream_ = nullptr;
    cudaEvent_t start_ = nullptr;
    cudaEvent_t stop_ = nullptr;
};

void TuneLine(Tuner& tuner, const std::string& line, bool plannedOnly) {
    Problem problem;
    std::string dtype;
    std::string data;
    std::string order;
    std::istringstream(line) >> problem.input.outer >> problem.input.length >> problem.input.inner >>
        problem.values.length >> dtype >> data >> order;
    const auto* type =
        std::ranges::find_if(kAllDataTypes, [&](auto each) { return dtype == DataTypeName(each); });
    const auto* kind = std::ranges::find(kDataNames, data);
    const bool sizesFit = std::min({problem.input.outer, problem.input.inner, problem.K()}) >= 1 &&
                          problem.K() <= problem.N() &&
                          problem.N() <= std::numeric_limits<std::int32_t>::max();
    if (!sizesFit || type == std::end(kAllDataTypes) || kind == kDataNames.end() ||
        (order != "sorted" && order != "unsorted")) {
        throw InvalidArgument("\"" + line +
                              "\" is not a problem like \"64 32000 1 8 float32 normal sorted\"");
    }
    problem.input.type = *type;
    problem.sorted = order == "sorted";
    tuner.Run(MakeMessage(problem.input.outer, ',', problem.N(), ',', problem.input.inner, ',', problem.K(),
                          ',', dtype, ',', data, ',', order),
              problem, static_cast<Data>(kind - kDataNames.begin()), plannedOnly);
}

}  // namespace
}  // namespace kbest::tune

int main(int argc, char** argv) {
    try {
        const bool plannedOnly = argc == 2 && std::string_view(argv[1]) == "--planned";
        if (argc > 1 && !plannedOnly)
            throw kbest::InvalidArgument("usage: kbest_tune [--planned] < problems");
        kbest::tune::Tuner tuner;
        std::cout << "outer,n,inner,k,dtype,data,order,planned,shape,us\n";
        for (std::string line; std::getline(std::cin, line);) {
            if (line.find_first_not_of(" \t\r") != std::string::npos)
                kbest::tune::TuneLine(tuner, line, plannedOnly);
        }
        return 0;
    } catch (const std::exception& error) {
        std::cerr << "kbest_tune: " << error.what() << '\n';
        return 1;
    }
}
