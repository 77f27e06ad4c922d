// Memory on a device of the public API. The built libraries share the simulator's primary context with it.
#pragma once

#include "cinn/cinn.h"

#include <gtest/gtest.h>
#include <memory>
#include <vector>

using Device = std::unique_ptr<cinn_device, decltype(&cinn_device_release)>;

inline Device Open(const char *kind) {
  cinn_device *device = nullptr;
  EXPECT_EQ(cinn_device_open(kind, nullptr, &device), CINN_OK) << cinn_last_error();
  return {device, cinn_device_release};
}

template <typename T> class Buffer {
public:
  Buffer(const Device &device, const std::vector<T> &values) : device_(device.get()), count_(values.size()) {
    EXPECT_EQ(cinn_device_allocate(device_, count_ * sizeof(T), &memory_), CINN_OK);
    EXPECT_EQ(cinn_device_copy(device_, CINN_TO_DEVICE, memory_, values.data(), count_ * sizeof(T), nullptr), CINN_OK);
  }
  Buffer(const Buffer &) = delete;
  Buffer &operator=(const Buffer &) = delete;
  ~Buffer() { cinn_device_free(device_, memory_); }

  T *data() const { return static_cast<T *>(memory_); }
  std::vector<T> Read() const {
    std::vector<T> values(count_);
    EXPECT_EQ(cinn_device_copy(device_, CINN_TO_HOST, values.data(), memory_, count_ * sizeof(T), nullptr), CINN_OK);
    return values;
  }

private:
  cinn_device *device_;
  size_t count_;
  void *memory_ = nullptr;
};

using Floats = std::vector<float>;

#define EXPECT_SAYS(message, part) EXPECT_PRED_FORMAT2(testing::IsSubstring, part, message)
