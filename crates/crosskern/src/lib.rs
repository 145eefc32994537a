//! Fast, verified matmul and saxpy on CPU, CUDA, OpenCL and wgpu.
