//! The dispatch techniques of the three texts, as library code.
