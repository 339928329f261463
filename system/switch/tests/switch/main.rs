//! The switch on real rings, with the kernel's part played by the test.

mod congestion;
mod fuzz;
mod hostile;
mod joined;
mod ports;
mod rates;
mod replies;
mod rig;
mod rules;
