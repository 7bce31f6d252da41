//! Precompiled standard headers, built in the background.
//!
//! A file only ever gets headers that it includes itself before anything else. The standard lets
//! those come in any order, so they can neither rescue a missing `#include` nor change the code.

use super::{Cache, Compiler, Entry, Key, Made, WarmUp, cpp};
use crate::process::{Cancel, Group};
use crate::{Error, Result};
use std::collections::BTreeMap;
use std::path::Path;
use std::process::Stdio;
use std::sync::Mutex;
use std::thread::JoinHandle;

pub(super) const HEADER_NAME: &str = "precompiled-standard-headers.hpp";

#[derive(Debug, Default)]
pub(super) struct Precompiler {
    state: Mutex<State>,
    cancel: Cancel,
}

#[derive(Debug, Default)]
struct State {
    /// Sets of headers that earlier files began with, largest first.
    seen: Vec<Vec<String>>,
    job: Option<JoinHandle<()>>,
}

impl Precompiler {
    /// The largest ready subset of `headers`. If that is not all of them, starts to build the rest.
    pub fn find(
        &self,
        cache: &Cache,
        compiler: &Compiler,
        flags: &[String],
        headers: Vec<String>,
    ) -> Option<Entry> {
        let moves_headers = |flag: &String| flag.starts_with("-I") || flag.starts_with("-i");
        // The C library's headers, such as <cstdio>, are quicker to parse than to load.
        let from_c = |header: &String| {
            ["cstd", "cstring", "cassert"]
                .iter()
                .any(|c| header.starts_with(c))
        };
        if headers.iter().all(from_c) || flags.iter().any(moves_headers) {
            return None;
        }
        let key = |set: &[String]| cpp::key("precompiled", compiler, flags).with_all(set);
        let mut state = self.state.lock().ok()?;
        if !state.seen.contains(&headers) {
            state.seen.push(headers.clone());
            state.seen.sort_by_key(|set| std::cmp::Reverse(set.len()));
        }
        let ready = (state.seen.iter())
            .filter(|set| set.iter().all(|header| headers.contains(header)))
            .find_map(|set| Some((set.len(), cache.get(&key(set))?)));
        let whole = matches!(&ready, Some((length, _)) if *length == headers.len());
        if !whole && state.job.as_ref().is_none_or(JoinHandle::is_finished) {
            let job = Job {
                key: key(&headers),
                compiler: compiler.clone(),
                flags: flags.to_vec(),
                headers,
                cancel: self.cancel.clone(),
            };
            let cache = cache.clone();
            // A failure only costs speed: the file's own compilation reports any real fault.
            let build = move || drop(cache.get_or_make(&job.key, |folder| job.run(folder)));
            state.job = Some(std::thread::spawn(build));
        }
        ready.map(|(_, entry)| entry)
    }

    pub fn wait(&self) {
        let job = self
            .state
            .lock()
            .ok()
            .and_then(|mut state| state.job.take());
        let _ = job.map(JoinHandle::join);
    }
}

impl Drop for Precompiler {
    fn drop(&mut self) {
        self.cancel.cancel();
        self.wait();
    }
}

struct Job {
    key: Key,
    compiler: Compiler,
    flags: Vec<String>,
    headers: Vec<String>,
    cancel: Cancel,
}

impl Job {
    fn run(&self, folder: &Path) -> Result<Made> {
        let header = folder.join(HEADER_NAME);
        let includes = self
            .headers
            .iter()
            .map(|name| format!("#include <{name}>\n"));
        std::fs::write(&header, includes.collect::<String>())?;
        let dependencies = folder.join("dependencies");
        let mut command = self.compiler.command();
        command
            .args(&self.flags)
            .args(["-x", "c++-header"])
            .arg(&header);
        command.arg("-o").arg(header.with_added_extension("gch"));
        command.args(["-MD", "-MF"]).arg(&dependencies);
        command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let mut group = Group::spawn(command.current_dir(folder).env("TMPDIR", folder))?;
        group.lower_priority();
        let _paused_for_timings = WarmUp::watch(&group)?;
        if !self.cancel.wait(&mut group)?.success() {
            return Err(Error::Compile(String::new()));
        }
        Ok(Made {
            inputs: super::workspace::read_dependencies(&dependencies)?,
            ..Made::default()
        })
    }
}

/// The standard headers that `text` includes before any other line of code, looking into the first
/// of `files` that it includes.
pub(super) fn leading_headers(text: &str, files: &BTreeMap<&str, &str>) -> Vec<String> {
    let mut headers: Vec<String> = Vec::new();
    let mut unread = files.clone();
    let mut lines = text.lines();
    while let Some(line) = lines.next().filter(|line| !line.trim_end().ends_with('\\')) {
        let line = line.split("//").next().unwrap_or_default().trim();
        if line.is_empty() || line == "#pragma once" {
            continue;
        }
        let Some(target) = line.strip_prefix("#include").map(str::trim) else {
            break;
        };
        let standard = (target
            .strip_prefix('<')
            .and_then(|rest| rest.strip_suffix('>')))
        .filter(|name| name.chars().all(|c| c.is_ascii_lowercase() || c == '_'));
        match standard {
            Some(name) if headers.iter().any(|header| header == name) => {}
            Some(name) => headers.push(name.to_owned()),
            None => {
                lines = unread
                    .remove(target.trim_matches('"'))
                    .unwrap_or("")
                    .lines()
            }
        }
    }
    headers
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_headers_that_come_before_all_code_count() {
        let files = BTreeMap::from([("a.hpp", "#pragma once\n#include <map>\n#include \"a.hpp\"")]);
        let check =
            |text: &str, expected: &[&str]| assert_eq!(leading_headers(text, &files), expected);
        check(
            "// why\n#include <any> // x\n\n#include<set>\nint x;\n#include <map>",
            &["any", "set"],
        );
        check("#define NDEBUG\n#include <cassert>", &[]);
        check(
            "#include <any>\n#include \"a.hpp\"\n#include <set>",
            &["any", "map"],
        );
        check("// continued \\\n#include <any>", &[]);
        check("#include <sys/mman.h>\n#include <any>", &[]);
    }
}
