//! The OpenCL backend of crosskern.
