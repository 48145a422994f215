//! The commands, their output and their exit codes.

mod call;
mod check;
mod dev;
mod logs;
mod mistakes;
mod run;
mod tools;
