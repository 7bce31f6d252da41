//! All that is particular to the processor.
