//! The CUDA backend of crosskern.
