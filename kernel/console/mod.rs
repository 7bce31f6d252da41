//! The standard streams of a child process.
//!
//! Two ordinary pipes lose the order between output and errors. Here each pipe holds one write at a
//! time, so the order in which they become readable is the order of the writes. That costs a context
//! switch a write, so a flood turns them into ordinary, large pipes. So does a system without packet
//! pipes, such as gVisor.

use dispatch_lab::process::{Cancel, Group, POLL_INTERVAL, descendants};
use std::fs::{self, File};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::Pid;

const ORDERED_WRITES: usize = 4000;
const FLOOD_PIPE_SIZE: i32 = 1 << 20;
const WATCHED: u64 = 2;
/// After sleeping this long in silence, a cell whose reads cannot be seen gets end-of-file.
const UNSEEN_WAIT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// Where a child's output goes and its input comes from.
pub trait Terminal {
    /// What a program printed.
    fn print(&mut self, stream: Stream, text: &str);
    fn cancel(&self) -> &Cancel;

    /// A remark of the kernel's or a compiler's, on lines of its own.
    fn note(&mut self, text: &str) {
        if !text.is_empty() {
            self.print(Stream::Stderr, &format!("{}\n", text.trim_end()));
        }
    }

    /// If not, a program that reads standard input gets end-of-file.
    fn accepts_input(&self) -> bool {
        false
    }

    /// One line without its newline; `None` at end-of-file or once the cell is cancelled.
    fn read_line(&mut self) -> Option<String> {
        None
    }

    /// Lets out what was held in case more was coming.
    fn pause(&mut self) {}

    /// Lets out everything, once a program or a cell has ended.
    fn finish(&mut self) {}
}

impl Stream {
    pub fn name(self) -> &'static str {
        match self {
            Self::Stdout => "stdout",
            Self::Stderr => "stderr",
        }
    }
}

pub struct Console {
    outputs: [Pipe; 2],
    input: PipeReader,
    /// The child reads end-of-file while this is `None`.
    typing: Option<File>,
    unsent: Vec<u8>,
    /// How long the cell has slept, since its last output, in a call that cannot be seen.
    unseen_wait: Duration,
    events: Epoll,
    writes: usize,
    buffer: Vec<u8>,
}

struct Pipe {
    stream: Stream,
    reader: PipeReader,
    writer: PipeWriter,
    /// The start of a character whose end has not come yet.
    partial: Vec<u8>,
}

/// What a thread is doing. The greatest among a cell's threads stands for the cell.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Activity {
    /// Asleep, on a system that does not say in which call.
    UnseenWait,
    Running,
    ReadingInput,
}

/// Runs `command` to its end, with its output and prompts in the cell.
pub fn run(command: &mut Command, terminal: &mut dyn Terminal) -> dispatch_lab::Result<ExitStatus> {
    let mut console = Console::new()?;
    console.attach(command)?;
    console.open(terminal)?;
    let mut child = Group::spawn(command)?;
    let (ended, alive) = io::pipe()?;
    let leader = Pid::from_raw(child.id());
    let finished = std::thread::scope(|scope| {
        // The child is not reaped here, so its id stays its own until its group has been killed.
        scope.spawn(move || {
            let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT;
            while waitid(Id::Pid(leader), flags) == Err(nix::Error::EINTR) {}
            drop(alive);
        });
        let finished = console.wait_for(ended.as_fd(), child.id(), terminal);
        child.kill();
        // The leader may have left its group.
        let _ = child.leader.kill();
        finished
    })?;
    let status = child.leader.wait()?;
    console.close(terminal)?;
    if !finished {
        return Err(dispatch_lab::Error::Interrupted);
    }
    Ok(status)
}

impl Console {
    pub fn new() -> io::Result<Self> {
        let events = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        let pipe = |stream: Stream| -> io::Result<Pipe> {
            let (reader, writer) = io::pipe()?;
            fcntl(&reader, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
            let flags = EpollFlags::EPOLLIN | EpollFlags::EPOLLET;
            events.add(&reader, EpollEvent::new(flags, stream as u64))?;
            Ok(Pipe {
                stream,
                reader,
                writer,
                partial: Vec::new(),
            })
        };
        Ok(Self {
            outputs: [pipe(Stream::Stdout)?, pipe(Stream::Stderr)?],
            input: io::pipe()?.0,
            typing: None,
            unsent: Vec::new(),
            unseen_wait: Duration::ZERO,
            events,
            writes: 0,
            buffer: vec![0; FLOOD_PIPE_SIZE as usize],
        })
    }

    pub fn attach(&self, command: &mut Command) -> io::Result<()> {
        command.stdin(self.input.try_clone()?);
        command.stdout(self.outputs[0].writer.try_clone()?);
        command.stderr(self.outputs[1].writer.try_clone()?);
        Ok(())
    }

    /// Starts a cell's use of the streams.
    pub fn open(&mut self, terminal: &mut dyn Terminal) -> io::Result<()> {
        use std::os::unix::fs::OpenOptionsExt;
        self.drain(terminal)?;
        // Notices of what was just drained would put the next writes out of order.
        let _ = self.events.wait(&mut [EpollEvent::empty(); 2], 0u8);
        (self.writes, self.unseen_wait) = (0, Duration::ZERO);
        for pipe in &self.outputs {
            // A thread that prints without pause can keep a pipe too full to shrink.
            if fcntl(&pipe.writer, FcntlArg::F_SETPIPE_SZ(1)).is_ok()
                && fcntl(&pipe.writer, FcntlArg::F_SETFL(OFlag::O_DIRECT)).is_err()
            {
                pipe.enlarge();
            }
        }
        if terminal.accepts_input() {
            let mut options = File::options();
            options.write(true).custom_flags(libc::O_NONBLOCK);
            self.typing = Some(options.open(self.input_path())?);
        }
        Ok(())
    }

    /// Ends a cell's use of the streams, with all that was written in the cell.
    pub fn close(&mut self, terminal: &mut dyn Terminal) -> io::Result<()> {
        self.typing = None;
        self.unsent.clear();
        self.make_room(terminal)?;
        for pipe in &mut self.outputs {
            terminal.print(
                pipe.stream,
                &String::from_utf8_lossy(&std::mem::take(&mut pipe.partial)),
            );
        }
        terminal.finish();
        Ok(())
    }

    /// Serves the process `root` and its descendants until `watched` can be read.
    /// Returns false if the cell was cancelled first.
    pub fn wait_for(
        &mut self,
        watched: BorrowedFd,
        root: i32,
        terminal: &mut dyn Terminal,
    ) -> io::Result<bool> {
        self.events
            .add(watched, EpollEvent::new(EpollFlags::EPOLLIN, WATCHED))?;
        let result = self.serve(root, terminal);
        self.events.delete(watched)?;
        result
    }

    fn serve(&mut self, root: i32, terminal: &mut dyn Terminal) -> io::Result<bool> {
        let mut last_look = Instant::now();
        while !terminal.cancel().is_cancelled() {
            let mut ready = [EpollEvent::empty(); 3];
            let count = match self
                .events
                .wait(&mut ready, POLL_INTERVAL.as_millis() as u16)
            {
                Err(nix::Error::EINTR) => continue,
                result => result?,
            };
            for event in ready[..count]
                .iter()
                .filter(|event| event.data() != WATCHED)
            {
                self.read(event.data() as usize, terminal)?;
            }
            if ready[..count].iter().any(|event| event.data() == WATCHED) {
                return Ok(true);
            }
            if count == 0 {
                terminal.pause();
            }
            if last_look.elapsed() >= POLL_INTERVAL {
                self.answer_reader(root, terminal)?;
                last_look = Instant::now();
            }
        }
        Ok(false)
    }

    fn drain(&mut self, terminal: &mut dyn Terminal) -> io::Result<()> {
        self.read(0, terminal)?;
        self.read(1, terminal)
    }

    /// One read takes all that a pipe holds, whichever its mode.
    fn read(&mut self, index: usize, terminal: &mut dyn Terminal) -> io::Result<()> {
        let pipe = &mut self.outputs[index];
        let length = match pipe.reader.read(&mut self.buffer) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(()),
            result => result?,
        };
        pipe.partial.extend_from_slice(&self.buffer[..length]);
        let last = pipe
            .partial
            .utf8_chunks()
            .last()
            .map_or(&[][..], |chunk| chunk.invalid());
        let unfinished = str::from_utf8(last).is_err_and(|error| error.error_len().is_none());
        let whole = pipe.partial.len() - if unfinished { last.len() } else { 0 };
        terminal.print(
            pipe.stream,
            &String::from_utf8_lossy(pipe.partial.drain(..whole).as_slice()),
        );
        self.unseen_wait = Duration::ZERO;
        self.writes += 1;
        if self.writes == ORDERED_WRITES {
            self.make_room(terminal)?;
        }
        Ok(())
    }

    /// Turns the pipes into ordinary, large ones, and empties them.
    pub fn make_room(&mut self, terminal: &mut dyn Terminal) -> io::Result<()> {
        self.drain(terminal)?;
        for pipe in &self.outputs {
            fcntl(&pipe.writer, FcntlArg::F_SETFL(OFlag::empty()))?;
            pipe.enlarge();
        }
        // Each pipe may hold one last packet, and a read stops at the end of a packet.
        self.drain(terminal)?;
        self.drain(terminal)
    }

    fn answer_reader(&mut self, root: i32, terminal: &mut dyn Terminal) -> io::Result<()> {
        if self.typing.is_some() && self.unsent.is_empty() {
            match self.activity(root) {
                Some(Activity::ReadingInput) => self.prompt(terminal)?,
                Some(Activity::UnseenWait) => self.wait_unseen(terminal),
                Some(Activity::Running) | None => {}
            }
        }
        if let Some(typing) = &mut self.typing {
            let sent = typing.write(&self.unsent).unwrap_or(0);
            self.unsent.drain(..sent);
        }
        Ok(())
    }

    fn prompt(&mut self, terminal: &mut dyn Terminal) -> io::Result<()> {
        self.drain(terminal)?;
        match terminal.read_line() {
            Some(line) => self.unsent = format!("{line}\n").into_bytes(),
            // End-of-file would let an interrupted cell run on before it is stopped.
            None if terminal.cancel().is_cancelled() => {}
            None => self.typing = None,
        }
        Ok(())
    }

    /// A prompt would stall a cell that only sleeps, and doing nothing would stall one that reads.
    fn wait_unseen(&mut self, terminal: &mut dyn Terminal) {
        self.unseen_wait += POLL_INTERVAL;
        if self.unseen_wait >= UNSEEN_WAIT {
            self.typing = None;
            terminal.note(
                "This system does not show whether a cell waits for input, so there is no prompt. \
                 Any read of standard input gets end-of-file.",
            );
        }
    }

    /// What the threads of `root` and its descendants are doing.
    fn activity(&self, root: i32) -> Option<Activity> {
        let input = fs::read_link(self.input_path()).unwrap_or_default();
        (descendants(root).into_iter().chain([root]))
            .flat_map(|process| fs::read_dir(format!("/proc/{process}/task")))
            .flatten()
            .flatten()
            .filter_map(|thread| Activity::of(&thread.path(), &input))
            .max()
    }

    fn input_path(&self) -> String {
        format!("/proc/self/fd/{}", self.input.as_raw_fd())
    }
}

impl Pipe {
    fn enlarge(&self) {
        // Past this user's quota the pipe stays small, which is only slower.
        let _ = fcntl(&self.writer, FcntlArg::F_SETPIPE_SZ(FLOOD_PIPE_SIZE));
    }
}

impl Activity {
    /// `thread` is a folder of `/proc`, and `input` is what `/proc` calls the input pipe.
    fn of(thread: &Path, input: &Path) -> Option<Self> {
        let Ok(call) = fs::read_to_string(thread.join("syscall")) else {
            // The state follows the thread's name, which may be any bytes.
            let stat = fs::read(thread.join("stat")).ok()?;
            return match stat.rsplit(|byte| *byte == b')').next()?.get(1)? {
                b'S' => Some(Self::UnseenWait),
                b'R' | b'D' => Some(Self::Running),
                _ => None,
            };
        };
        if call.trim_end() == "running" {
            return Some(Self::Running);
        }
        let mut fields = call.split(' ');
        let number: libc::c_long = fields.next()?.parse().ok()?;
        let descriptor = i32::from_str_radix(fields.next()?.trim_start_matches("0x"), 16).ok()?;
        let file = fs::read_link(thread.join(format!("fd/{descriptor}"))).ok()?;
        ([libc::SYS_read, libc::SYS_readv].contains(&number) && file == input)
            .then_some(Self::ReadingInput)
    }
}
