//! The commands, their output and their exit codes.

mod check;
mod logs;
mod run;
mod tools;
