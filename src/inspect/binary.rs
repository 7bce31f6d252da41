//! Symbols, relocations and debug information of one ELF file.
