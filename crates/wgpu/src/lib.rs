//! The wgpu backend of crosskern.
