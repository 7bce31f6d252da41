//! Plain Rust cells. The only code that knows evcxr.
