//! Finds the build at which a failure began or ended.
