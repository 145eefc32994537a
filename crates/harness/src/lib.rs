//! Verification, sampling and the conformance cases of crosskern.
