// The public handles, and a function's life on a GPU, where its work and its errors outlast its calls.
#pragma once

#include "api/support/function.h"

// If the call's stream is being captured, says so in the call, and has the graph keep the function alive.
cinn_status cinn_function_join_capture(cinn_function *function, cinn_invocation *call);
// After a wait for the stream: an error of any of the device's functions, those that are gone included.
cinn_status cinn_device_take_fault(cinn_device *device, void *stream);
