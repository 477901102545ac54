#pragma once

// nvcc cannot import modules, so kernels take the library's views from its plain headers.

#include <quantbin/api/batch.hpp>
#include <quantbin/api/ellpack_view.hpp>

/// Adds each row's gradient to the sum of every global bin that the row is in. All arrays are in device memory.
void sum_gradients(const quantbin::EllpackView& page, const float* gradients, double* sums, quantbin::Stream stream);
