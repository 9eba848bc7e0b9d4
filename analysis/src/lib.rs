//! Freezing a subject, and the built-in policies that read it.
