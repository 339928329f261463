//! A volume's file system.

#![no_std]
