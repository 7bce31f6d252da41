//! Addresses of the running process, traced back to their files.

use super::{Binary, Location, Symbol};
use std::collections::BTreeMap;
use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

/// A place in a program or library that this process has loaded.
#[derive(Clone, Debug)]
pub struct Loaded {
    /// The file.
    pub path: PathBuf,
    /// Its symbols and relocations. Each file is read once.
    pub binary: Arc<Binary>,
    /// The place, as an address of the file.
    pub address: u64,
}

impl Loaded {
    /// The file that holds `address`; none for the heap and the stack, or if the file is gone.
    pub fn containing(address: usize) -> Option<Self> {
        type Files = BTreeMap<(PathBuf, u64), Option<Arc<Binary>>>;
        static FILES: Mutex<Files> = Mutex::new(BTreeMap::new());

        let mut search = Search {
            address: address as u64,
            found: None,
        };
        // SAFETY: `visit` takes its last argument as the `Search` passed here, which outlives the call.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
        let (path, bias) = search.found?;
        let mut files = FILES.lock().unwrap_or_else(PoisonError::into_inner);
        let binary = (files.entry((path.clone(), bias)))
            .or_insert_with(|| Binary::open(&path).ok().map(Arc::new))
            .clone()?;
        Some(Self {
            path,
            binary,
            address: search.address.wrapping_sub(bias),
        })
    }

    /// The place as a symbol plus an offset.
    pub fn location(&self) -> Option<Location> {
        self.binary.locate(self.address)
    }

    /// The symbols that start here. A merged function may have lost all names but one.
    pub fn symbols(&self) -> &[Symbol] {
        self.binary.symbols_at(self.address)
    }
}

struct Search {
    address: u64,
    /// The file, and how far the loader moved it.
    found: Option<(PathBuf, u64)>,
}

unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
    // SAFETY: the loader passes a valid description, with `dlpi_phnum` headers and a terminated name,
    // and hands on the pointer to the caller's `Search`, which nothing else uses meanwhile.
    let (bias, name, segments, search) = unsafe {
        let info = &*info;
        (
            info.dlpi_addr,
            CStr::from_ptr(info.dlpi_name),
            std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
            &mut *search.cast::<Search>(),
        )
    };
    let address = search.address.wrapping_sub(bias);
    let holds = |segment: &libc::Elf64_Phdr| {
        segment.p_type == libc::PT_LOAD && address.wrapping_sub(segment.p_vaddr) < segment.p_memsz
    };
    if !segments.iter().any(holds) {
        return 0;
    }
    let path = match name.to_bytes() {
        b"" => "/proc/self/exe".into(),
        name => OsStr::from_bytes(name).into(),
    };
    search.found = Some((path, bias));
    1
}
