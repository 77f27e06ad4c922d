#include "lower/gpu/gpu.h"
void cinn_gpu_schedule_chain(cinn_scheduler *scheduler) { (void)scheduler; }
