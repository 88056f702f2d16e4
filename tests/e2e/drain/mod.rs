//! How a drain behaves, on a real control plane.

mod lab;
