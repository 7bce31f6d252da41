//! Where a page's links lead. None leads to a file that is not there.

use super::cells::title_of;
use crate::notebook::document::Notebook;
use ammonia::Url;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

/// The pages that are written into one folder in one go, in their order.
#[derive(Clone, Default)]
pub struct Siblings {
    folder: Option<PathBuf>,
    pages: Arc<[Sibling]>,
}

pub struct Sibling {
    notebook: PathBuf,
    /// The page's file.
    pub file: String,
    pub title: String,
}

/// Resolves the links of one notebook.
#[derive(Clone)]
pub struct Links {
    siblings: Siblings,
    /// The notebook's.
    folder: PathBuf,
    /// What goes before each link to a file.
    prefix: &'static str,
    dropped: Arc<Mutex<BTreeSet<String>>>,
}

impl Siblings {
    /// Each of `notebooks` becomes its entry of `files`, in `folder`.
    pub fn new(notebooks: &[Notebook], files: &[String], folder: &Path) -> Self {
        let page = |(notebook, file): (&Notebook, &String)| Sibling {
            notebook: resolved(&notebook.path),
            file: file.clone(),
            title: title_of(notebook),
        };
        Self {
            folder: Some(folder.to_owned()),
            pages: notebooks.iter().zip(files).map(page).collect(),
        }
    }

    pub fn all(&self) -> &[Sibling] {
        &self.pages
    }

    /// The pages before and after that of `notebook`.
    pub fn around(&self, notebook: &Notebook) -> [Option<&Sibling>; 2] {
        let position = self.position(&notebook.path);
        [-1, 1].map(|step| self.pages.get(position?.checked_add_signed(step)?))
    }

    fn position(&self, notebook: &Path) -> Option<usize> {
        let notebook = resolved(notebook);
        self.pages.iter().position(|it| it.notebook == notebook)
    }
}

impl Links {
    pub fn new(siblings: &Siblings, folder: PathBuf, prefix: &'static str) -> Self {
        Self {
            siblings: siblings.clone(),
            folder,
            prefix,
            dropped: Arc::default(),
        }
    }

    /// What `address` becomes on the page, or nothing if it would lead nowhere.
    pub fn resolve(&self, address: &str) -> Option<String> {
        let address = address.trim();
        if let Ok(url) = Url::parse(address) {
            return matches!(url.scheme(), "http" | "https" | "mailto").then(|| address.into());
        }
        if address.starts_with("//") {
            return Some(format!("https:{address}"));
        }
        let (path, fragment) = address.split_at(address.find('#').unwrap_or(address.len()));
        if path.is_empty() {
            return Some(address.into());
        }
        let name = percent_decoded(path.split('?').next().unwrap_or_default());
        let is_beside_page =
            |folder: &PathBuf| !name.starts_with('/') && folder.join(&name).exists();
        let file = match self.siblings.position(&self.folder.join(&name)) {
            Some(position) => &self.siblings.pages[position].file,
            None if self.siblings.folder.as_ref().is_some_and(is_beside_page) => &name,
            None => {
                self.dropped.lock().ok()?.insert(name);
                return None;
            }
        };
        Some(self.to(file) + fragment)
    }

    /// The address of `file`, which is beside the page.
    pub fn to(&self, file: &str) -> String {
        format!("{}{}", self.prefix, url_of(file))
    }

    /// The files whose links became plain text.
    pub fn dropped(&self) -> Vec<String> {
        let names = self.dropped.lock().into_iter();
        names.flat_map(|names| names.clone()).collect()
    }
}

/// A relative link to `file`.
pub fn url_of(file: &str) -> String {
    const ESCAPED: &AsciiSet = &(NON_ALPHANUMERIC.remove(b'-').remove(b'_'))
        .remove(b'.')
        .remove(b'/');
    utf8_percent_encode(file, ESCAPED).to_string()
}

pub fn percent_decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

fn resolved(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}
