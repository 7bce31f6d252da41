//! The cache and the precompiled headers change how long a build takes, and nothing else.

use dispatch_lab::Error;
use dispatch_lab::toolchain::{Cache, Source, Workspace};
use object::{Object, ObjectSection, SectionKind};
use std::process::Command;
use tempfile::TempDir;

fn workspace(compiler: &str) -> (Workspace, TempDir) {
    let folder = tempfile::Builder::new()
        .prefix("with spaces é")
        .tempdir()
        .unwrap();
    let workspace = Workspace::new()
        .unwrap()
        .in_folder(folder.path())
        .with_scratch(folder.path())
        .with_cpp_compiler(compiler)
        .with_cache(Cache::at(folder.path().join("cache")).unwrap());
    (workspace, folder)
}

fn exit_code(workspace: &Workspace, source: &Source) -> i32 {
    let program = workspace.build(source).unwrap();
    Command::new(&program.path)
        .status()
        .unwrap()
        .code()
        .unwrap()
}

fn machine_code(workspace: &Workspace, text: &str) -> Vec<Vec<u8>> {
    let built = workspace
        .compile(&Source::new("a.cpp", text).unwrap())
        .unwrap();
    let bytes = std::fs::read(&built.path).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let code = file
        .sections()
        .filter(|section| section.kind() == SectionKind::Text);
    code.map(|section| section.data().unwrap().to_vec())
        .collect()
}

#[test]
fn a_precompiled_header_changes_no_code_and_supplies_no_include() {
    let text = "#include <map>\n#include <string>\n\
        int count(std::map<int, std::string>& m) { return m[1].size(); }\n";
    for compiler in ["g++", "clang++"] {
        let (workspace, folder) = workspace(compiler);
        let without = machine_code(&workspace, text);
        workspace.finish_warm_up();
        let mut entries = std::fs::read_dir(folder.path().join("cache/data")).unwrap();
        assert!(entries.any(|entry| {
            entry
                .unwrap()
                .path()
                .join("precompiled-standard-headers.hpp.gch")
                .exists()
        }));
        assert_eq!(
            machine_code(&workspace, &format!("{text}// again")),
            without
        );

        let lacking = Source::new("a.cpp", "#include <string>\nstd::map<int, int> m;").unwrap();
        assert!(matches!(
            workspace.compile(&lacking),
            Err(Error::Compile(_))
        ));
        let deep = format!("{text}struct K {{}};\nint f(std::map<K, int>& m) {{ return m[K()]; }}");
        let error = workspace
            .compile(&Source::new("a.cpp", deep).unwrap())
            .unwrap_err()
            .to_string();
        assert!(
            error.contains("a.cpp:5") && !error.contains("precompiled"),
            "{error}"
        );
    }
}

#[test]
fn the_key_covers_flags_and_every_include() {
    let (mut workspace, folder) = workspace("g++");
    let text = "#include \"cell.hpp\"\nint main() { return CELL + DISK + FLAG; }";
    let with_flag = |flag: &str| Source::new("main.cpp", text).unwrap().with_flags([flag]);
    let header = |value: u8| {
        Source::new(
            "cell.hpp",
            format!("#include \"disk.h\"\n#define CELL {value}"),
        )
        .unwrap()
    };
    std::fs::write(folder.path().join("disk.h"), "#define DISK 10").unwrap();
    workspace.insert(header(1));
    assert_eq!(exit_code(&workspace, &with_flag("-DFLAG=100")), 111);
    assert_eq!(exit_code(&workspace, &with_flag("-DFLAG=200")), 211);
    workspace.insert(header(2));
    assert_eq!(exit_code(&workspace, &with_flag("-DFLAG=200")), 212);
    std::fs::write(folder.path().join("disk.h"), "#define DISK 20").unwrap();
    assert_eq!(exit_code(&workspace, &with_flag("-DFLAG=200")), 222);
}

#[test]
fn an_unchanged_file_is_not_rebuilt_but_a_damaged_one_is() {
    let (workspace, _folder) = workspace("g++");
    for (name, text) in [
        ("a.cpp", "int main() { return 7; }"),
        ("a.rs", "fn main() { std::process::exit(7) }"),
    ] {
        let source = Source::new(name, text).unwrap();
        let first = workspace.build(&source).unwrap();
        assert_eq!(workspace.build(&source).unwrap().path, first.path);
        std::fs::write(&first.path, "damaged").unwrap();
        assert_eq!(exit_code(&workspace, &source), 7);
    }
}
