//! Printing a page through a headless browser.

use crate::notebook::stop::Stop;
use anyhow::{Context, Result, anyhow, bail};
use dispatch_lab::process::{Cancel, describe_exit};
use regex::bytes::Regex;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

const BROWSERS: [&str; 5] = [
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "chrome",
];

const FLAGS: [&str; 10] = [
    "--headless",
    "--disable-gpu",
    "--no-first-run",
    "--no-pdf-header-footer",
    "--generate-pdf-document-outline",
    "--disable-extensions",
    "--disable-sync",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
];

/// Starts each link to a file beside the PDF. A browser makes every link absolute, so this is taken
/// out again after printing.
pub const RELATIVE: &str = "https://relative.invalid/";

const TIME_LIMIT: Duration = Duration::from_secs(300);

/// The Chromium or Chrome on the PATH. The error says how to get one.
pub fn find_browser() -> Result<PathBuf> {
    (BROWSERS.iter().find_map(|name| which::which(name).ok())).ok_or_else(|| {
        anyhow!(
            "a PDF needs Chromium or Chrome, and neither is on the PATH. Install one (on Debian: \
             `sudo apt install chromium`), or print the HTML handout from any browser."
        )
    })
}

/// `html` as PDF. Scratch files go below `folder`, since a browser from a snap cannot see /tmp.
pub fn print(browser: &Path, html: &str, folder: &Path, stop: &Stop) -> Result<Vec<u8>> {
    let scratch = tempfile::tempdir_in(folder)?;
    let (page, pdf) = (
        scratch.path().join("page.html"),
        scratch.path().join("page.pdf"),
    );
    std::fs::write(&page, html)?;
    let address = ammonia::Url::from_file_path(&page)
        .map_err(|()| anyhow!("{} has no file address", page.display()))?;
    let flag = |name: &str, path: &Path| OsString::from_iter([name.as_ref(), path.as_os_str()]);
    let mut command = Command::new(browser);
    command.args(FLAGS);
    if nix::unistd::geteuid().is_root() {
        // Chromium does not start as root with its sandbox on.
        command.arg("--no-sandbox");
    }
    command.arg(flag("--user-data-dir=", &scratch.path().join("profile")));
    command
        .arg(flag("--print-to-pdf=", &pdf))
        .arg(address.as_str());

    let cancel = Cancel::default();
    let (output, timed_out) = stop.watch(&cancel, Some(TIME_LIMIT), || cancel.output(&mut command));
    if timed_out {
        bail!(
            "{} did not print the page within {} s. Split the notebook, or use --format html.",
            browser.display(),
            TIME_LIMIT.as_secs()
        );
    }
    let output = output?;
    let pdf = std::fs::read(&pdf).with_context(|| {
        format!(
            "{} {} and made no PDF (--format html needs no browser). It said:\n{}",
            browser.display(),
            describe_exit(output.status),
            String::from_utf8_lossy(&output.stderr).trim()
        )
    })?;
    Ok(with_relative_links(&pdf))
}

/// Spaces take the place of what is removed, since a PDF finds its objects by their offsets.
fn with_relative_links(pdf: &[u8]) -> Vec<u8> {
    let start = Regex::new(&regex::escape(&format!("({RELATIVE}"))).expect("it is escaped");
    let blanked = " ".repeat(RELATIVE.len()) + "(";
    start.replace_all(pdf, blanked.as_bytes()).into_owned()
}
