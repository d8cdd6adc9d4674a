// Generator's public class. Its parts, in loop/:
//   checks     what a request and the limits must satisfy
//   task       a request's result, which the loop writes and a Job reads
//   loop       the queue and the thread
//   scheduler  which sentences start when, and how far the host runs ahead of the device
//   packed     the passes over whole sentences: sources, prompts, and translations to score
//   batch      the running sentences that share their settings, and their search
//   step       one step of the decoder
//   caches     the keys and values, and their budget
// model/ has the weights, and forward/ the layers.
#include <kbest/fork.h>
#include <kbest/generator.h>
#include <kbest/interrupt_timer.h>

#include <algorithm>
#include <future>
#include <tuple>
#include <utility>

#include "transformer/loop/checks.h"
#include "transformer/loop/loop.h"

namespace kbest {

using transformer::Loop;
using transformer::Task;

namespace {

// Its end waits until nothing else holds its lease. The loop holds a task until the last work for it has run,
// which on a GPU or after an interrupt is later than the task's end.
class Lender {
public:
    explicit Lender(bool lendsAnything) {
        if (!lendsAnything) return;
        lease_ = std::make_shared<std::promise<void>>();
        returned_ = lease_->get_future();
    }
    Lender(const Lender&) = delete;
    Lender& operator=(const Lender&) = delete;
    ~Lender() {
        lease_.reset();  // a promise's end wakes its future
        if (returned_.valid()) returned_.wait();
    }

    [[nodiscard]] std::shared_ptr<void> Lease() const { return lease_; }

private:
    std::shared_ptr<std::promise<void>> lease_;
    std::future<void> returned_;
};

}  // namespace

struct Generator::Impl {
    Impl(const Model& myModel, const GeneratorOptions& myOptions)
        : model(myModel), options(transformer::CheckedLimits(*model.weights_, myOptions)) {}
    Impl(const Impl&) = delete;
    Impl& operator=(const Impl&) = delete;
    ~Impl() { LeaveParentsLoop(); }

    // It starts on first use, so a program that forks after loading has one thread still.
    Loop& GetLoop() {
        const std::lock_guard lock(mutex);
        LeaveParentsLoop();
        if (loop == nullptr) loop = std::make_unique<Loop>(model.weights_, options);
        return *loop;
    }

    // A forked child lacks the loop's thread, which may have been in the midst of any change. So the child
    // never touches that loop again, not even to destroy it.
    void LeaveParentsLoop() {
        if (forks != detail::ForkCount()) std::ignore = loop.release();
        forks = detail::ForkCount();
    }

    std::vector<Job> Submit(std::vector<Request> requests, const SearchSettings& settings, bool areNumbered,
                            const Interrupt& interrupt, const std::shared_ptr<void>& lease = {});

    const Model model;
    const GeneratorOptions options;
    detail::ForkSafeMutex mutex;
    std::unique_ptr<Loop> loop;
    std::uint64_t forks = detail::ForkCount();
};

std::vector<Job> Generator::Impl::Submit(std::vector<Request> requests, const SearchSettings& settings,
                                         bool areNumbered, const Interrupt& interrupt,
                                         const std::shared_ptr<void>& lease) {
    transformer::CheckRequests(*model.weights_, options, settings, requests, areNumbered);
    const auto shared = std::make_shared<const SearchSettings>(settings);
    std::vector<std::shared_ptr<Task>> tasks;
    std::vector<Job> jobs;
    tasks.reserve(requests.size());
    jobs.reserve(requests.size());
    for (Request& request : requests)
        jobs.push_back(Job(tasks.emplace_back(std::make_shared<Task>(std::move(request), shared, lease))));
    // The longest start first, so that the call does not end with a few of them in a nearly empty batch.
    std::ranges::stable_sort(tasks, std::greater(),
                             [](const auto& task) { return transformer::SourceLength(task->request); });
    if (!tasks.empty()) GetLoop().Enqueue(tasks, interrupt);
    return jobs;
}

Generator::Generator(const Model& model, const GeneratorOptions& options)
    : impl_(std::make_shared<Impl>(model, options)) {}

Generator::~Generator() = default;
Generator::Generator(Generator&& other) noexcept = default;
Generator& Generator::operator=(Generator&& other) noexcept = default;

// Each call holds the Impl, so that it may end in peace while the process destroys a global Generator.
Job Generator::Submit(Request request, const SearchSettings& settings, const Interrupt& interrupt) const {
    const std::shared_ptr<Impl> impl = impl_;
    std::vector<Request> one;
    one.push_back(std::move(request));
    return impl->Submit(std::move(one), settings, false, interrupt).front();
}

std::vector<Generated> Generator::Generate(std::vector<Request> requests, const SearchSettings& settings,
                                           const Interrupt& interrupt) const {
    const std::shared_ptr<Impl> impl = impl_;
    const Lender lender(impl->model.Options().borrowsWeights ||
                        (!requests.empty() && requests.front().encodedSource != nullptr));
    const std::vector<Job> jobs =
        impl->Submit(std::move(requests), settings, true, interrupt, lender.Lease());
    detail::InterruptTimer timer(interrupt);
    std::vector<Generated> results(jobs.size());
    // Jobs that end in one step end in order. Waiting for the last first spares the loop a wake-up for each.
    for (std::size_t i = jobs.size(); i-- > 0;) {
        while (!jobs[i].WaitFor(timer.Poll())) {
        }
        results[i] = jobs[i].task_->TakeResult();
    }
    return results;
}

const Model& Generator::GetModel() const { return impl_->model; }
const GeneratorOptions& Generator::Options() const { return impl_->options; }

}  // namespace kbest
