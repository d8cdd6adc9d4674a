#include <kbest/devices.h>
#include <kbest/error.h>
#include <kbest/fault_record.h>
#include <kbest/xmem.h>

#include "bindings.h"
#include "call.h"
#include "errors.h"

namespace kbest::python {
namespace {

// A graph's faults go to the stream that captured it, which the frameworks hide and do not replay on. So they
// are reported by the first of these calls after a replay.
void Synchronize(nb::handle framework, nb::handle like) {
    Call call("synchronize", framework, like, "like");
    if (call.First().devID < 0 || call.MustWait()) return;
    call.Run([&] {
        call.GetContext().stream.Synchronize();
        detail::ThrowRecordedFault(call.GetContext().stream, detail::WhichGraphs::kAll);
    });
}

void EmptyCache(nb::handle framework, nb::handle like) {
    Call call("empty_cache", framework, like, "like");
    call.Run([&] { GMems.GetMem(call.First().devID)->Trim(); });
}

void SetMemoryCap(nb::handle framework, nb::handle like, nb::handle bytesValue) {
    Call call("set_memory_cap", framework, like, "like");
    const std::uint64_t bytes = bytesValue.is_none() ? 0 : call.UInt64(bytesValue, "size");
    if (!bytesValue.is_none() && bytes == 0)
        call.FailValue("size", "is 0 but must be above 0, or None for no cap");
    call.Run([&] { GMems.GetMem(call.First().devID)->SetCap(bytes); });
}

}  // namespace
}  // namespace kbest::python

NB_MODULE(_native, module) {  // NOLINT(performance-unnecessary-value-param): nanobind's signature
    using namespace kbest;
    using namespace kbest::python;

    // Objects that a program still holds at exit are no fault, and the library prints nothing by itself.
    nb::set_leak_warnings(false);
    nb::register_exception_translator(TranslateError);
    WithoutGil::WatchProcess();

    module.attr("version") = KBEST_VERSION;
    module.attr("with_cuda") = KBEST_WITH_CUDA != 0;
    module.def("gpu_count", [] { return GDevs.GetGPUCount(); });
    module.def("why_no_gpu", [] { return GDevs.WhyNoGPU().c_str(); });
    Define(module, "synchronize", Synchronize);
    Define(module, "empty_cache", EmptyCache);
    Define(module, "set_memory_cap", SetMemoryCap);
    nb::class_<TorchTensors>(module, "TorchTensors")
        .def(nb::init<nb::handle, nb::handle>())
        .def("run", &TorchTensors::Run);
    module.attr("fields") = nb::dict();
    BindSelection(module);
    BindDecoding(module);
    BindFolds(module);
    BindBeamSearch(module);
    BindTranslator(module);
    BindBorrowedDecoder(module);
    BindCommand(module);
    BindXla(module);
}
