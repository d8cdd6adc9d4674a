#include <kbest/devices.h>
#include <kbest/error.h>
#include <kbest/xmem.h>
#include <omp.h>

#include "bindings.h"
#include "call.h"
#include "messages.h"

namespace kbest::python {
namespace {

// Any other Error becomes a RuntimeError.
void TranslateError(const std::exception_ptr& thrown, void* /*payload*/) {
    try {
        std::rethrow_exception(thrown);
    } catch (const InvalidArgument& error) {
        PyErr_SetString(PyExc_ValueError, WithPythonNames(error.what()).c_str());
    } catch (const OutOfMemory& error) {
        PyErr_SetString(PyExc_MemoryError, error.what());
    }
}

void Synchronize(nb::handle framework, nb::handle like) {
    const Call call("synchronize", framework, like, "like");
    call.Run([&] { call.Synchronize(); });
}

void EmptyCache(nb::handle framework, nb::handle like) {
    const Call call("empty_cache", framework, like, "like");
    call.Run([&] { GMems.GetMem(call.First().devID)->Trim(); });
}

}  // namespace
}  // namespace kbest::python

NB_MODULE(_native, module) {  // NOLINT(performance-unnecessary-value-param): nanobind's signature
    using namespace kbest;
    using namespace kbest::python;

    // Objects that a program still holds at exit are no fault, and the library prints nothing by itself.
    nb::set_leak_warnings(false);
    nb::register_exception_translator(TranslateError);
    WithoutGil::WatchForks();

    module.attr("version") = KBEST_VERSION;
    module.attr("with_cuda") = KBEST_WITH_CUDA != 0;
    module.def("gpu_count", [] { return GDevs.GetGPUCount(); });
    module.def("why_no_gpu", [] { return GDevs.WhyNoGPU().c_str(); });
    module.def("end_threads", [] { omp_pause_resource(omp_pause_soft, omp_get_initial_device()); });
    Define(module, "synchronize", Synchronize);
    Define(module, "empty_cache", EmptyCache);
    BindSelection(module);
    BindDecoding(module);
    BindBeamSearch(module);
}
