//! A lightweight operating system for compute nodes, and its launcher.
