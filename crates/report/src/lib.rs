//! The run file of crosskern and the tables made from it.
