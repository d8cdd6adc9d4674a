// All of kbest for host code. The pieces for writing kernels are in <kbest/block/...>.
#pragma once

#include <kbest/context.h>
#include <kbest/device_limits.h>
#include <kbest/devices.h>
#include <kbest/dtype.h>
#include <kbest/dtype_traits.h>
#include <kbest/error.h>
#include <kbest/float16.h>
#include <kbest/graph.h>
#include <kbest/log.h>
#include <kbest/memory.h>
#include <kbest/npy.h>
#include <kbest/output_tensor.h>
#include <kbest/shape.h>
#include <kbest/stream.h>
#include <kbest/tensor_check.h>
#include <kbest/tensor_copy.h>
#include <kbest/tensor_init.h>
#include <kbest/tensor_overlap.h>
#include <kbest/tensor_print.h>
#include <kbest/tensor_view.h>
#include <kbest/topk.h>
#include <kbest/topk_algorithm.h>
#include <kbest/trace.h>
#include <kbest/xmem.h>
#include <kbest/xtensor.h>
