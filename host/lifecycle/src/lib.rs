//! Ordered start, reverse stop, health, drain and supervision.
