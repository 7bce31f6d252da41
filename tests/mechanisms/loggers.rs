use dispatch_lab::mechanisms::loggers::{
    EitherWriter, FileWriter, Log, Logger, LoopbackServer, NetworkWriter, StreamWriter, Writer,
};
use std::io::{self, ErrorKind};

const EXPECTED: &str = "WARN: one\nERROR: två\nINFO: three\n";

fn through_logger(writer: impl Writer) -> io::Result<()> {
    let mut logger = Logger::new(writer);
    logger.warn("one")?;
    logger.error("två")?;
    logger.info("three")
}

fn every_form<W: Writer + 'static>(either: fn(W) -> EitherWriter) -> [Form<W>; 4] {
    [
        Box::new(through_logger),
        Box::new(|writer| through_logger(Box::new(writer) as Box<dyn Writer>)),
        Box::new(move |writer| through_logger(either(writer))),
        Box::new(|mut writer| {
            writer.warn("one")?;
            writer.error("två")?;
            writer.info("three")
        }),
    ]
}

type Form<W> = Box<dyn Fn(W) -> io::Result<()>>;

#[test]
fn every_form_appends_the_same_lines_to_a_file() -> io::Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("course.log");
    for log in every_form(EitherWriter::File) {
        log(FileWriter::append_to(&path)?)?;
    }
    assert_eq!(std::fs::read_to_string(path)?, EXPECTED.repeat(4));
    Ok(())
}

#[test]
fn every_form_sends_the_same_lines_to_a_server() -> io::Result<()> {
    for log in every_form(EitherWriter::Network) {
        let server = LoopbackServer::start()?;
        assert!(server.address().ip().is_loopback());
        log(NetworkWriter::connect(server.address())?)?;
        assert_eq!(server.finish()?, EXPECTED);
    }
    Ok(())
}

#[test]
fn a_server_takes_more_than_a_socket_can_buffer() -> io::Result<()> {
    let server = LoopbackServer::start()?;
    let message = "x".repeat(16 << 20);
    NetworkWriter::connect(server.address())?.info(&message)?;
    assert_eq!(server.finish()?.len(), "INFO: \n".len() + message.len());
    Ok(())
}

#[test]
fn a_server_with_no_client_finishes() -> io::Result<()> {
    assert_eq!(LoopbackServer::start()?.finish()?, "");
    Ok(())
}

#[test]
fn failures_reach_the_caller() -> io::Result<()> {
    let folder = tempfile::tempdir()?;
    let missing = FileWriter::append_to(folder.path().join("missing/course.log"));
    assert_eq!(missing.unwrap_err().kind(), ErrorKind::NotFound);

    let mut too_small = [0; 4];
    let full = through_logger(StreamWriter(too_small.as_mut_slice()));
    assert_eq!(full.unwrap_err().kind(), ErrorKind::WriteZero);
    Ok(())
}
