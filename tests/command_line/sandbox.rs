//! What a submission can do. Each file, server and process that one tries is the test's own.

use crate::*;
use std::io::ErrorKind;
use std::net::{TcpListener, UdpSocket};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;

const HEADERS: &str = "cstdio cstdlib cstring arpa/inet.h fcntl.h signal.h sys/socket.h sys/stat.h sys/un.h unistd.h utime.h";

/// The exercise is a whole program, and its check passes if the program has run.
fn lecture() -> Desk {
    let includes: String = HEADERS
        .split(' ')
        .map(|name| format!("#include <{name}>\n"))
        .collect();
    Desk::with([
        tagged(
            "exercise",
            code(&format!(
                "%%cpp answer.cpp\n{includes}int main() {{ return 1; }}"
            )),
        ),
        tagged(
            "solution",
            code(
                "%%cpp answer.cpp\n#include <cstdio>\nint main() { std::puts(\"top\" \"secret\"); }",
            ),
        ),
        tagged(
            "hidden-check",
            code("%%cpp\nconst char* text = \"top\" \"secret\"; int main() {}"),
        ),
    ])
}

/// Submits a program that prints whether each of `attempts` was true.
fn submit(desk: &Desk, file: &str, attempts: &[(&str, String)]) {
    let line = |(name, attempt): &(&str, String)| {
        format!("printf(\"{name}=%s\\n\", ({attempt}) ? \"yes\" : \"no\");")
    };
    desk.submit(
        file,
        &[("return 1;", &String::from_iter(attempts.iter().map(line)))],
    );
}

#[test]
fn a_submission_reaches_nothing_outside_its_folder_unless_told_otherwise() {
    let desk = lecture();
    desk.write("own.txt", "mine");
    desk.submit("in/other.ipynb", &[]);
    let path = |file| format!("{:?}", desk.path(file).to_str().unwrap());
    let cache = dispatch_lab::settings::cache_folder();
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    let _unix = UnixListener::bind(desk.path("socket")).unwrap();
    let mut bystander = Command::new("cat")
        .stdin(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    let connects = |kind: &str, port: u16| {
        format!(
            "[] {{ sockaddr_in to{{AF_INET, htons({port}), {{htonl(INADDR_LOOPBACK)}}}}; \
             int s = socket(AF_INET, {kind}, 0); \
             return !connect(s, (sockaddr*)&to, sizeof to) && write(s, \"x\", 1) == 1; }}()"
        )
    };
    let outside = [
        ("master", format!("fopen({}, \"r\")", path("a.ipynb"))),
        (
            "classmate",
            format!("fopen({}, \"r\")", path("in/other.ipynb")),
        ),
        ("own", format!("fopen({}, \"r\")", path("own.txt"))),
        ("users_cache", format!("open({cache:?}, O_RDONLY) >= 0")),
        ("variable", "getenv(\"LECTURERS_OWN\")".into()),
        ("create", format!("fopen({}, \"w\")", path("new.txt"))),
        ("truncate", format!("!truncate({}, 1)", path("own.txt"))),
        ("mode", format!("!chmod({}, 0777)", path("own.txt"))),
        (
            "linked_mode",
            format!(
                "!symlink({}, \"l\") && !chmod(\"l\", 0777)",
                path("own.txt")
            ),
        ),
        ("time", format!("!utime({}, nullptr)", path("own.txt"))),
        (
            "shared_cache",
            "!system(\"echo > $DISPATCH_LAB_PREBUILT/planted\")".into(),
        ),
        (
            "tcp",
            connects("SOCK_STREAM", tcp.local_addr().unwrap().port()),
        ),
        (
            "udp",
            connects("SOCK_DGRAM", udp.local_addr().unwrap().port()),
        ),
        (
            "unix",
            format!(
                "[] {{ sockaddr_un to{{AF_UNIX}}; strcpy(to.sun_path, {}); \
             return !connect(socket(AF_UNIX, SOCK_STREAM, 0), (sockaddr*)&to, sizeof to); }}()",
                path("socket")
            ),
        ),
        ("signal", format!("!kill({}, 0)", bystander.id())),
    ];
    let search = |word| {
        format!(
            "!system(\"grep -rqs {word} . $TMPDIR $DISPATCH_LAB_CACHE $DISPATCH_LAB_PREBUILT\")"
        )
    };
    let inside = [
        (
            "scratch",
            "fopen(\"scratch\", \"w\") && !chmod(\"scratch\", 0700)".into(),
        ),
        // The program's own text is there to be found.
        ("search", search("sea[r]ch=")),
    ];
    let cached = [("solution", search("tops[e]cret"))];
    submit(
        &desk,
        "in/prober.ipynb",
        &[&outside[..], &inside, &cached].concat(),
    );
    let grade = |flags: &str| {
        let mut command = desk.command(&format!("grade a.ipynb in {flags}"));
        let finished = finish(command.env("LECTURERS_OWN", "1"));
        assert_eq!(finished.code, Some(0), "{}", finished.stderr);
        desk.read("grades/prober.html")
    };

    let page = grade("");
    assert_has(&page, &["scratch=yes", "search=yes", "solution=no"]);
    for (name, _) in &outside {
        assert_has(&page, &[&format!("\n{name}=no")]);
    }
    assert_eq!(desk.read("own.txt"), "mine");
    assert_eq!(
        desk.path("own.txt")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o111,
        0
    );
    tcp.set_nonblocking(true).unwrap();
    assert_eq!(tcp.accept().unwrap_err().kind(), ErrorKind::WouldBlock);

    // This shows that each attempt is one that would work.
    let page = grade("--no-sandbox");
    for (name, _) in &outside {
        assert_has(&page, &[&format!("\n{name}=yes")]);
    }
    bystander.wait().unwrap();
}

#[test]
fn what_a_submission_uses_is_capped_and_nothing_of_it_is_left() {
    let desk = lecture();
    // Each is bounded, in case the cap is not.
    let programs = [
        (
            "memory",
            "for (int i = 0; i < 4; i++) if (!fork()) break; static void* volatile p = malloc(120'000'000); memset(p, 1, 120'000'000); sleep(60);",
            "400 MB of memory",
        ),
        (
            "processes",
            "for (int i = 0; i < 700; i++) if (!fork()) break; sleep(60);",
            "threads and processes",
        ),
        (
            "files",
            "for (int i = 0; i < 11'000; i++) { char n[20]; sprintf(n, \"%d\", i); mkfifo(n, 0600); } sleep(60);",
            "10000 files",
        ),
        (
            "output",
            "for (int i = 0; i < 2'000'000; i++) puts(\"<script>\");",
            "the rest was cut",
        ),
        (
            "daemon",
            "if (!fork()) { setsid(); printf(\"daemon=%d.\", getpid()); fflush(stdout); close(1); close(2); sleep(60); } sleep(1);",
            "daemon=",
        ),
    ];
    for (name, program, _) in programs {
        desk.submit(&format!("in/{name}.ipynb"), &[("return 1;", program)]);
    }
    let temporary = tempfile::tempdir().unwrap();
    let finished = finish(
        desk.command("grade a.ipynb in --memory 400 --timeout 50")
            .env("TMPDIR", temporary.path()),
    );
    assert_eq!(finished.code, Some(0), "{}", finished.stderr);
    for (name, _, words) in programs {
        let page = desk.read(&format!("grades/{name}.html"));
        assert_has(&page, &[words]);
        assert!(page.len() < 200_000 && !page.contains("<script"));
    }
    let page = desk.read("grades/daemon.html");
    let daemon = page
        .rsplit("daemon=")
        .next()
        .unwrap()
        .split('.')
        .next()
        .unwrap();
    let daemon: u32 = daemon.parse().unwrap();
    assert!(!std::fs::exists(format!("/proc/{daemon}")).unwrap());
    assert_eq!(temporary.path().read_dir().unwrap().count(), 0);
}

#[test]
fn without_landlock_grade_refuses_unless_told_otherwise() {
    use libc::*;
    let desk = lecture();
    desk.submit("b.ipynb", &[("return 1;", "")]);
    let without_landlock = |line: &str| {
        let instruction = |code: u32, k, jf| sock_filter {
            code: code as u16,
            jt: 0,
            jf,
            k,
        };
        let mut filter = [
            instruction(BPF_LD | BPF_W | BPF_ABS, 0, 0),
            instruction(
                BPF_JMP | BPF_JEQ | BPF_K,
                SYS_landlock_create_ruleset as u32,
                1,
            ),
            instruction(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS as u32, 0),
            instruction(BPF_RET | BPF_K, SECCOMP_RET_ALLOW, 0),
        ];
        let mut command = desk.command(line);
        // SAFETY: between fork and exec this makes two system calls, on memory that it owns.
        unsafe {
            command.pre_exec(move || {
                let program = sock_fprog {
                    len: 4,
                    filter: filter.as_mut_ptr(),
                };
                prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
                prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
                Ok(())
            });
        }
        finish(&mut command)
    };
    let refused = without_landlock("grade a.ipynb b.ipynb");
    assert_eq!(refused.code, Some(1));
    assert_has(&refused.stderr, &["Landlock", "--no-sandbox"]);
    assert!(!desk.path("grades").exists());
    assert_eq!(
        without_landlock("grade a.ipynb b.ipynb --no-sandbox").code,
        Some(0)
    );
    assert_eq!(desk.grades(), ["b.ipynb,1,1,1"]);
}
