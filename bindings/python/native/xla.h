// Calls that XLA runs, through its foreign function interface, on its own buffers and stream.
//
// While JAX traces, a call is checked on arrays that have only a shape and a place among XLA's buffers. What
// is left to do is kept here, under a key that the compiled program names. So running it needs no Python.
// A call that can meet bad data always has a status here, since a GPU could not report it otherwise.
#pragma once

#include <forward_list>
#include <functional>
#include <string>

#include "call.h"

namespace kbest::python {

// `work` uses the tensors of `arrays`, whose objects are Buffers of xla.py. Equal keys mean equal calls.
void KeepForXla(const std::string& key, std::forward_list<Array> arrays,
                std::function<void(const Context&)> work);

}  // namespace kbest::python
