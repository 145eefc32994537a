//! The CPU backend of crosskern.
