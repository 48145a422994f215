//! Runs the real binary and builds real guests.
