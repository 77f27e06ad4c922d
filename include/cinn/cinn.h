#ifndef CINN_CINN_H
#define CINN_CINN_H
#include <stddef.h>
#include <stdint.h>
typedef enum cinn_status { CINN_OK = 0, CINN_BAD_INPUT = 1, CINN_UNSUPPORTED = 2, CINN_OUT_OF_MEMORY = 3, CINN_DEVICE_ERROR = 4, CINN_WOULD_COMPILE = 5, CINN_INTERNAL_ERROR = 6 } cinn_status;
#endif
