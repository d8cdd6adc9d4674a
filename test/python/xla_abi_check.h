// jax_test.py compiles this, since a test on the CPU never reaches the parts that only a GPU uses.
#include <xla/ffi/api/c_api.h>

#include <cstddef>

#include "xla_abi.h"

namespace kbest::python::xla {

#define SAME_PLACE(Ours, ours, Theirs, theirs)                                 \
    static_assert(offsetof(Ours, ours) == offsetof(XLA_FFI_##Theirs, theirs)); \
    static_assert(sizeof(Ours::ours) == sizeof(XLA_FFI_##Theirs::theirs))

static_assert(kMajorVersion == XLA_FFI_API_MAJOR && kMinorVersion <= XLA_FFI_API_MINOR);
static_assert(kMetadataExtension == XLA_FFI_Extension_Metadata);
static_assert(kExecuteStage == XLA_FFI_ExecutionStage_EXECUTE);

SAME_PLACE(Api, newError, Api, XLA_FFI_Error_Create);
SAME_PLACE(Api, deleteError, Api, XLA_FFI_Error_Destroy);
SAME_PLACE(Api, getStream, Api, XLA_FFI_Stream_Get);
SAME_PLACE(Api, allocate, Api, XLA_FFI_DeviceMemory_Allocate);
SAME_PLACE(Api, free, Api, XLA_FFI_DeviceMemory_Free);
SAME_PLACE(Api, getDevice, Api, XLA_FFI_DeviceOrdinal_Get);
SAME_PLACE(CallFrame, context, CallFrame, ctx);
SAME_PLACE(CallFrame, attributes, CallFrame, attrs);
SAME_PLACE(Metadata, traits, Metadata, traits);
SAME_PLACE(NewError, code, Error_Create_Args, errc);
SAME_PLACE(DeleteError, error, Error_Destroy_Args, error);
SAME_PLACE(GetStream, stream, Stream_Get_Args, stream);
SAME_PLACE(GetDevice, ordinal, DeviceOrdinal_Get_Args, device_ordinal);
SAME_PLACE(Allocate, bytes, DeviceMemory_Allocate_Args, size);
SAME_PLACE(Allocate, alignment, DeviceMemory_Allocate_Args, alignment);
SAME_PLACE(Allocate, data, DeviceMemory_Allocate_Args, data);
SAME_PLACE(Free, bytes, DeviceMemory_Free_Args, size);
SAME_PLACE(Free, data, DeviceMemory_Free_Args, data);

}  // namespace kbest::python::xla
